//! Sizes, batches and repeats.

use crate::rig::{Rig, bodies, fake, outgoing};
use qferry_contract::{ErrorKind, Message};
use qferry_servicebus::Signals;
use qferry_servicebus_fake::{Fault, Operation};
use std::sync::Arc;
use std::time::Duration;

#[tokio::test]
async fn a_message_over_the_tiers_limit_is_refused_alone() {
    for rig in Rig::both().await {
        let (fits, over) = ("a".repeat(261_000), "a".repeat(261_121));
        let sent = rig.try_send(&["a1", &over, &fits]).await;
        let error = sent[1].clone().unwrap_err();
        assert!(sent[0].is_ok() && sent[2].is_ok() && error.kind == ErrorKind::Refused);
        assert!(error.message.contains("261120") && error.message.contains("has 2611"), "{error}");
        assert_eq!(bodies(&rig.take(10).await), ["a1", &fits]);
    }
}

#[tokio::test]
async fn more_sends_at_once_than_the_broker_has_credit_for_are_all_stored() {
    let rig = Rig::fifo().await;
    let mut messages: Vec<_> = (0..700).map(|number| outgoing(&number.to_string())).collect();
    messages.iter_mut().for_each(|message| message.group = message.dedup_id.clone());
    assert!(rig.backend.send(&rig.queue, &messages).await.unwrap().iter().all(Result::is_ok));
    assert_eq!(rig.census().ready, 700);
}

#[tokio::test]
async fn nothing_overtakes_a_failed_send_of_its_group() {
    let rig = Rig::fifo().await;
    let large = |start: &str| format!("{start}{}", "x".repeat(200_000));
    rig.fake.inject(Operation::Send, Fault::Throttle);
    let sent = rig.try_send(&[&large("a1"), &large("a2"), "b1"]).await;
    assert_eq!(sent.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, false, true]);
    assert_eq!(rig.census().ready, 1);
}

#[tokio::test]
async fn a_repeated_ingest_is_dropped_and_a_later_return_of_the_message_is_not() {
    let rig = Rig::fifo().await;
    let first = outgoing("a1").sent_at(rig.host.clock.now());
    let mut returned = first.clone();
    returned.message = Message { sent_at: first.message.sent_at + 1, ..first.message.clone() };
    for (message, stored) in [(first.clone(), 1), (first, 1), (returned, 2)] {
        rig.backend.ingest(&rig.queue, &[message]).await.unwrap();
        assert_eq!(rig.census().ready, stored);
    }
}

#[tokio::test]
async fn signals_are_taken_once() {
    let (fake, settings) = fake();
    let signals = Signals::new(Arc::new(settings.client(Arc::default()).unwrap()), "hints");
    for _ in 0..2 {
        signals.ensure(Duration::from_secs(60)).await.unwrap();
    }
    let sent = ["one".into(), "two".into()];
    let (taken, sending) =
        tokio::join!(signals.take(10, crate::rig::MAX_WAIT), signals.send(&sent));
    assert_eq!((taken.unwrap(), sending.unwrap()), (sent.to_vec(), ()));
    assert_eq!(fake.census("hints"), Some(Default::default()));
}
