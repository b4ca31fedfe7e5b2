//! Where the messages of a queue, a topic or an outbox are.

use qferry_profiles::Tolerance;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// What receipt handles name.
    pub id: Uuid,
    pub backend: String,
    pub profile: String,
    /// What the route tolerated when the placement was made. It is used if no route leads to this
    /// backend any longer.
    pub tolerate: Vec<Tolerance>,
    pub resource: String,
    pub epoch: u32,
}

impl Placement {
    /// The key of the entry that holds its estimated counts.
    pub fn estimate_key(&self) -> String {
        format!("estimate/{}", self.id)
    }

    /// The key of the entry that says how it is being drained, while it is an inlet.
    pub fn inlet_key(&self) -> String {
        format!("job/inlet/{}", self.id)
    }

    /// The key of the entry that holds the progress of a replay into this outbox.
    pub fn replay_key(&self) -> String {
        format!("replay/{}", self.id)
    }
}
