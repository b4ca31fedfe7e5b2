//! The limits that a card and its plans put on a backend's resources.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Limits of the backend's resources. One that is left out does not exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceilings {
    /// Messages in flight in one queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_in_flight: Option<u64>,
    /// Queues that exist at once, in a project, namespace or account that holds nothing else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_queues: Option<u64>,
    /// Queues that can ever be created, where each uses up an entity of a fixed inventory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_queue_creations: Option<u64>,
    /// Bytes stored in one queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_queue_bytes: Option<u64>,
    /// Bytes stored in one FIFO group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_group_bytes: Option<u64>,
    /// Encoded bytes sent to one FIFO group in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_group_bytes_per_second: Option<u64>,
    /// Messages through one queue in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_messages_per_second: Option<u64>,
}
