//! What the sweep removes, and what it leaves.

use crate::rig::{FIFO_KINDS, GROUP_SCOPE, KINDS, Rig, numbered};
use qferry_contract::Queue;
use qferry_cosmos_emulator::Mishap;
use serde_json::Value;

const NOTHING: [Value; 0] = [];

#[tokio::test]
async fn markers_attempts_and_finished_groups_go_and_numbers_still_rise() {
    for fifo in FIFO_KINDS {
        let rig = Rig::new(fifo).await;
        let first = rig.send("a:one b:two").await;
        rig.delete(&rig.try_receive(1, Some("attempt")).await.unwrap()).await;
        rig.drain().await;
        rig.sweep_after(200).await;
        assert_eq!(rig.send("a:one").await[0], first[0]);
        rig.sweep_after(101).await;
        assert_eq!(rig.documents().await, NOTHING);
        assert!(rig.send("a:one").await[0].sequence > first[0].sequence);
    }
}

#[tokio::test]
async fn messages_expire_by_their_send_time_under_the_latest_settings() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        rig.send(&format!("a:held a:behind b:{}", "large".repeat(1000))).await;
        let shorter = Queue { revision: 3, retention_seconds: 600, ..rig.queue.clone() };
        rig.backend.provision(&shorter).await.unwrap();
        let late = Queue { revision: 2, retention_seconds: 60, ..rig.queue.clone() };
        rig.backend.provision(&late).await.unwrap();
        rig.sweep_after(590).await;
        assert_eq!(rig.receive(1).await.len(), 1);
        rig.sweep_after(60).await;
        rig.sweep_after(300).await;
        assert_eq!(rig.documents().await, NOTHING);
    }
}

#[tokio::test]
async fn a_purged_generation_is_deleted_and_the_next_is_not() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        rig.send(&numbered(110, |at| at % 3)).await;
        rig.backend.purge(&rig.queue).await.unwrap();
        rig.send("g0:000").await;
        rig.sweep_after(0).await;
        assert!(rig.documents().await.iter().all(|left| left["generation"] == 1));
        assert_eq!(rig.drain().await, ["000"]);
    }
}

#[tokio::test]
async fn the_sweep_finishes_a_purge_that_failed_on_a_queue_nobody_calls() {
    let rig = Rig::new(GROUP_SCOPE).await;
    rig.send("a:one b:two c:three").await;
    rig.emulator.switch(|switches| switches.after_writes = Some((2, Mishap::Fail)));
    rig.backend.purge(&rig.queue).await.unwrap_err();
    let frozen = rig.documents().await.iter().filter(|it| it["frozen"] == true).count();
    assert_eq!(frozen, 2);
    rig.replica().await.sweep_after(60).await;
    assert_eq!(rig.documents().await, NOTHING);
}

#[tokio::test]
async fn one_replica_sweeps_a_queue_in_each_period() {
    let rig = Rig::new(None).await;
    let other = rig.replica().await;
    rig.sweep_after(60).await;
    rig.emulator.take_counters();
    other.sweep_after(59).await;
    let counters = rig.emulator.take_counters();
    assert_eq!((counters.queries, counters.reads, counters.batches), (1, 0, 0));
}

#[tokio::test]
async fn each_range_that_a_query_filters_on_has_a_composite_index() {
    for fifo in KINDS {
        let rig = Rig::new(fifo).await;
        rig.send("a:1 a:2 b:3").await;
        rig.delete(&rig.receive(1).await).await;
        rig.backend.counts(&rig.queue).await.unwrap();
        rig.sweep_after(3600).await;
        rig.backend.purge(&rig.queue).await.unwrap();
        rig.sweep_after(60).await;
        assert_eq!(rig.emulator.queries_without_an_index().await.unwrap(), [""; 0]);
    }
}
