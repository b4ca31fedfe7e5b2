//! What one seed runs: the backends, the queues, the clients, the operator's steps and the faults.
//!
//! Each seed leaves some features and faults out. That finds more than having all of them in every
//! run, since one often hides another.

use crate::draw::{among, between, millis, one_of, percent};
use qferry_memory::Switches;
use qferry_profiles::card::{Counts, DeadLetterMode};
use qferry_profiles::{BackendKind, Batching, Capabilities, Card, QueueType};
use std::time::Duration;

/// A move from a backend that has no counts waits this long, so it is far below SQS's limit.
const MAX_VISIBILITY_SECONDS: u32 = 30;
pub const MAX_DELAY_SECONDS: u32 = 15;

pub const TOPIC_BACKEND: &str = "b0";

#[derive(Debug)]
pub struct Scenario {
    pub replicas: usize,
    pub backends: Vec<BackendPlan>,
    pub queue_type: QueueType,
    /// The main queue comes first.
    pub queues: Vec<QueuePlan>,
    /// Of the main queue, if it has a dead-letter queue.
    pub max_receives: Option<u32>,
    /// Producers publish to a topic, instead of sending to the main queue.
    pub has_topic: bool,
    pub visibility_seconds: u32,
    pub producers: u32,
    pub longest_between_sends: Duration,
    /// Producers stop as the operator's first step begins, so that long polls last through a move.
    pub falls_silent: bool,
    pub longest_between_receives: Duration,
    pub poll_seconds: u32,
    pub steps: Vec<Step>,
    pub faults: Vec<Fault>,
    pub longest_between_faults: Duration,
}

#[derive(Debug)]
pub struct BackendPlan {
    pub name: &'static str,
    pub switches: Switches,
}

#[derive(Clone, Debug)]
pub struct QueuePlan {
    pub role: Role,
    pub name: String,
    /// Where its route leads.
    pub backend: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Main,
    DeadLetters,
    /// The topic's other subscriber.
    Subscriber,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Move { queue: Role, interruption: Option<Interruption> },
    Clear(Removal),
}

/// What the operator does in the middle of a move.
#[derive(Clone, Copy, Debug)]
pub enum Interruption {
    MoveBack,
    Clear(Removal),
}

/// A way to empty the main queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Purge,
    DeleteAndCreate,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Crash,
    Pause,
    CrashAfterAWrite,
    PauseAfterAWrite,
    Outage,
    SlowRequests,
    SlowReplies,
    LostReplies,
    ReplicaClockStep,
    StoreClockStep,
}

const FAULTS: [Fault; 10] = [
    Fault::Crash,
    Fault::Pause,
    Fault::CrashAfterAWrite,
    Fault::PauseAfterAWrite,
    Fault::Outage,
    Fault::SlowRequests,
    Fault::SlowReplies,
    Fault::LostReplies,
    Fault::ReplicaClockStep,
    Fault::StoreClockStep,
];

impl Scenario {
    pub fn draw() -> Self {
        let queue_type = if percent(40) { QueueType::Fifo } else { QueueType::Classic };
        let (has_topic, max_receives) = (percent(20), percent(50).then(|| between(1..=3)));
        let backend = |name| {
            let is_sql = percent(35) || (has_topic && name == TOPIC_BACKEND);
            BackendPlan { name, switches: if is_sql { Switches::all() } else { draw_switches() } }
        };
        let names = [TOPIC_BACKEND, "b1", "b2"].into_iter().take(between(2..=3));
        let backends: Vec<_> = names.map(backend).collect();
        let queues = draw_queues(&backends, queue_type, max_receives.is_some(), has_topic);
        let steps = (0..one_of([1, 1, 2])).map(|_| draw_step(&queues)).collect();
        Self {
            replicas: one_of([2, 2, 2, 3]),
            backends,
            queue_type,
            queues,
            max_receives,
            has_topic,
            visibility_seconds: one_of([2, 5, 15]),
            producers: between(1..=2),
            longest_between_sends: Duration::from_secs(one_of([1, 3, 8])),
            falls_silent: percent(25),
            longest_between_receives: Duration::from_secs(one_of([0, 2, 6])),
            poll_seconds: one_of([1, 5, 20]),
            steps,
            faults: FAULTS.into_iter().filter(|_| percent(50)).collect(),
            longest_between_faults: millis(2_000..=12_000),
        }
    }

    pub fn is_fifo(&self) -> bool {
        self.queue_type == QueueType::Fifo
    }

    pub fn queue(&self, role: Role) -> Option<&QueuePlan> {
        self.queues.iter().find(|queue| queue.role == role)
    }

