//! Groups as sessions.

use crate::rig::{Rig, SESSIONS, bodies, claim};
use futures::future::join_all;
use qferry_contract::{Change, Claim, Redrive, Settings, Verdict};
use std::sync::Arc;

#[tokio::test]
async fn a_group_waits_for_a_free_slot() {
    let rig = Rig::start(Some(SESSIONS), 60, |settings| settings.session_slots = 2).await;
    rig.send(&["a1", "b1", "c1"]).await;
    let (first, _second) = (rig.take(10).await, rig.take(10).await);
    assert_eq!(rig.look().await, []);
    assert_eq!(rig.delete(&first[0]).await.unwrap(), Verdict::Done);
    assert_eq!(bodies(&rig.take(10).await), ["c1"]);
}

#[tokio::test]
async fn claims_that_overlap_keep_to_the_slots_and_fetch_a_returned_message_once() {
    let rig = Rig::start(Some(SESSIONS), 60, |settings| settings.session_slots = 2).await;
    rig.send(&["a1", "a2", "b1", "b2", "c1", "c2", "d1", "d2"]).await;
    let four_claims = async || join_all([(); 4].map(|()| rig.look())).await.concat();
    let held = four_claims().await;
    assert_eq!(held.len(), 4, "two groups of two");
    rig.change(&held[0], Change::HideFor(0)).await.unwrap();
    assert_eq!(bodies(&four_claims().await), bodies(&held[..1]));
}

#[tokio::test]
async fn another_replica_gets_a_group_only_once_it_is_settled() {
    let mut rig = Rig::fifo().await;
    rig.send(&["a1", "a2"]).await;
    let (held, other) = (rig.take(1).await, rig.settings.open(rig.host.clone()).await.unwrap());
    assert_eq!(other.claim(&rig.queue, &claim(10, 60)).await.unwrap().deliveries.concat(), []);
    rig.delete(&held[0]).await.unwrap();
    let _first = std::mem::replace(&mut rig.backend, other);
    let next = rig.take(10).await;
    assert!(bodies(&next) == ["a2"] && next[0].message.sequence > held[0].message.sequence);
}

#[tokio::test]
async fn nothing_passes_a_message_that_waits_to_be_dead_lettered() {
    let rig = Rig::fifo().await;
    rig.send(&["a1", "a2"]).await;
    rig.change(&rig.take(1).await[0], Change::HideFor(0)).await.unwrap();
    let redrive = Redrive { max_receives: 1, source_arn: String::new(), local_target: None };
    let max_wait = crate::rig::MAX_WAIT;
    let claim = Claim { redrive: Some(Arc::new(redrive)), max_wait, ..claim(10, 60) };
    let claimed = rig.backend.claim(&rig.queue, &claim).await.unwrap();
    assert_eq!(
        (bodies(&claimed.overdue), claimed.deliveries.concat()),
        (vec!["a1".into()], vec![])
    );
    assert_eq!(rig.look().await, []);
    rig.delete(&claimed.overdue[0]).await.unwrap();
    let next = rig.take(10).await;
    assert_eq!((bodies(&next), next[0].message.receives), (vec!["a2".into()], 1));
}
