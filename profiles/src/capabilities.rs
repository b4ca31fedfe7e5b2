//! The part of a card that tells the gateway how it may use the backend.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the adapter and its backend can do for the gateway. A card that narrows inherits these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Capabilities {
    /// It can hold SNS topics, and store a message for all of a topic's subscriptions at once.
    pub topics: bool,
    /// It can show messages, the age of the oldest and the blocked FIFO groups without a claim.
    pub inspect: bool,
    /// It can list the queues and topics that others made, so that `import` can adopt them.
    pub inventory: bool,
    /// As the target of a move, it can hold back a FIFO group's new messages and put copies first.
    pub holds_groups: bool,
    /// As the source of a move, it can list the FIFO groups that still have messages.
    pub lists_groups: bool,
    /// As the source of a move, it can hand over its deduplication records. Otherwise the gateway
    /// records the sends for five minutes before it cuts over.
    pub exports_dedup: bool,
    /// Its counts are exact, and it can remove a queue in the transaction that finds it empty. A
    /// move from it then ends by itself.
    pub retires_if_empty: bool,
    /// The gateway can claim a message for a move or a redrive without raising its receive count.
    pub uncounted_claims: bool,
    /// It can take back a receive that reached no client, which lowers the receive count again.
    pub undoes_receives: bool,
    /// One call can claim or store a thousand messages, of any number of groups.
    pub bulk_calls: bool,
    /// It counts a message's receives even in a queue that has no redrive policy.
    pub counts_receives: bool,
    /// A message that is copied into it keeps its id and the time of its send.
    pub keeps_ids: bool,
    /// It stores a message under its id, so two copies of one message in a queue become one.
    pub keys_by_message_id: bool,
    /// It stores a message's id and history beside the envelope, within `size.max_encoded_bytes`.
    pub packs_history: bool,
    /// It refuses a write to a queue that was deleted, so `DeleteQueue` need not wait for the other
    /// replicas to learn of it.
    pub rejects_stale_writes: bool,
    /// Its calls are not billed, so the gateway claims and samples depths without holding back.
    pub free_calls: bool,
    /// Each queue is a native queue of the same name, which clients can use without the gateway.
    pub shared_with_direct_clients: bool,
    /// It is SQS itself, whose limits, prices and redrive the other profiles are compared with.
    pub sqs_reference: bool,
    /// How many seconds its counts can be out of date.
    #[schemars(range(max = 86_400))]
    pub count_lag_seconds: u32,
    /// How many seconds a move must see a queue empty before it deletes that queue.
    #[schemars(range(max = 86_400))]
    pub empty_before_delete_seconds: u32,
    /// How many seconds a claim must wait before its empty answer can be believed.
    #[schemars(range(max = 5))]
    pub empty_claim_wait_seconds: u32,
    /// How many seconds one claim on an idle queue may wait at the backend, where each call is billed.
    #[schemars(range(max = 20))]
    pub long_poll_seconds: u32,
    /// How many times a claim must be repeated before its empty answer can be believed.
    #[schemars(range(max = 10))]
    pub empty_claim_repeats: u32,
    pub batching: Batching,
}

/// How the gateway gathers the requests on one queue into calls. The defaults make the fewest calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Batching {
    /// How many calls of one operation a queue may have in progress.
    #[schemars(range(min = 1))]
    pub calls: u32,
    /// The same while those calls are slow, so that one locked FIFO group does not hold up others.
    #[schemars(range(min = 1))]
    pub calls_when_slow: u32,
    /// A call starts at once when this many requests are waiting.
    #[schemars(range(min = 1))]
    pub enough_requests: u32,
    /// How many times a busy queue yields to the scheduler, so that more requests can join a call.
    pub yields: u32,
}

impl Default for Batching {
    fn default() -> Self {
        Self { calls: 1, calls_when_slow: 1, enough_requests: 64, yields: 16 }
    }
}

impl Capabilities {
    /// Whether it claims something that only an adapter with the `Handover` trait can do.
    pub fn needs_handover(&self) -> bool {
        self.holds_groups || self.lists_groups || self.exports_dedup || self.retires_if_empty
    }
}
