//! The workload file: what its owner knows about one queue. No key has a default.

use crate::admission::Tolerance;
use crate::card::QueueType;
use crate::input::{Document, Fault, Key, read_text, schema};
use crate::library::LoadError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::path::Path;

/// What one queue asks of its backend. A key that is left out is unknown.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// The type of queue. AWS calls a classic one standard.
    #[serde(rename = "type")]
    pub queue_type: QueueType,
    /// The largest message as SQS counts it: the body, and each attribute's name, type and value.
    #[schemars(range(min = 1))]
    pub max_message_bytes: Option<u64>,
    /// The mean message, counted likewise.
    #[schemars(range(min = 1))]
    pub mean_message_bytes: Option<u64>,
    /// The most attributes on one message.
    #[schemars(range(max = 10))]
    pub max_attributes: Option<u64>,
    /// The shortest visibility timeout of the queue or of a receive.
    pub min_visibility_seconds: Option<u32>,
    /// The longest visibility timeout of the queue, of a receive or of a change.
    pub max_visibility_seconds: Option<u32>,
    /// The longest delay of the queue or of a message.
    pub max_delay_seconds: Option<u32>,
    /// The queue's `MessageRetentionPeriod`.
    pub retention_seconds: Option<u32>,
    /// The `maxReceiveCount` of the queue's redrive policy. It implies the need `dead-letter`.
    #[schemars(range(min = 1))]
    pub max_receive_count: Option<u32>,
    /// FIFO: the queue's `DeduplicationScope`.
    pub dedup_scope: Option<DedupScope>,
    /// Seconds from a receive to its delete, with any wait inside the consumer.
    #[schemars(range(min = 0))]
    pub settle_seconds: Option<f64>,
    /// Messages sent in a month.
    pub messages_per_month: Option<u64>,
    /// Messages sent in a second, at the busiest time.
    #[schemars(range(min = 0))]
    pub peak_messages_per_second: Option<f64>,
    /// FIFO: messages sent to the busiest group in a second.
    #[schemars(range(min = 0))]
    pub busiest_group_messages_per_second: Option<f64>,
    /// The mean number of messages in one send, receive or delete call.
    #[schemars(range(min = 1, max = 10))]
    pub messages_per_request: Option<f64>,
    /// The backlog that has to survive an outage of the consumers.
    pub max_backlog_messages: Option<u64>,
    /// FIFO: the busiest group's part of that backlog.
    pub max_group_backlog_messages: Option<u64>,
    /// The backlog on an ordinary day.
    pub mean_backlog_messages: Option<u64>,
    /// Queues created on the backend over the planning horizon, failed and repeated tries included.
    pub queue_creations: Option<u64>,
    /// The most of those queues that exist at once.
    pub max_live_queues: Option<u64>,
    /// Requests for the queue's counts in a minute, from all clients together.
    #[schemars(range(min = 0))]
    pub count_polls_per_minute: Option<f64>,
    /// What a PostgreSQL server for this workload would cost you in a month.
    #[schemars(range(min = 0))]
    pub database_usd_per_month: Option<f64>,
    /// Every optional feature that is used. An empty list says that none is.
    pub needs: Option<Vec<Need>>,
    /// Each adds what that client is known to need.
    pub clients: Option<Vec<Client>>,
    /// Differences from SQS that the queue's route would accept.
    #[serde(default)]
    pub tolerate: Vec<Tolerance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DedupScope {
    Queue,
    MessageGroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    /// All three counts: visible, in flight and delayed.
    Counts,
    /// `ChangeMessageVisibility` to more than 0, as a heartbeat does.
    VisibilityChanges,
    /// A receipt handle still works after the gateway restarts.
    DurableReceipts,
    /// A redrive policy.
    DeadLetter,
    /// A dead-letter move that cannot duplicate a message.
    AtomicDeadLetter,
    /// `PurgeQueue`.
    Purge,
    /// Classic: tenants take turns, by `MessageGroupId`.
    FairQueues,
    /// FIFO: a repeated `ReceiveRequestAttemptId` returns the same messages.
    AttemptReplay,
    /// FIFO: several messages of one group in one receive.
    GroupBatches,
    /// FIFO: messages of several groups in one receive.
    MixedGroups,
    /// FIFO: a send is answered with its `SequenceNumber`, and a duplicate with the first one's ids.
    SendIds,
}

impl Need {
    pub const ALL: [Self; 11] = [
        Self::Counts,
        Self::VisibilityChanges,
        Self::DurableReceipts,
        Self::DeadLetter,
        Self::AtomicDeadLetter,
        Self::Purge,
        Self::FairQueues,
        Self::AttemptReplay,
        Self::GroupBatches,
        Self::MixedGroups,
        Self::SendIds,
    ];

    pub fn applies_to(self, queue_type: QueueType) -> bool {
        match self {
            Self::FairQueues => queue_type == QueueType::Classic,
            Self::AttemptReplay | Self::GroupBatches | Self::MixedGroups | Self::SendIds => {
                queue_type == QueueType::Fifo
            }
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    /// Asks for the visible count, and creates queues with a visibility of 1,800 s by default.
    Celery,
    /// Asks for the visible and the in-flight count.
    Keda,
    /// Sends a fresh `ReceiveRequestAttemptId` with every FIFO poll.
    SpringCloudAws,
}

const FIFO_KEYS: [&str; 3] =
    ["dedup_scope", "busiest_group_messages_per_second", "max_group_backlog_messages"];

/// In each pair, the first cannot be more than the second.
const PARTS_AND_WHOLES: [(&str, &str); 6] = [
    ("mean_message_bytes", "max_message_bytes"),
    ("min_visibility_seconds", "max_visibility_seconds"),
    ("busiest_group_messages_per_second", "peak_messages_per_second"),
    ("max_group_backlog_messages", "max_backlog_messages"),
    ("mean_backlog_messages", "max_backlog_messages"),
    ("max_live_queues", "queue_creations"),
];

impl Workload {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let document = Document::parse(path, &read_text(path)?)?;
        document.read(Self::contradictions).map_err(LoadError::Invalid)
    }

    /// The keys that apply to this type of queue and were left out.
    pub fn not_given(&self) -> Vec<String> {
        let (given, schema) = (json!(self), schema::of::<Self>());
        let keys = schema::properties(&schema).map(|(key, _)| key);
        let applies = |key: &str| self.queue_type == QueueType::Fifo || !FIFO_KEYS.contains(&key);
        keys.filter(|key| given[key].is_null() && applies(key)).map(str::to_owned).collect()
    }

    /// What was given and has no meaning for this type of queue.
    pub fn ignored(&self) -> Vec<String> {
        let given = json!(self);
        let classic = self.queue_type == QueueType::Classic;
        let keys = FIFO_KEYS.into_iter().filter(|key| classic && !given[key].is_null());
        let needs = self.needs.iter().flatten().filter(|need| !need.applies_to(self.queue_type));
        keys.map(str::to_owned).chain(needs.map(Need::to_string)).collect()
    }

    fn contradictions(&self) -> Vec<Fault> {
        let given = json!(self);
        let excess = |(part, whole): (&str, &str)| {
            let (found, limit) = (given[part].as_f64()?, given[whole].as_f64()?);
            let message = format!("must be at most {whole}, {limit}; found {found}");
            (found > limit).then(|| Fault::error(Key::of(part), message))
        };
        PARTS_AND_WHOLES.into_iter().filter_map(excess).collect()
    }
}
