//! A message as an operator sees it. This is also a line of an exported file.

use jiff::Timestamp;
use qferry_contract::Seen;
use qferry_contract::lease::MessageState;
use qferry_rules::accounts::FullName;
use qferry_rules::content::AttributeValue;
use qferry_sqs::single::search::Found;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use uuid::Uuid;

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub queue: FullName,
    pub id: Uuid,
    pub body: String,
    pub state: MessageState,
    pub receives: u32,
    pub group: Option<String>,
    pub sent_at: Timestamp,
    pub attributes: BTreeMap<String, AttributeValue>,
    pub sent_ms: i64,
    /// It is text, since a JSON number cannot hold 128 bits.
    pub sequence: Option<String>,
    pub dead_letter_source: Option<String>,
    pub sender: String,
    pub trace_header: Option<String>,
    /// Why the body and the attributes are missing.
    pub unreadable: Option<String>,
}

impl Shown {
    pub(super) fn of(
        queue: &FullName,
        Found { seen: Seen { message, state }, content }: Found,
    ) -> Self {
        let unreadable = content.as_ref().err().map(ToString::to_string);
        let content = content.unwrap_or_default();
        Self {
            queue: queue.clone(),
            id: message.id,
            body: content.body,
            state,
            receives: message.receives,
            group: message.group,
            sent_at: Timestamp::from_microsecond(message.sent_at).unwrap_or_default(),
            attributes: content
                .attributes
                .into_iter()
                .map(|it| (it.name.clone(), it.into()))
                .collect(),
            sent_ms: message.sent_at / 1000,
            sequence: message.sequence.map(|sequence| sequence.to_string()),
            dead_letter_source: message.dead_letter_source,
            sender: content.sender_id,
            trace_header: content.trace_header,
            unreadable,
        }
    }

    /// Its place in its FIFO queue.
    pub fn sequence_number(&self) -> Option<u128> {
        self.sequence.as_ref()?.parse().ok()
    }
}
