//! The progress of a move, and which replica is running it.
//!
//! This is kept apart from the queue's record because it changes every second, and each change to a
//! queue's record makes every replica read that record again.

use super::placement::Placement;
use qferry_contract::Micros;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub id: Uuid,
    pub version: Uuid,
    pub queue: FullName,
    pub from: Site,
    pub to: Site,
    /// The queues that were asked to move together, this one included.
    pub family: Vec<FullName>,
    pub started_at: Micros,
    pub ended: bool,
    /// The run that holds the move's lease. A run clears this when it ends with all its claims
    /// accounted for, so a name left here tells the next run that this one was interrupted.
    pub runner: Option<Uuid>,
    pub leased_until: Micros,
    /// The operator's latest request for the sweep to end. It counts only while its entry lasts.
    pub finish: Option<Finish>,
    /// The source was an inlet, which this move is closing.
    #[serde(default)]
    pub closes_inlet: bool,
    /// When any replica last handled a message at the source.
    pub touched_at: Micros,
    #[serde(rename = "departed")]
    pub removed: RemovedCounts,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub id: Uuid,
    /// The source is to become an inlet, and not to be retired.
    pub keeps_inlet: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub backend: String,
    pub profile: String,
}

impl From<&Placement> for Site {
    fn from(placement: &Placement) -> Self {
        Self { backend: placement.backend.clone(), profile: placement.profile.clone() }
    }
}

/// The messages that have left the source without being copied. Every replica adds to these counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RemovedCounts {
    /// Deleted by a consumer, or dead-lettered.
    pub settled_at_source: u64,
    pub expired: u64,
    pub set_aside: u64,
}

impl std::ops::AddAssign for RemovedCounts {
    fn add_assign(&mut self, more: Self) {
        self.settled_at_source += more.settled_at_source;
        self.expired += more.expired;
        self.set_aside += more.set_aside;
    }
}

/// The part of a move's record that only its runner writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub copied: u64,
    /// How many of the copied messages had been sent straight to the source after the cut.
    pub late: u64,
    pub last_late_at: Option<Micros>,
    pub stuck: Vec<Stuck>,
    /// How many messages the source has, if it can count them.
    pub remaining: Option<u64>,
    /// What the move is waiting for, when all is well.
    pub waiting: Option<String>,
    /// The last failure. The move is tried again without the operator's help.
    pub paused: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    pub id: Uuid,
    pub group: Option<String>,
    pub why: String,
    pub seen_at: Micros,
}
