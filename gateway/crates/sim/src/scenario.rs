//! What one seed runs: the backends, the queues, the clients, the operator's steps and the faults.
//!
//! Each seed leaves some features and faults out. That finds more than having all of them in every
//! run, since one often hides another.

use crate::backends::{draw_switches, on_a_table, plain_broker};
use crate::draw::{among, between, millis, one_of, percent};
use qferry_memory::Switches;
use qferry_profiles::card::DeadLetterMode;
use qferry_profiles::{BackendKind, Card, QueueType};
use std::time::Duration;

/// A move from a backend that has no counts waits this long, so it is far below SQS's limit.
pub const MAX_VISIBILITY_SECONDS: u32 = 30;
pub const MAX_DELAY_SECONDS: u32 = 15;

pub const TOPIC_BACKEND: &str = "b0";

#[derive(Debug)]
pub struct Scenario {
    pub theme: Theme,
    pub replicas: usize,
    pub backends: Vec<BackendPlan>,
    pub queue_type: QueueType,
    /// The main queue comes first.
    pub queues: Vec<QueuePlan>,
    /// Of the main queue, if it has a dead-letter queue.
    pub max_receives: Option<u32>,
    /// Producers publish to a topic, instead of sending to the main queue.
    pub has_topic: bool,
    /// It takes the place of the main queue's consumers.
    pub trigger: Option<TriggerPlan>,
    pub visibility_seconds: u32,
    pub producers: u32,
    pub longest_between_sends: Duration,
    /// Producers stop as the operator's first step begins, so that long polls last through a move.
    pub falls_silent: bool,
    pub longest_between_receives: Duration,
    pub poll_seconds: u32,
    /// Of the main queue. Each other queue has one.
    pub consumers: usize,
    /// How often a message is sent with a delay, or a consumer extends, is slow or gives up.
    pub percent_unusual: u32,
    /// How often a consumer that has failed releases, instead of letting the timeout run out.
    pub percent_released: u32,
    pub longest_before_a_step: Duration,
    pub steps: Vec<Step>,
    pub faults: Vec<Fault>,
    pub longest_between_faults: Duration,
}

/// Some races need several unlikely things at once. A theme draws those together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theme {
    Anything,
    /// Long polls and timeouts that begin before a move, and are still running when it ends.
    QuietQueue,
    /// One replica stops in the middle of a call, and the operator's step happens without it.
    StalledReplica,
    /// A move has a backlog to copy while stores fail.
    TroubledBacklog,
}

#[derive(Clone, Copy, Debug)]
pub struct TriggerPlan {
    pub batch_size: u32,
    pub window_seconds: u32,
    pub timeout_seconds: u32,
    pub max_concurrency: u32,
    /// Leases run by the control store's clock, so a jump of that can end one early.
    pub checks_concurrency: bool,
}

#[derive(Debug)]
pub struct BackendPlan {
    pub name: &'static str,
    pub switches: Switches,
    /// It runs the adapter of Firestore and Spanner, on a table in memory.
    pub is_table: bool,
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
    Move {
        queue: Role,
        interruption: Option<Interruption>,
    },
    /// Moves every queue to one backend, in waves.
    Plan,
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
    PauseInARequest,
    PauseAfterAWrite,
    Outage,
    FullStore,
    SlowCalls,
    LostReplies,
    ReplicaClockStep,
    StoreClockStep,
}

const FAULTS: [Fault; 11] = [
    Fault::Crash,
    Fault::Pause,
    Fault::CrashAfterAWrite,
    Fault::PauseInARequest,
    Fault::PauseAfterAWrite,
    Fault::Outage,
    Fault::FullStore,
    Fault::SlowCalls,
    Fault::LostReplies,
    Fault::ReplicaClockStep,
    Fault::StoreClockStep,
];

