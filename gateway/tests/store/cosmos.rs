//! Cosmos DB's profiles on Microsoft's emulator: what a message costs.

use crate::launchers::{Running, cosmos};
use crate::rig::{AS_AWS, Rig};
use crate::trial::trials_of_functions;
use libtest_mimic::Trial;
use qferry_contract::{DedupScope, Fifo, Meter, Queue, Verdict, seconds};
use qferry_cosmos_emulator::Emulator;
use qferry_profiles::Library;

const GROUP_SCOPE: Fifo = Fifo { dedup_scope: DedupScope::Group, mixed_groups: false, ..AS_AWS };

const PROFILES: [(&str, Option<Fifo>); 3] = [
    ("cosmos-classic", None),
    ("cosmos-fifo-queue-scope", Some(AS_AWS)),
    ("cosmos-fifo-group-scope", Some(GROUP_SCOPE)),
];

const MESSAGES: u64 = 10;
const BACKLOG: usize = 100;

/// The request units that the cards assume for a creation or a deletion, a replacement, a quorum
/// read and a quorum query. The first two are from Microsoft's "Optimize request cost".
const PRICES: [f64; 4] = [5.5, 11.0, 2.0, 4.6];

/// What one message takes.
#[derive(Debug, PartialEq)]
struct Operations {
    /// How many there are of each operation in [`PRICES`].
    billed: [u64; 4],
    requests: u64,
}

fn words(fifo: Option<Fifo>, names: impl Iterator<Item = String>) -> String {
    let word = |name| if fifo.is_some() { format!("{name}:{name}") } else { name };
    names.map(word).collect::<Vec<_>>().join(" ")
}

/// The dearest traffic: one message to a call, each in a group of its own. It also gives the rows
/// that queries returned.
async fn measure(rig: &mut Rig, meter: &Meter, on: &Emulator, queue: &Queue) -> (Operations, u64) {
    let calls = |name| meter.read().calls.get(name).copied().unwrap_or(0);
    let count = || ["batch", "read", "query"].map(calls);
    rig.advance(seconds(300)).await;
    rig.sweep().await;
    on.take_counters();
    let before = count();
    for _ in 0..MESSAGES {
        rig.send(queue, &words(queue.fifo, [rig.now.to_string()].into_iter())).await;
        let received = rig.receive(queue, 1).await;
        assert_eq!(rig.delete(queue, &received).await, [Verdict::Done]);
    }
    let (after, traffic) = (count(), on.take_counters());
    let [batches, reads, queries] = [0, 1, 2].map(|at| (after[at] - before[at]) / MESSAGES);
    rig.advance(seconds(300)).await;
    rig.sweep().await;
    // Dividing leaves out the sweep's own turn, which is no message's.
    let swept = on.take_counters();
    let replaces = (traffic.replaces + swept.replaces) / MESSAGES;
    let others = (traffic.writes + swept.writes) / MESSAGES - replaces;
    let requests = batches + reads + queries;
    (Operations { billed: [others, replaces, reads, queries], requests }, traffic.rows / MESSAGES)
}

async fn a_message_costs_what_its_card_says_whatever_the_backlog() {
    let (mut measured, mut declared) = (Vec::new(), Vec::new());
    for (profile, fifo) in PROFILES {
        let emulator = Emulator::start().unwrap();
        let mut rig =
            Rig::on(cosmos::LAUNCHER, Running::new(cosmos::settings(&emulator), ())).await;
        let meter = std::sync::Arc::clone(&rig.meter);
        let queue = Queue { revision: 2, retention_seconds: 86_400, ..rig.queue(fifo).await };
        rig.store.provision(&queue).await.unwrap();
        let (empty, few_rows) = measure(&mut rig, &meter, &emulator, &queue).await;
        rig.send(&queue, &words(fifo, (0..BACKLOG).map(|number| format!("old{number}")))).await;
        let (behind, rows) = measure(&mut rig, &meter, &emulator, &queue).await;
        println!("{profile}: {empty:?}; rows found: {few_rows}, and {rows} behind a backlog");
        assert_eq!(behind, empty, "{profile}");
        // Each of the emulator's four physical partitions offers its own first candidate.
        assert!(rows <= few_rows + 3, "{profile}: {rows} rows against {few_rows}");
        assert!(meter.read().request_units > 0.0);

        let units = empty.billed.iter().zip(PRICES).map(|(count, price)| *count as f64 * price);
        measured.push((profile, units.sum::<f64>().round()));
        let library = Library::built_in();
        declared
            .push((profile, library.find(profile).unwrap().plans[0].charges[0].usage.per_message));
    }
    assert_eq!(measured, declared);
}

pub fn trials() -> Vec<Trial> {
    trials_of_functions!("cosmos":
        a_message_costs_what_its_card_says_whatever_the_backlog,
    )
}