    pub fn backend(&self, name: &str) -> Option<&BackendPlan> {
        self.backends.iter().find(|backend| backend.name == name)
    }
}

impl BackendPlan {
    /// Each backend is a kind of its own, with one profile. All three have the same name.
    pub fn card(&self, queue_type: QueueType) -> Option<Card> {
        let mut card = self.switches.card(self.name, queue_type)?;
        card.backend = BackendKind::named(self.name);
        card.visibility.max_seconds = MAX_VISIBILITY_SECONDS;
        card.delay.max_seconds = MAX_DELAY_SECONDS;
        Some(card)
    }

    pub fn dead_letters_by_itself(&self) -> bool {
        self.switches.dead_letters == DeadLetterMode::Native
    }
}

pub fn name_for(stem: &str, queue_type: QueueType) -> String {
    if queue_type == QueueType::Fifo { format!("{stem}.fifo") } else { stem.into() }
}

fn draw_queues(
    backends: &[BackendPlan],
    queue_type: QueueType,
    has_dead_letters: bool,
    has_topic: bool,
) -> Vec<QueuePlan> {
    let of_main = among(backends);
    // A backend's own redrive cannot reach another backend.
    let of_dead = of_main.filter(|it| it.dead_letters_by_itself()).or(among(backends));
    let all = [
        (Role::Main, "main", of_main),
        (Role::DeadLetters, "dead", of_dead.filter(|_| has_dead_letters)),
        (Role::Subscriber, "other", among(backends).filter(|_| has_topic)),
    ];
    let plan = |(role, stem, backend): (_, _, Option<&BackendPlan>)| {
        Some(QueuePlan { role, name: name_for(stem, queue_type), backend: backend?.name })
    };
    all.into_iter().filter_map(plan).collect()
}

fn draw_step(queues: &[QueuePlan]) -> Step {
    let removal = one_of([Removal::Purge, Removal::DeleteAndCreate]);
    if percent(15) {
        return Step::Clear(removal);
    }
    let interruption = match between(0..100) {
        0..25 => Some(Interruption::MoveBack),
        25..35 => Some(Interruption::Clear(removal)),
        _ => None,
    };
    Step::Move { queue: among(queues).map_or(Role::Main, |queue| queue.role), interruption }
}

/// Any set that a card may have. Each capability is drawn after those that it needs.
fn draw_switches() -> Switches {
    let counts = match between(0..10) {
        0 => Counts::default(),
        1..4 => Counts {
            visible: true,
            delayed: percent(50),
            visible_includes_hidden: true,
            ..Counts::default()
        },
        _ => Switches::all().counts,
    };
    let mut can = Capabilities {
        inspect: percent(50),
        bulk_calls: percent(30),
        counts_receives: percent(85),
        keeps_ids: percent(80),
        packs_history: percent(50),
        rejects_stale_writes: percent(40),
        free_calls: percent(50),
        // Without it a FIFO move takes five minutes, and its run several times the usual work.
        exports_dedup: percent(70),
        empty_claim_wait_seconds: percent(15).into(),
        empty_claim_repeats: one_of([0, 0, 2]),
        ..Capabilities::default()
    };
    can.undoes_receives = can.counts_receives && percent(40);
    can.uncounted_claims = can.undoes_receives && percent(50);
    can.keys_by_message_id = can.keeps_ids && percent(50);
    can.holds_groups = can.keys_by_message_id && percent(60);
    can.retires_if_empty = can.rejects_stale_writes && counts.in_flight && percent(40);
    can.lists_groups = can.retires_if_empty && percent(50);
    can.topics = can.inspect && can.undoes_receives && can.rejects_stale_writes && percent(50);
    if !can.retires_if_empty {
        can.shared_with_direct_clients = percent(20);
        can.count_lag_seconds = one_of([0, 0, 0, 5, 20]);
        can.empty_before_delete_seconds = one_of([0, 0, 0, 0, 20]);
    }
    let calls = one_of([1, 1, 4]);
    let calls_when_slow = calls.max(one_of([1, 3]));
    can.batching = Batching { calls, calls_when_slow, enough_requests: 10, yields: between(0..3) };
    let dead_letters = match between(0..10) {
        // The gateway cannot dead-letter by a count that it is not told.
        _ if !can.counts_receives => DeadLetterMode::Native,
        0 => DeadLetterMode::Native,
        1..3 => DeadLetterMode::Atomic,
        _ => DeadLetterMode::Forwarded,
    };
    Switches { capabilities: can, counts, stale_detected: percent(50), dead_letters }
}
