//! The plan that an operator reviews.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A plan for `qferry migrate --plan`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanFile {
    /// The version of this format.
    #[schemars(range(min = 1, max = 1))]
    pub format: u32,
    /// The backend that every queue moves to.
    pub to: String,
    /// Each wave begins when all the queues of the one before have been copied.
    #[schemars(length(min = 1))]
    pub waves: Vec<Wave>,
    /// The last table of the file. A file without it has been cut short.
    pub end: Option<End>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wave {
    #[schemars(length(min = 1))]
    pub queues: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Its name if it is at home, or its ARN.
    pub queue: String,
    /// The backend that it was on when the plan was made.
    pub from: String,
    /// The profile to use at the target. Default: the route's, or the backend's first.
    pub profile: Option<String>,
    /// Moves it even if a Lambda function that polls it at AWS then gets nothing.
    #[serde(default)]
    pub leave_triggers: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct End {}