impl Scenario {
    pub fn draw() -> Self {
        let theme = match between(0..100) {
            0..55 => Theme::Anything,
            55..70 => Theme::QuietQueue,
            70..85 => Theme::StalledReplica,
            _ => Theme::TroubledBacklog,
        };
        let mut scenario = Self::draw_any(theme);
        let move_of = |queue| vec![Step::Move { queue, interruption: None }];
        match theme {
            Theme::Anything if percent(30) => scenario.add_trigger(),
            Theme::Anything => {}
            Theme::QuietQueue => {
                (scenario.falls_silent, scenario.poll_seconds) = (true, 20);
                (scenario.replicas, scenario.max_receives) = (3, Some(1));
                (scenario.consumers, scenario.percent_unusual) = (5, 0);
                scenario.percent_released = 0;
                scenario.longest_before_a_step = Duration::from_secs(3);
                scenario.visibility_seconds = between(14..=19);
                scenario.longest_between_sends = Duration::from_secs(1);
                scenario.longest_between_receives = Duration::ZERO;
                scenario.steps =
                    move_of(one_of([Role::Main, Role::DeadLetters, Role::DeadLetters]));
                scenario.faults.retain(|_| percent(30));
            }
            Theme::StalledReplica => {
                scenario.faults = vec![one_of([
                    Fault::PauseInARequest,
                    Fault::PauseInARequest,
                    Fault::PauseAfterAWrite,
                ])];
                scenario.faults.extend(percent(40).then_some(Fault::SlowCalls));
                scenario.longest_between_faults = Duration::from_secs(30);
                scenario.longest_between_sends = Duration::from_secs(2);
                scenario.longest_between_receives = Duration::ZERO;
                scenario.visibility_seconds = 2;
                if percent(70) {
                    scenario.steps = move_of(Role::Main);
                }
            }
            Theme::TroubledBacklog => {
                scenario.faults =
                    vec![Fault::FullStore, Fault::LostReplies, Fault::CrashAfterAWrite];
                scenario.faults.retain(|_| percent(70));
                scenario.longest_between_faults = Duration::from_secs(3);
                scenario.longest_between_receives = Duration::from_secs(20);
                scenario.steps = move_of(Role::Main);
            }
        }
        scenario
    }

    /// Nothing but the function then removes a message, so each must be handled.
    fn add_trigger(&mut self) {
        (self.max_receives, self.consumers) = (None, 0);
        self.queues.retain(|queue| queue.role != Role::DeadLetters);
        self.steps = vec![Step::Move {
            queue: Role::Main,
            interruption: percent(25).then_some(Interruption::MoveBack),
        }];
        self.trigger = Some(TriggerPlan {
            batch_size: one_of([1, 3, 10]),
            window_seconds: if self.is_fifo() { 0 } else { one_of([0, 2]) },
            // The longer one outlasts any visibility timeout, which must then be extended.
            timeout_seconds: one_of([2, 2, MAX_VISIBILITY_SECONDS + 5]),
            max_concurrency: one_of([1, 2, 4]),
            checks_concurrency: !self.faults.iter().any(|it| matches!(it, Fault::StoreClockStep)),
        });
    }

    fn draw_any(theme: Theme) -> Self {
        let is_plain = theme == Theme::Anything;
        let is_fifo = percent(if is_plain { 45 } else { 30 });
        let queue_type = if is_fifo { QueueType::Fifo } else { QueueType::Classic };
        let has_topic = percent(if is_plain { 30 } else { 5 });
        let has_dead_letters =
            percent(50) || matches!(theme, Theme::QuietQueue | Theme::TroubledBacklog);
        let backend = |name| {
            let holds_topic = has_topic && name == TOPIC_BACKEND;
            if let Some(switches) = (!holds_topic && percent(10)).then(on_a_table).flatten() {
                return BackendPlan { name, switches, is_table: true };
            }
            let switches = if percent(25) || holds_topic {
                Switches::all()
            } else if percent(if is_plain { 10 } else { 70 }) {
                plain_broker()
            } else {
                draw_switches()
            };
            BackendPlan { name, switches, is_table: false }
        };
        let names = [TOPIC_BACKEND, "b1", "b2"].into_iter().take(between(2..=3));
        let backends: Vec<_> = names.map(backend).collect();
        let queues = draw_queues(&backends, queue_type, has_dead_letters, has_topic);
        let steps = (0..one_of([1, 1, 2])).map(|_| draw_step(&queues)).collect();
        let share_of_faults = one_of([20, 50, 80]);
        Self {
            theme,
            replicas: one_of([2, 2, 2, 3]),
            backends,
            queue_type,
            queues,
            max_receives: has_dead_letters.then(|| between(1..=3)),
            has_topic,
            trigger: None,
            visibility_seconds: one_of([2, 5, 15]),
            producers: between(1..=2),
            longest_between_sends: Duration::from_secs(one_of([1, 3, 8])),
            falls_silent: percent(10),
            longest_between_receives: Duration::from_secs(one_of([0, 2, 8])),
            poll_seconds: one_of([1, 5, 20]),
            consumers: 2,
            percent_unusual: one_of([0, 10, 25]),
            percent_released: one_of([0, 60, 100]),
            longest_before_a_step: Duration::from_secs(8),
            steps,
            faults: FAULTS.into_iter().filter(|_| percent(share_of_faults)).collect(),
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
    if interruption.is_none() && percent(25) {
        return Step::Plan;
    }
    Step::Move { queue: among(queues).map_or(Role::Main, |queue| queue.role), interruption }
}
