//! What a backend is told about a queue.

use crate::Micros;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use uuid::Uuid;

/// The longest delay that SQS allows.
pub const MAX_DELAY_SECONDS: u32 = 900;

/// One placement of a queue, with the settings that its calls depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// The native resource, as [`Backend::allot`](crate::Backend::allot) gave it.
    pub resource: String,
    pub arn: String,
    /// The built-in profile that the queue has, or that its own profile narrows.
    pub mapping: String,
    /// Rises each time that the queue gets a new placement. It is the upper half of a sequence number.
    pub epoch: u32,
    /// Rises with each change of the settings, so that a late change cannot undo a newer one.
    pub revision: i64,
    pub retention_seconds: u32,
    pub delay_seconds: u32,
    pub visibility_seconds: u32,
    /// Every attribute by its SQS name, for a backend that is itself SQS and must apply some.
    pub attributes: Arc<BTreeMap<String, String>>,
    /// The profile lets a receipt be used again after a visibility change.
    pub visibility_changes: bool,
    /// Given to `provision` alone, and only where the broker does the dead-lettering.
    pub native_redrive: Option<NativeRedrive>,
    /// `None` on a standard queue.
    pub fifo: Option<Fifo>,
    /// Set while a FIFO queue moves here.
    pub hold: Option<Arc<Hold>>,
}

/// The FIFO groups of which an earlier placement may still have messages. Their copies are
/// delivered, and what was sent to them since the cut is not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    Everything,
    Groups(BTreeSet<String>),
}

impl Hold {
    pub fn covers(&self, group: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Groups(groups) => groups.contains(group),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NativeRedrive {
    /// The dead-letter queue's resource, on the same backend.
    pub target: String,
    pub max_receives: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fifo {
    pub dedup_scope: DedupScope,
    /// A receive may hold several messages of a group.
    pub group_batches: bool,
    /// A receive may hold messages of several groups.
    pub mixed_groups: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DedupScope {
    Queue,
    Group,
}

/// A count that the backend does not know is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub visible: Option<u64>,
    pub in_flight: Option<u64>,
    pub delayed: Option<u64>,
}

/// A FIFO group whose first message has been received, and has come back undeleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockedGroup {
    pub group: String,
    pub head: Uuid,
    pub receives: u32,
    /// The messages behind the head, counted up to [`Self::MOST_WAITING`].
    pub waiting: u64,
    /// When the head is visible again. That may have passed.
    pub until: Micros,
}

impl BlockedGroup {
    pub const MOST_WAITING: usize = 100;

    /// How many groups a backend examines to find the blocked ones.
    pub const CANDIDATES: usize = 1000;
}
