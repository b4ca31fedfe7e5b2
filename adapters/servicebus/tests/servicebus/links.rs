//! Links that are slow, or that the broker detaches, while messages are held.

use crate::rig::{Rig, SESSIONS, bodies, claim, eventually, queue};
use qferry_contract::{Backend, Change, ErrorKind, Queue, Verdict};
use qferry_servicebus_fake::{Fault, Operation};
use std::time::Duration;
use uuid::Uuid;

/// Its first use needs a token of its own.
async fn another_queue(backend: &dyn Backend) -> Queue {
    let other = queue(backend.allot("other", Uuid::new_v4()).await.unwrap(), None, 60);
    backend.provision(&other).await.unwrap();
    other
}

#[tokio::test]
async fn trouble_with_a_token_request_costs_no_lock() {
    let holds_on = async |fifo, stalls: bool| {
        let rig = Rig::start(fifo, 60, |_| ()).await;
        rig.send(&["a1"]).await;
        let (held, other) = (rig.take(1).await.remove(0), another_queue(&*rig.backend).await);
        let look = async || rig.backend.claim(&other, &claim(1, 60)).await;
        if stalls {
            rig.fake.switch(|switches| switches.unanswered_tokens = 1);
            assert!(look().await.unwrap_err().is_retryable(false));
        } else {
            rig.fake.detach_links();
        }
        eventually(async || look().await.ok()).await;
        assert_eq!(rig.delete(&held).await.unwrap(), Verdict::Done);
        assert_eq!(rig.calls("connect"), 1);
    };
    let cases = [(None, true), (None, false), (Some(SESSIONS), true), (Some(SESSIONS), false)];
    futures::future::join_all(cases.map(|(fifo, stalls)| holds_on(fifo, stalls))).await;
}

#[tokio::test]
async fn a_standard_queues_receipts_outlast_their_link() {
    let rig = Rig::classic().await;
    rig.send(&["a1", "a2", "a3"]).await;
    let held = rig.take(3).await;
    rig.fake.detach_links();
    eventually(async || rig.backend.claim(&rig.queue, &claim(1, 60)).await.ok()).await;
    assert_eq!(rig.change(&held[0], Change::HideFor(300)).await.unwrap(), Verdict::Done);
    assert_eq!(rig.delete(&held[0]).await.unwrap(), Verdict::Done);
    assert_eq!(rig.change(&held[1], Change::HideFor(0)).await.unwrap(), Verdict::Done);
    assert_eq!(bodies(&rig.take(10).await), ["a2"]);
    rig.fake.expire_locks();
    assert_eq!(rig.change(&held[2], Change::HideFor(5)).await.unwrap(), Verdict::Lapsed);
}

#[tokio::test]
async fn a_slow_drain_costs_neither_a_lock_nor_a_message() {
    let holds_on = async |fifo| {
        let rig = Rig::start(fifo, 60, |_| ()).await;
        rig.send(&["a1"]).await;
        let first = rig.take(1).await.remove(0);
        rig.fake.switch(|switches| switches.drain_delay = Duration::from_secs(7));
        rig.send(&["b1"]).await;
        let second = rig.backend.claim(&rig.queue, &claim(10, 60)).await.unwrap();
        let second = second.deliveries.concat().remove(0);
        assert_eq!(second.message.receives, 1);
        for held in [first, second] {
            assert_eq!(rig.delete(&held).await.unwrap(), Verdict::Done);
        }
    };
    tokio::join!(holds_on(None), holds_on(Some(SESSIONS)));
}

#[tokio::test]
async fn what_a_slow_drain_brings_late_is_delivered_once_under_a_fresh_lock() {
    let rig = Rig::classic().await;
    rig.fake.switch(|switches| switches.drain_delay = Duration::from_secs(20));
    let unanswered = rig.backend.claim(&rig.queue, &claim(2, 60)).await.unwrap_err();
    assert!(unanswered.is_retryable(false), "{unanswered}");
    rig.send(&["a1"]).await;
    eventually(async || (rig.census().locked == 1).then_some(())).await;
    // Long enough for the message's lock to be too short for the queue's timeout.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let found = rig.take(2).await;
    assert_eq!((bodies(&found), found[0].message.receives), (vec!["a1".into()], 1));
    assert_eq!(rig.calls("release"), 1);
}

#[tokio::test]
async fn a_short_poll_finds_a_group_that_takes_a_while_to_lock() {
    let rig = Rig::fifo().await;
    rig.fake.switch(|switches| switches.session_delay = Duration::from_millis(300));
    rig.send(&["a1"]).await;
    assert_eq!(bodies(&rig.look().await), ["a1"]);
}

#[tokio::test]
async fn a_not_found_that_names_no_entity_is_tried_again() {
    for rig in Rig::both().await {
        rig.fake.inject(Operation::Attach, Fault::NotFound);
        let error = rig.backend.claim(&rig.queue, &claim(1, 60)).await.unwrap_err();
        assert!(error.kind == ErrorKind::Unavailable && error.is_retryable(false), "{error}");
    }
}
