//! Receipts and visibility, made of locks.

use crate::rig::{Rig, SESSIONS, bodies, eventually};
use qferry_contract::{Change, Settings, Verdict};
use qferry_servicebus::client::BrokerMessage;
use std::time::{Duration, Instant};

#[tokio::test]
async fn a_lock_that_the_broker_dropped_is_reported_as_lost() {
    for rig in Rig::both().await {
        rig.send(&["a1", "a2"]).await;
        let held = rig.take(2).await;
        rig.fake.expire_locks();
        assert_eq!(rig.change(&held[0], Change::HideFor(300)).await.unwrap(), Verdict::Lapsed);
        let verdict = eventually(async || rig.delete(&held[1]).await.ok()).await;
        assert_eq!(verdict, Verdict::Lapsed);
        let again = rig.take(2).await;
        assert_eq!((bodies(&again), again[0].message.receives), (bodies(&held), 2));
    }
}

#[tokio::test]
async fn a_receipt_from_before_a_restart_touches_nothing() {
    for mut rig in Rig::both().await {
        rig.send(&["a1"]).await;
        let old = rig.take(1).await.remove(0);
        rig.backend = rig.settings.open(rig.host.clone()).await.unwrap();
        rig.fake.expire_locks();
        let new = rig.take(1).await.remove(0);
        assert_eq!(rig.delete(&old).await.unwrap(), Verdict::Lapsed);
        assert_eq!(rig.delete(&new).await.unwrap(), Verdict::Done);
        assert_eq!(rig.delete(&new).await.unwrap(), Verdict::Gone);
    }
}

#[tokio::test]
async fn a_timeout_longer_than_the_lock_is_kept_by_renewals() {
    let outlasts = async |fifo, renewal| {
        let rig = Rig::start(fifo, 5, |_| ()).await;
        rig.send(&["a1"]).await;
        let asked = Instant::now();
        rig.take_for(1, 12).await;
        assert_eq!(rig.take(1).await[0].message.receives, 2);
        assert!(asked.elapsed() >= Duration::from_secs(12) && rig.calls(renewal) > 0);
    };
    tokio::join!(outlasts(None, "renew-lock"), outlasts(Some(SESSIONS), "renew-session-lock"));
}

#[tokio::test]
async fn there_is_no_cap_at_ten_deliveries_and_an_undelivery_does_not_count() {
    for rig in Rig::both().await {
        rig.send(&["a1"]).await;
        for count in 1..=12 {
            for change in [Change::Undeliver, Change::HideFor(0)] {
                let held = rig.take(1).await.remove(0);
                assert_eq!(held.message.receives, count);
                assert_eq!(rig.change(&held, change).await.unwrap(), Verdict::Done);
            }
        }
        assert_eq!(rig.census().dead_lettered, 0);
    }
}

#[tokio::test]
async fn nothing_is_fetched_ahead() {
    let rig = Rig::classic().await;
    assert_eq!(rig.look().await, []);
    rig.send(&["a1", "a2", "a3"]).await;
    assert_eq!((rig.census().ready, rig.census().locked), (3, 0));
    rig.take(1).await;
    assert_eq!((rig.census().ready, rig.census().locked), (2, 1));
}

#[tokio::test]
async fn a_foreign_message_goes_to_the_dead_letter_subqueue_and_blocks_nothing() {
    for rig in Rig::both().await {
        let (client, session) = (rig.client(), Some("a".into()));
        let foreign = BrokerMessage {
            id: "1".into(),
            session,
            body: "{}".into(),
            ..BrokerMessage::default()
        };
        client.sender(&rig.queue.resource).await.unwrap().send(&[foreign]).await.unwrap();
        rig.send(&["a1"]).await;
        assert_eq!(bodies(&rig.take(10).await), ["a1"]);
        assert_eq!(rig.census().dead_lettered, 1);
    }
}
