//! What a message takes. `QF_BACKLOG` sets the size of the backlog behind which it is measured.

use super::bench::Bench;
use super::watched::{Usage, Watched};
use crate::rig::{AS_AWS, Rig};
use qferry_contract::{Queue, Verdict, seconds};
use qferry_profiles::Library;

const DEFAULT_BACKLOG: usize = 300;
const BACKLOG_GROUPS: usize = 20;

/// The dearest traffic: a message in calls of its own, and on FIFO in a group of its own.
async fn one_message(rig: &mut Rig, watched: &Watched, queue: &Queue) -> Usage {
    *watched.usage.lock() = Usage::default();
    rig.send(queue, &format!("{0}:{0}", rig.now)).await;
    let received = rig.receive(queue, 1).await;
    assert_eq!(rig.delete(queue, &received).await, [Verdict::Done]);
    *watched.usage.lock()
}

pub async fn a_message_costs_what_its_card_says_whatever_the_backlog(bench: Bench) {
    let backlog = std::env::var("QF_BACKLOG").map_or(DEFAULT_BACKLOG, |it| it.parse().unwrap());
    let (mut rig, watched) = bench.replica().await;
    for (profile, fifo) in [("firestore-classic", None), ("firestore-fifo", Some(AS_AWS))] {
        let queue = Queue { revision: 2, retention_seconds: 86_400, ..rig.queue(fifo).await };
        rig.store.provision(&queue).await.unwrap();
        let alone = one_message(&mut rig, &watched, &queue).await;
        rig.advance(seconds(301)).await;
        rig.sweep().await;
        // The sweep reads the key of each marker and finished group, and deletes it.
        let swept = watched.usage.lock().deletes - alone.deletes;
        let billed = [alone.reads + swept, alone.writes, alone.deletes + swept].map(|it| it as f64);
        let library = Library::built_in();
        let charges = &library.find(profile).unwrap().plans[0].charges;
        assert_eq!(billed, [0, 1, 2].map(|at| charges[at].usage.per_message), "{profile}");

        let numbers: Vec<usize> = (0..backlog).collect();
        for (call, some) in numbers.chunks(100).enumerate() {
            let words =
                some.iter().map(|it| format!("{}:{it}", (call * 3 + it % 3) % BACKLOG_GROUPS));
            rig.send(&queue, &words.collect::<Vec<_>>().join(" ")).await;
        }
        let entries_read = || bench.memory.as_ref().map_or(0, |it| it.entries_read());
        let before = entries_read();
        let behind = one_message(&mut rig, &watched, &queue).await;
        let entries = entries_read() - before;
        let queue_type = if fifo.is_some() { "FIFO" } else { "standard" };
        println!("{queue_type}: {alone:?}, and behind {backlog} messages {behind:?}");
        assert_eq!(behind.requests, alone.requests);
        // On FIFO the delete also reads the group's next message, and does not end the group.
        assert!(behind.reads <= alone.reads + 1 && behind.writes <= alone.writes);
        assert!(entries <= 12, "{entries} index entries were read");
        let visible = rig.store.counts(&queue).await.unwrap().visible;
        assert_eq!(visible, Some(backlog as u64));
    }
}
