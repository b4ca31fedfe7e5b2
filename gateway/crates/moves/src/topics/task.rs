//! The stored job of a topic's move. It is deleted when the move is done.

use qferry_contract::Micros;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub const PREFIX: &str = "job/topic/";

#[derive(Serialize, Deserialize)]
pub struct TopicTask {
    pub topic: FullName,
    /// Tells the topic from a later one of the same name.
    pub topic_id: Uuid,
    pub to: String,
    pub cursor: Option<Cursor>,
    /// How many notifications and archived messages have been copied.
    pub copied: u64,
    /// Why the last attempt failed.
    pub paused: Option<String>,
}

/// How far the resource that is being copied has been read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    pub resource: String,
    /// The send time and the id of the last message that was copied.
    pub after: (Micros, Uuid),
    pub copied: u64,
}

/// It ends with a slash, so that no job's key starts with another's.
pub fn key_of(topic_id: Uuid) -> String {
    format!("{PREFIX}{topic_id}/")
}
