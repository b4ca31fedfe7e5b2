//! Two replicas, with one's write held while the other acts.

use crate::rig::{FIFO_KINDS, GROUP_SCOPE, KINDS, QUEUE_SCOPE, Rig, bodies, numbered};
use qferry_contract::{Delivery, ErrorKind};
use qferry_cosmos_emulator::Mishap;
use std::collections::HashSet;

/// Runs `meanwhile` between the reads of `slow` and its first write.
async fn overtake<S, M>(
    rig: &Rig,
    slow: impl Future<Output = S>,
    meanwhile: impl Future<Output = M>,
) -> (S, M) {
    rig.at_next_write(Mishap::HoldRequest);
    let meanwhile = async {
        rig.emulator.holding().await;
        let outcome = meanwhile.await;
        rig.emulator.release();
        outcome
    };
    tokio::join!(Box::pin(slow), Box::pin(meanwhile))
}

#[tokio::test]
async fn a_claim_that_loses_takes_other_messages_and_then_spreads_out() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        let other = rig.replica().await;
        for at in 0..40 {
            rig.send(&format!("g{at}:{at:03}")).await;
        }
        let (loser, winner) = overtake(&rig, rig.receive(1), other.receive(1)).await;
        assert_eq!((bodies(&winner), loser.len()), (vec!["000".to_owned()], 1));
        let mut order = bodies(&loser);
        for _ in 0..38 {
            order.extend(bodies(&rig.receive(1).await));
        }
        // Each claim has four candidates, so the oldest 36 times over is a chance of 1 in 4^36.
        assert!(!order.is_sorted());
        order.sort();
        assert_eq!(order, (1..40).map(|at| format!("{at:03}")).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_send_does_not_disturb_a_claim_on_its_group() {
    for fifo in FIFO_KINDS {
        let rig = Rig::new(fifo).await;
        let other = rig.replica().await;
        rig.send("g:one").await;
        let (found, _) = overtake(&rig, rig.receive(10), other.send("g:two")).await;
        assert_eq!(bodies(&found), ["one"]);
        assert_eq!(rig.emulator.take_counters().lost_races, 0);
    }
}

#[tokio::test]
async fn a_send_that_crosses_the_end_of_its_group_is_not_stranded() {
    for fifo in FIFO_KINDS {
        let rig = Rig::new(fifo).await;
        let other = rig.replica().await;
        rig.send("g:one").await;
        let found = rig.receive(10).await;
        overtake(&rig, rig.delete(&found), other.send("g:two")).await;
        let found = rig.receive(10).await;
        assert_eq!(bodies(&found), ["two"]);
        overtake(&rig, rig.send("g:three"), other.delete(&found)).await;
        assert_eq!(rig.drain().await, ["three"]);
    }
}

#[tokio::test]
async fn racing_duplicates_in_two_groups_make_one_message() {
    let rig = Rig::new(QUEUE_SCOPE).await;
    let other = rig.replica().await;
    let (slow, quick) = overtake(&rig, rig.send("a:same"), other.send("b:same")).await;
    assert_eq!((slow, rig.drain().await), (quick, vec!["same".to_owned()]));
}

#[tokio::test]
async fn a_purge_fails_the_calls_that_began_before_it() {
    let rig = Rig::new(GROUP_SCOPE).await;
    let other = rig.replica().await;
    rig.send("g:old").await;
    let (found, purged) = overtake(&rig, rig.receive(10), other.backend.purge(&rig.queue)).await;
    assert_eq!((found, purged.unwrap()), (Vec::<Delivery>::new(), ()));

    rig.send("g:old").await;
    let (sent, _) = overtake(&rig, rig.try_send("g:late"), other.backend.purge(&rig.queue)).await;
    assert_eq!(sent.unwrap_err().kind, ErrorKind::Conflict);
    rig.send("g:late").await;
    assert_eq!(rig.drain().await, ["late"]);
}

#[tokio::test]
async fn a_busy_group_starves_no_other() {
    for fifo in FIFO_KINDS {
        let rig = Rig::new(fifo).await;
        rig.send(&numbered(20, |_| 0)).await;
        rig.send("a:a b:b").await;
        let mut groups = HashSet::new();
        for _ in 0..3 {
            let found = rig.receive(1).await;
            rig.delete(&found).await;
            groups.insert(found[0].message.group.clone());
        }
        assert_eq!(groups.len(), 3);
    }
}
