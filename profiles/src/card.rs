//! The card format. A feature that a card does not turn on is refused.

use crate::capabilities::Capabilities;
pub use crate::ceilings::Ceilings;
use crate::kind::BackendKind;
use crate::plan::Plan;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one mapping of SQS onto a backend can do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Card {
    /// The version of the card format: 1.
    #[schemars(range(min = 1, max = 1))]
    pub format: u32,
    /// The name that routes and reports use.
    pub name: String,
    /// One sentence on what the mapping is for.
    pub summary: String,
    /// The kind of backend that holds the messages.
    pub backend: BackendKind,
    /// The type of queue that the mapping serves.
    pub queue_type: QueueType,
    /// On a built-in card: its place in listings, lowest first, with unranked cards last. The first
    /// card of a kind of backend and a type of queue is their default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// On an operator's card: the built-in profile that it narrows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub narrows: Option<String>,
    /// What an operator should know that no other key can say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// The service encrypts every message that it stores, and that cannot be turned off.
    #[serde(default)]
    pub encrypted_at_rest: bool,
    pub size: Size,
    pub visibility: Visibility,
    #[serde(default)]
    pub delay: Delay,
    pub retention: Retention,
    pub receipts: Receipts,
    #[serde(default)]
    pub ordering: Ordering,
    #[serde(default)]
    pub dedup: Dedup,
    #[serde(default)]
    pub replay: Replay,
    #[serde(default)]
    pub counts: Counts,
    #[serde(default)]
    pub dead_letters: DeadLetters,
    #[serde(default)]
    pub purge: Purge,
    #[serde(default)]
    pub ceilings: Ceilings,
    #[serde(default)]
    pub capabilities: Capabilities,
    /// The ways to pay for the backend, the cheapest to start with first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<Plan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum QueueType {
    /// What AWS calls a standard queue.
    Classic,
    Fifo,
}

/// How large a message may be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Size {
    /// As SQS counts: the body, and each attribute's name, type and value.
    pub max_message_bytes: u64,
    /// The backend's limit on the message as stored: envelope and encoding included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_encoded_bytes: Option<u64>,
    #[serde(default)]
    pub encoding: Encoding,
}

/// How the backend carries the envelope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    #[default]
    Binary,
    Base64,
    /// No envelope: the backend holds a native SQS message.
    Native,
}

/// How long a received message can be hidden.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Visibility {
    pub min_seconds: u32,
    pub max_seconds: u32,
    /// `ReceiveMessage` may override the queue's timeout.
    #[serde(default)]
    pub per_receive: bool,
    /// `ChangeMessageVisibility` may set any timeout in the range.
    #[serde(default)]
    pub changes: bool,
    /// `ChangeMessageVisibility` may set 0, whatever the range.
    #[serde(default)]
    pub release: bool,
}

/// How long a first delivery can be put off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Delay {
    pub max_seconds: u32,
}

/// The range of `MessageRetentionPeriod`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    pub min_seconds: u32,
    pub max_seconds: u32,
}

/// Where and for how long a receipt handle works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipts {
    pub receipt_scope: ReceiptScope,
    /// A handle still works after the gateway restarts.
    #[serde(default)]
    pub survive_restart: bool,
    /// Stale handles do what they do on SQS. On a standard queue, an older handle still deletes
    /// its message or changes its visibility. On FIFO, it is rejected and has no effect.
    #[serde(default)]
    pub stale_detected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReceiptScope {
    AnyReplica,
    /// Only the process that issued a handle can use it; other replicas forward to it.
    Process,
}

/// What message groups do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ordering {
    /// Classic: `MessageGroupId` names a tenant, and tenants take turns.
    pub fair: bool,
    /// FIFO: a receive may hold several messages of a group. Otherwise one is in flight at a time.
    pub group_batches: bool,
    /// FIFO: a receive may hold messages of several groups.
    pub mixed_groups: bool,
    /// FIFO: a send is answered with its `SequenceNumber`.
    pub sequence_on_send: bool,
}

/// Which FIFO deduplication scopes work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dedup {
    pub queue_scope: bool,
    pub group_scope: bool,
    /// A duplicate is answered with the first send's id and sequence number.
    pub repeats_first_ids: bool,
}

/// Whether a FIFO receive can be repeated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// A repeated `ReceiveRequestAttemptId` returns the same unchanged claims.
    pub receive_attempts: bool,
}

/// Which of SQS's three counts the backend knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Counts {
    /// `ApproximateNumberOfMessages`.
    pub visible: bool,
    /// `ApproximateNumberOfMessagesNotVisible`.
    pub in_flight: bool,
    /// `ApproximateNumberOfMessagesDelayed`.
    pub delayed: bool,
    /// `visible` also takes in the hidden messages that have no count of their own.
    pub visible_includes_hidden: bool,
    /// A count goes over the whole backlog, so polling one competes with sends and receives.
    pub scans: bool,
}

/// How a message that was received too often reaches its dead-letter queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLetters {
    pub mode: DeadLetterMode,
    /// The range of `maxReceiveCount`.
    pub min_receives: u32,
    pub max_receives: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DeadLetterMode {
    #[default]
    None,
    /// One transaction when both queues share a backend; forwarded otherwise.
    Atomic,
    /// Copied, then deleted: it may duplicate, and never loses.
    Forwarded,
    /// The broker does it, at an approximate threshold.
    Native,
}

/// Whether `PurgeQueue` works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Purge {
    pub supported: bool,
    /// How long after the answer a purged message may still be seen.
    pub settle_seconds: u32,
}

/// The most that the envelope adds to the SQS size of a message with so many attributes.
pub const fn max_envelope_overhead(attributes: u64) -> u64 {
    200 + 16 * attributes
}

/// The most that a message's id and history add to its envelope on a broker.
pub const HISTORY_BYTES: u64 = 224;

impl Card {
    /// The built-in profile that this is, or narrows.
    pub fn mapping(&self) -> &str {
        self.narrows.as_deref().unwrap_or(&self.name)
    }

    /// The card as it is on a plan, which can only lower its limits.
    pub fn on_plan(&self, plan: &Plan) -> Self {
        let lower = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).min();
        let mut card = self.clone();
        card.size.max_encoded_bytes = lower(card.size.max_encoded_bytes, plan.max_encoded_bytes);
        macro_rules! lowered {
            ($($key:ident),+) => {
                Ceilings { $($key: lower(card.ceilings.$key, plan.ceilings.$key)),+ }
            };
        }
        card.ceilings = lowered!(
            max_in_flight,
            max_queues,
            max_queue_creations,
            max_queue_bytes,
            max_group_bytes,
            max_group_bytes_per_second,
            max_messages_per_second
        );
        card
    }

    /// The room that a send must leave, so that the message can also be stored as a dead letter.
    pub fn history_bytes(&self) -> u64 {
        if self.capabilities.packs_history { HISTORY_BYTES } else { 0 }
    }
}

impl Size {
    /// The stored size of an envelope of `envelope_bytes`.
    pub fn encoded(&self, envelope_bytes: u64) -> u64 {
        match self.encoding {
            Encoding::Binary | Encoding::Native => envelope_bytes,
            Encoding::Base64 => envelope_bytes.div_ceil(3).saturating_mul(4),
        }
    }
}

macro_rules! display_as_written {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
pub(crate) use display_as_written;
display_as_written!(QueueType, Encoding, ReceiptScope, DeadLetterMode);
