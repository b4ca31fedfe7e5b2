//! What the control store keeps. These are stored formats, versioned with the store's schema.

mod applied;
mod moves;
mod placement;
mod queue;
mod redrive;
mod topic;
mod trigger;

pub use applied::Applied;
pub use moves::{Finish, Move, Progress, RemovedCounts, Site, Stuck};
pub use placement::Placement;
pub use queue::{MoveState, Moving, QueueRecord, Stage, State};
pub use redrive::{RedriveTask, TaskStatus};
pub use topic::{Confirmation, Replay, SubscriptionRecord, TopicMove, TopicRecord, TopicStage};
pub use trigger::TriggerRecord;

use qferry_contract::{Error, ErrorKind, Micros, seconds};
use serde::de::DeserializeOwned;

/// How long AWS refuses to reuse a deleted queue's name, or to purge a queue again.
pub const COOLDOWN: Micros = seconds(60);

/// How long a call has to finish what it began before background work takes over.
pub const GRACE: Micros = seconds(5);

pub fn read_record<T: DeserializeOwned>(json: &str) -> qferry_contract::Result<T> {
    serde_json::from_str(json).map_err(|error| {
        tracing::error!(%error, "a record of the control store cannot be read");
        Error::new(ErrorKind::Failed, format!("control store: {error}"))
    })
}
