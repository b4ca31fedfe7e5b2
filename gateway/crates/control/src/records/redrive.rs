//! The record of a redrive, which SQS calls a message move task.

use qferry_contract::Micros;
use qferry_rules::accounts::FullName;
use qferry_rules::caller::Caller;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RedriveTask {
    pub id: Uuid,
    pub version: i64,
    pub source: FullName,
    pub source_incarnation: Uuid,
    /// `None` sends each message back to where it came from.
    pub destination_arn: Option<String>,
    pub max_per_second: Option<u32>,
    pub caller: Caller,
    pub started_at: Micros,
    pub to_move: Option<u64>,
    pub moved: u64,
    /// How many messages an operator's task has passed over, because they have no queue to go back to.
    #[serde(default)]
    pub left_behind: u64,
    pub status: TaskStatus,
    pub failure: Option<String>,
    /// The run that holds the task, and until when.
    pub runner: Option<Uuid>,
    pub leased_until: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TaskStatus {
    Running,
    Cancelling,
    Completed,
    Cancelled,
    Failed,
}

impl TaskStatus {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Cancelling)
    }
}

impl RedriveTask {
    /// How many of a queue's tasks are kept, and can be listed.
    pub const KEPT: u32 = 10;

    pub(crate) fn attend_at(&self) -> Micros {
        if self.status.is_active() { self.leased_until } else { 0 }
    }
}
