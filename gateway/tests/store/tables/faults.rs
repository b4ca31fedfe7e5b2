//! What the relay injects between an adapter and its emulator.

use super::bench::Bench;
use crate::rig::{AS_AWS, Rig, bodies, claim_of, outgoing};
use qferry_contract::{ErrorKind, Queue, Verdict, seconds};
use qferry_google_emulators::Mishap::{self, *};

fn at_next_commits(bench: &Bench, mishaps: &[Mishap]) {
    let database = bench.database.as_ref().unwrap();
    let left =
        database.switch(|it| std::mem::replace(&mut it.next_commits, mishaps.to_vec().into()));
    assert!(left.is_empty(), "{left:?} never struck");
}

/// Each of a message's three commits meets the mishaps first, and no caller notices.
async fn assert_unnoticed(bench: &Bench, rig: &mut Rig, mishaps: &[Mishap]) {
    for fifo in [None, Some(AS_AWS)] {
        let queue = rig.queue(fifo).await;
        at_next_commits(bench, mishaps);
        rig.store.send(&queue, &[outgoing(&queue, "g:1")]).await.unwrap()[0].as_ref().unwrap();
        at_next_commits(bench, mishaps);
        let received = rig.receive(&queue, 10).await;
        assert_eq!((bodies(&received), received[0].message.receives), ("1".into(), 1));
        at_next_commits(bench, mishaps);
        assert_eq!(rig.delete(&queue, &received).await, [Verdict::Done]);
        at_next_commits(bench, &[]);
        assert_eq!(later(rig, &queue).await, "");
    }
}

async fn later(rig: &mut Rig, queue: &Queue) -> String {
    rig.advance(seconds(31)).await;
    bodies(&rig.receive(queue, 10).await)
}

/// The send says that it may have happened, and its repeat leaves one message.
async fn assert_send_is_in_doubt(bench: &Bench, rig: &mut Rig, mishap: Mishap) {
    let queue = rig.queue(Some(AS_AWS)).await;
    let message = [outgoing(&queue, "g:1")];
    at_next_commits(bench, &[mishap]);
    let error = rig.store.send(&queue, &message).await.unwrap().remove(0).unwrap_err();
    assert_eq!((error.kind, error.may_have_happened), (ErrorKind::Unavailable, true));
    rig.store.send(&queue, &message).await.unwrap().remove(0).unwrap();
    assert_eq!(later(rig, &queue).await, "1");
}

pub async fn a_commit_that_is_aborted_is_repeated(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    assert_unnoticed(&bench, &mut rig, &[Aborted; 3]).await;

    let queue = rig.queue(None).await;
    rig.send(&queue, "1").await;
    let database = bench.database.as_ref().unwrap();
    database.switch(|switches| switches.every = vec![(1, Aborted)]);
    let error = rig.store.claim(&queue, &claim_of(1)).await.unwrap_err();
    assert!(error.is_retryable(false), "{error:?}");
    database.switch(|switches| switches.every.clear());
    assert_eq!(rig.receive(&queue, 1).await[0].message.receives, 1);
}

pub async fn a_commit_of_unknown_outcome_is_looked_up_and_never_doubled(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    assert_unnoticed(&bench, &mut rig, &[AppliedButUnknown]).await;
    assert_send_is_in_doubt(&bench, &mut rig, DroppedAndUnknown).await;
}

pub async fn expired_sessions_and_precommit_tokens_lose_nothing(bench: Bench) {
    let (mut rig, _) = bench.replica().await;
    assert_unnoticed(&bench, &mut rig, &[SessionsExpire]).await;
    assert_send_is_in_doubt(&bench, &mut rig, PrecommitToken).await;
}
