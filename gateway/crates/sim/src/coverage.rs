//! How often each fault and each feature occurred. One that never does is not being tested.

use std::collections::BTreeMap;
use std::fmt;

macro_rules! events {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event { $($name),* }

        const ALL: &[Event] = &[$(Event::$name),*];
    };
}

events! {
    Crash,
    Pause,
    ReplicaClockStep,
    BackendClockStep,
    BackendRefusal,
    BackendFull,
    BackendSlowRequest,
    BackendSlowReply,
    BackendLostReply,
    BackendPartialBatch,
    BackendEffectAfterCallerGaveUp,
    TableCommit,
    TableLostRace,
    ControlClockStep,
    ControlRefusal,
    ControlFull,
    ControlSlowRequest,
    ControlSlowReply,
    ControlLostReply,
    ClientGaveUp,
    StandardSend,
    FifoSend,
    StandardPublish,
    FifoPublish,
    Delivery,
    Extension,
    Release,
    DeadLetter,
    DeadLetterAcrossBackends,
    Purge,
    Recreation,
    MoveRefused,
    MoveOfStandardQueue,
    MoveHoldingGroups,
    MoveHoldingQueue,
    MoveByDraining,
    MoveCalledOff,
    MoveReversed,
    MoveEndedByItself,
    MoveEndedByFinish,
PlanOfOneWave,
PlanOfSeveralWaves,
    MessageCopied,
    PurgeDuringMove,
    RecreationDuringMove,
    TriggerCall,
    TriggerDelivery,
    TriggerItemFailure,
    TriggerError,
    TriggerHang,
    TriggerThrottle,
    TriggerOutage,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(BTreeMap<Event, u64>);

impl Coverage {
    pub(crate) fn count(&mut self, event: Event, times: u64) {
        *self.0.entry(event).or_default() += times;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(event, times)| self.count(*event, *times));
    }

    fn times(&self, event: Event) -> u64 {
        self.0.get(&event).copied().unwrap_or(0)
    }

    /// The names of the events that never occurred.
    pub fn missing(&self) -> Vec<String> {
        ALL.iter().filter(|it| self.times(**it) == 0).map(|event| format!("{event:?}")).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ALL.iter().try_for_each(|event| writeln!(f, "{:>10}  {event:?}", self.times(*event)))
    }
}
