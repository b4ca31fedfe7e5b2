//! The record of a queue.

use super::placement::Placement;
use qferry_contract::{Hold, Micros, random};
use qferry_rules::attributes::{AttributeMap, QueueAttributes};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use uuid::Uuid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueRecord {
    pub name: String,
    pub incarnation: Uuid,
    /// Rises with each write. A write succeeds only over the version that it read.
    pub version: i64,
    pub state: State,
    /// The last takes the sends. There is one, except during a move.
    pub placements: Vec<Placement>,
    #[serde(default, skip_serializing_if = "Moving::never")]
    pub moving: Moving,
    pub attributes: Arc<AttributeMap>,
    pub dead_letter_queue: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub created_at: Micros,
    pub modified_at: Micros,
    pub purged_at: Option<Micros>,
}

impl QueueRecord {
    /// The first record of a new incarnation.
    pub fn creating(
        name: &str,
        placement: Placement,
        attributes: &QueueAttributes,
        tags: &BTreeMap<String, String>,
        now: Micros,
    ) -> Self {
        Self {
            name: name.into(),
            incarnation: random::id(),
            version: 1,
            state: State::Creating,
            placements: vec![placement],
            moving: Moving::default(),
            attributes: Arc::clone(&attributes.values),
            dead_letter_queue: attributes.redrive.as_ref().map(|policy| policy.target.clone()),
            tags: tags.clone(),
            created_at: now,
            modified_at: now,
            purged_at: None,
        }
    }

    /// Differs for each write of each incarnation.
    pub fn version_text(&self) -> String {
        format!("{} {}", self.incarnation, self.version)
    }

    /// Where the ledger has what all replicas have seen of its use.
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
    /// The name is barred until this time.
    Deleted {
        barred_until: Micros,
    },
}

impl State {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Active | Self::Updating)
    }
}

/// What moves to other backends, past and present, mean for calls on a queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moving {
    pub now: Option<MoveState>,
    /// The last few placements that it has left, whose handles clients may still hold.
    pub former: Vec<Uuid>,
    /// Until when a FIFO send may repeat one that another placement took.
    pub remembers_until: Micros,
    /// A move was reversed. Until then, the queue may have messages that its copier claimed.
    #[serde(default)]
    pub own_claims_until: Micros,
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
    /// When it was cut, or until then, when it began.
    pub since: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Before the cut: the source still takes the sends, and the target is being made.
    Preparing,
    Copying,
    /// The source cannot be known to be empty, and whatever appears there is copied.
    Sweeping,
    /// The source may be gone already.
    Retiring,
}
