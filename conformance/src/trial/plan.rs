//! What a configuration's routes call for, as `qferry trial plan` gives it.

use qferry_profiles::{Card, Tolerance};
use serde::Deserialize;

/// The trial of one backend.
#[derive(Clone, Debug, Deserialize)]
pub struct Planned {
    /// All that it makes starts with this.
    pub name: String,
    pub backend: String,
    /// Without a `[control]` database, the drill has one replica.
    pub shares_control_store: bool,
    /// Why it cannot run.
    pub obstacle: Option<String>,
    pub profiles: Vec<Routed>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Routed {
    pub queue_prefix: String,
    pub card: Card,
    pub tolerate: Vec<Tolerance>,
}

impl Planned {
    pub fn replicas(&self) -> usize {
        if self.shares_control_store { 2 } else { 1 }
    }
}
