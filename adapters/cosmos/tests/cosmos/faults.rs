//! Throttling, lost replies, empty pages and limits.

use crate::rig::{FIFO_KINDS, KINDS, Rig, bodies, numbered, placement};
use qferry_contract::{Claim, Disposal, ErrorKind, Receive, Verdict};
use qferry_cosmos_emulator::Mishap;
use std::time::{Duration, Instant};

#[tokio::test]
async fn a_429_is_not_retried_and_its_pause_holds_back_the_next_request() {
    let (rig, pause) = (Rig::new(None).await, Duration::from_millis(300));
    rig.at_next_write(Mishap::Throttle(pause));
    let began = Instant::now();
    let error = rig.try_send("g:one").await.unwrap_err();
    assert_eq!((error.retry_after, error.is_retryable(false)), (Some(pause), true));
    assert_eq!(rig.receive(1).await, []);
    assert!(began.elapsed() >= pause);
}

#[tokio::test]
async fn a_wide_claim_keeps_what_got_past_the_429s() {
    let rig = Rig::new(crate::rig::GROUP_SCOPE).await;
    rig.send(&numbered(30, |at| at)).await;
    rig.emulator.switch(|switches| switches.throttle_share = 0.25);
    let receive = Receive { max_messages: 1, visibility_seconds: 30, attempt_id: None };
    let claim = Claim { receives: vec![receive; 30], ..Claim::default() };
    // One try in six gets as far as the groups, and one in 30,000 gets through them with no 429.
    for _ in 0..200 {
        match rig.backend.claim(&rig.queue, &claim).await {
            Ok(claimed) => return assert!(!claimed.deliveries.concat().is_empty()),
            Err(error) => assert!(error.retry_after.is_some(), "{error}"),
        }
    }
    panic!("no claim got through");
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_found_by_reading() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        for mishap in [Mishap::TimeOut, Mishap::Cut] {
            rig.emulator.take_counters();
            rig.at_next_write(mishap);
            rig.send(&format!("g:{mishap:?}")).await;
            rig.at_next_write(mishap);
            let found = rig.receive(10).await;
            assert_eq!(bodies(&found), [format!("{mishap:?}")]);
            assert_eq!(found[0].message.receives, 1);
            rig.at_next_write(mishap);
            rig.delete(&found).await;
            assert_eq!(rig.emulator.take_counters().mishaps, 3);
        }
        rig.clock.advance(qferry_contract::seconds(31));
        assert_eq!(rig.receive(10).await, []);
    }
}

#[tokio::test]
async fn a_write_that_reading_cannot_find_stays_unknown() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        rig.at_next_write(Mishap::Fail);
        let error = rig.try_send("g:one").await.unwrap_err();
        assert_eq!((error.kind, error.may_have_happened), (ErrorKind::Unavailable, true));
        assert_eq!(rig.receive(10).await, []);
    }
}

#[tokio::test]
async fn a_group_whose_commit_fails_is_not_overtaken_by_its_own_later_messages() {
    for fifo in FIFO_KINDS {
        let rig = Rig::new(fifo).await;
        let messages: Vec<_> = (0..70).map(|at| rig.message("g", &format!("{at:03}"))).collect();
        rig.emulator.switch(|switches| switches.after_writes = Some((1, Mishap::Fail)));
        let outcomes = rig.backend.send(&rig.queue, &messages).await.unwrap();
        let stored = outcomes.iter().take_while(|outcome| outcome.is_ok()).count();
        assert!((1..35).contains(&stored) && outcomes[stored..].iter().all(Result::is_err));
        rig.send(&numbered(70, |_| 0).replace("g0", "g")).await;
        assert_eq!(rig.drain().await, (0..70).map(|at| format!("{at:03}")).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn only_the_receipts_of_a_commit_that_failed_are_unsettled() {
    let rig = Rig::new(crate::rig::QUEUE_SCOPE).await;
    rig.send("a:one b:two").await;
    let found = rig.receive(10).await;
    rig.at_next_write(Mishap::Fail);
    let verdicts = rig.settle(&found, Disposal::Delete).await;
    assert!(verdicts.contains(&Verdict::Done) && verdicts.contains(&Verdict::Unsettled));
    let again = rig.settle(&found, Disposal::Delete).await;
    assert!(again.contains(&Verdict::Done) && again.contains(&Verdict::Gone));
}

#[tokio::test]
async fn empty_pages_are_followed() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        rig.emulator.switch(|switches| switches.empty_pages = true);
        rig.send("g:a g:b g:c").await;
        assert_eq!(rig.backend.counts(&rig.queue).await.unwrap().visible, Some(3));
        let first = rig.receive(1).await;
        rig.delete(&first).await;
        assert_eq!([bodies(&first), rig.drain().await].concat(), ["a", "b", "c"]);
        assert!(rig.emulator.take_counters().mishaps > 3);
    }
}

#[tokio::test]
async fn the_container_quota_is_a_refusal_that_names_it() {
    let rig = Rig::new(None).await;
    rig.emulator.switch(|switches| switches.max_containers = Some(2));
    let another = placement(&*rig.backend, None).await;
    let error = rig.backend.provision(&another).await.unwrap_err();
    assert_eq!((error.kind, error.may_have_happened), (ErrorKind::Refused, false));
    assert!(error.message.contains("500 databases and containers"), "{error}");
    rig.backend.retire(&rig.queue).await.unwrap();
    rig.backend.provision(&another).await.unwrap();
}

#[tokio::test]
async fn a_full_partition_says_so_and_a_purge_makes_room() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        rig.send("g:old").await;
        rig.emulator.switch(|switches| switches.full_partitions = Some("0-".into()));
        let error = rig.try_send("g:refused").await.unwrap_err();
        assert_eq!((error.kind, error.may_have_happened), (ErrorKind::Full, false));
        assert!(error.message.contains("20 GB"), "{error}");
        rig.backend.purge(&rig.queue).await.unwrap();
        rig.send("g:new").await;
        assert_eq!(rig.drain().await, ["new"]);
    }
}
