//! Short drills that move a queue. A FIFO move from SQS takes minutes, and is among the long ones.

use crate::launchers::{self, Launcher};
use crate::stack::Stack;
use crate::support::{Install, busy_for, card, evidence, short_drill};
use futures::future::join_all;
use qferry_conformance::drill::{Hop, Options, Phase, drill};
use qferry_profiles::{Card, QueueType};
use std::path::Path;

/// The queue starts on the first profile, and is moved to each of the others.
struct Route<'a> {
    profiles: &'a [&'a str],
    replicas: usize,
    dead_letters: bool,
    messages_per_move: u32,
}

const fn route<'a>(profiles: &'a [&'a str]) -> Route<'a> {
    Route { profiles, replicas: 1, dead_letters: false, messages_per_move: 1_400 }
}

const BETWEEN_DATABASES: [Route; 2] = [
    route(&["sqlite-fifo", "postgres-fifo", "sqlite-fifo"]),
    Route { dead_letters: true, ..route(&["sqlite-classic", "postgres-classic"]) },
];

const FROM_SERVICES: [Route; 3] = [
    Route { replicas: 2, dead_letters: true, ..route(&["aws-classic", "postgres-classic"]) },
    Route { replicas: 2, ..route(&["aws-classic", "pubsub-classic"]) },
    Route { messages_per_move: 280, ..route(&["queue-storage-classic", "cosmos-classic"]) },
];

async fn assert_moves(route: Route<'_>) {
    let stops: Vec<Card> = route.profiles.iter().map(|profile| card(profile)).collect();
    let stack = Stack::start(&stops, route.replicas).await;
    busy_for(15).await;
    let install = Install::new(&stack.config);
    let hop = |card: &Card| Hop { backend: card.backend.to_string(), card: card.clone() };
    let mut labels: Vec<_> = stops.iter().map(evidence).collect();
    labels.dedup();
    let options = Options {
        moves: stops[1..].iter().map(hop).collect(),
        messages: route.messages_per_move * (stops.len() as u32 - 1),
        faults: 1,
        replicas: route.replicas,
        dead_letters: route.dead_letters,
        // The long drills wait out the five minutes before an SQS queue is deleted.
        until_retiring: stops[0].capabilities.empty_before_delete_seconds > 0,
        evidence: labels.join(", "),
        ..short_drill(install.gateway(), &stops[0].name)
    };
    let report = drill(&options, &|_| ()).await;
    let name = format!("../reports/moves/{}-to-{}", stops[0].name, stops[1].name);
    report.write(&Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap();
    println!("{report}");
    assert!(report.passed, "{report}\n{}", install.log());
    assert_eq!(report.findings.counts.unwrap().jobs_completed, u64::from(options.messages));
    assert_eq!(report.findings.moves.len(), stops.len() - 1);
    // The drill holds receipts across a cut only where they can outlast the move and its restarts.
    let allow_long_timeouts = stops.iter().all(|card| card.visibility.max_seconds >= 600);
    for (one, source) in report.findings.moves.iter().zip(&stops) {
        let holds = source.visibility.per_receive && source.receipts.survive_restart;
        assert!(one.killed_in.contains(&Phase::Copying), "{one:?}");
        assert_eq!(one.receipts_across_cut > 0, holds && allow_long_timeouts, "{one:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn between_sqlite_and_postgres() {
    join_all(BETWEEN_DATABASES.map(assert_moves)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn from_sqs_and_between_brokers() {
    join_all(FROM_SERVICES.map(assert_moves)).await;
}

/// Whether a move from it ends in seconds. Without counts a move waits out the longest timeout, and
/// without deduplication records a FIFO move first records sends for five minutes.
fn is_soon_emptied(card: &Card) -> bool {
    let (counts, can) = (&card.counts, &card.capabilities);
    (counts.visible && counts.in_flight && counts.delayed)
        && can.count_lag_seconds + can.empty_before_delete_seconds == 0
        && (card.queue_type == QueueType::Classic || can.exports_dedup)
}

/// Moves a queue from SQLite to the kind's first card, and back if that is quick.
async fn assert_takes_a_move(launcher: &Launcher) {
    if launcher.skips(&format!("conformance::moves::to_each_other_kind on {}", launcher.kind)) {
        return;
    }
    let target = launcher.cards().remove(0);
    let home = format!("sqlite-{}", target.queue_type);
    let mut profiles = vec![home.as_str(), &target.name];
    profiles.extend(is_soon_emptied(&target).then_some(home.as_str()));
    assert_moves(Route { messages_per_move: 280, ..route(&profiles) }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn to_each_other_kind() {
    let routes = BETWEEN_DATABASES.into_iter().chain(FROM_SERVICES);
    let covered: Vec<_> =
        routes.flat_map(|route| route.profiles).map(|it| card(it).backend.name()).collect();
    let others = launchers::ALL.iter().filter(|launcher| !covered.contains(&launcher.kind));
    join_all(others.map(assert_takes_a_move)).await;
}

/// These cannot take copies ahead of a group's new messages, so a FIFO drill can only start there.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes three minutes, and is run by .ci/full"]
async fn of_fifo_queues_from_firestore_and_spanner() {
    for profile in ["firestore-fifo", "spanner-fifo"] {
        let test = format!("conformance::moves::of_fifo_queues from {profile}");
        if !launchers::of_kind(card(profile).backend).skips(&test) {
            assert_moves(Route { messages_per_move: 280, ..route(&[profile, "sqlite-fifo"]) })
                .await;
        }
    }
}
