//! The record of a queue.

use super::applied::Applied;
use super::placement::Placement;
use qferry_contract::{Hold, Micros, random};
use qferry_rules::accounts::FullName;
use qferry_rules::attributes::{AttributeMap, QueueAttributes};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use uuid::Uuid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueRecord {
    pub name: FullName,
    pub incarnation: Uuid,
    /// Rises with each write. A write succeeds only over the version that it read.
    pub version: i64,
    pub state: State,
    /// The last one takes the sends. There is only one, except during a move.
    pub placements: Vec<Placement>,
    #[serde(default, skip_serializing_if = "Moving::never")]
    pub moving: Moving,
    pub attributes: Arc<AttributeMap>,
    pub dead_letter_queue: Option<FullName>,
    pub tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Applied>,
    pub created_at: Micros,
    pub modified_at: Micros,
    pub purged_at: Option<Micros>,
}

impl QueueRecord {
    /// The first record of a new incarnation.
    pub fn creating(
        name: &FullName,
        placement: Placement,
        attributes: &QueueAttributes,
        tags: &BTreeMap<String, String>,
        now: Micros,
    ) -> Self {
        Self {
            name: name.clone(),
            incarnation: random::id(),
            version: 1,
            state: State::Creating,
            placements: vec![placement],
            moving: Moving::default(),
            attributes: Arc::clone(&attributes.values),
            dead_letter_queue: attributes
                .redrive
                .as_ref()
                .and_then(|policy| name.sibling(&policy.target)),
            tags: tags.clone(),
            declared: None,
            created_at: now,
            modified_at: now,
            purged_at: None,
        }
    }

    /// Every placement that has a resource for this queue.
    pub fn all_placements(&self) -> impl Iterator<Item = &Placement> {
        self.placements.iter().chain(self.moving.inlet.as_deref())
    }

    /// Differs for each write of each incarnation.
    pub fn version_text(&self) -> String {
        format!("{} {}", self.incarnation, self.version)
    }

    /// The key of the entry that holds what all replicas have seen of the queue's use.
    pub fn usage_key(&self) -> String {
        format!("usage/{}", self.incarnation)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// The intent is recorded, and the native resource may not exist yet.
    Creating,
    Active,
    /// Active, with settings that the backend may not have yet.
    Updating,
    /// The name cannot be used again until this time.
    Deleted {
        barred_until: Micros,
    },
}

impl State {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Active | Self::Updating)
    }
}

/// What calls on a queue need to know about its present and past moves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moving {
    /// Boxed, like `inlet`, since few of the cached queues have one.
    pub now: Option<Box<MoveState>>,
    /// The last few placements that the queue has left. Clients may still hold receipt handles from
    /// them.
    pub former: Vec<Uuid>,
    /// Until this time, a FIFO send may be a repeat of one that another placement stored.
    pub remembers_until: Micros,
    /// After a reversed move: until this time, the receive counts of the queue's messages may
    /// include the copier's claims.
    #[serde(default)]
    pub own_claims_until: Micros,
    /// A placement that the queue has left, and that AWS services still send to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inlet: Option<Box<Placement>>,
}

impl Moving {
    fn never(&self) -> bool {
        *self == Self::default()
    }

    pub fn stage(&self) -> Option<Stage> {
        self.now.as_ref().map(|state| state.stage)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveState {
    pub id: Uuid,
    pub stage: Stage,
    /// It undoes a move that had not ended, so its target is that move's source.
    pub reverses: bool,
    pub hold: Option<Hold>,
    /// The time of the cut. Before the cut, the time when the move began.
    pub since: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Before the cut: the source still takes the sends, and the target is being made.
    Preparing,
    Copying,
    /// The source cannot be proved empty, so whatever appears there is copied until the operator
    /// finishes the move.
    Sweeping,
    /// The source may be gone already.
    Retiring,
}
