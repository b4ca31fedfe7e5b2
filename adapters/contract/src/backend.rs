//! The trait that every adapter implements, and how the optional traits are reached from it.

use crate::{
    Accepted, BlockedGroup, Claim, Claimed, Counts, Error, ErrorKind, Handover, Ingested, Inspect,
    Inventory, Look, Looked, Message, Micros, Outgoing, Published, Queue, Result, Seized,
    Settlement, Topics, Verdict, VisibilityChange,
};
use async_trait::async_trait;
use uuid::Uuid;

/// A place that holds queues.
///
/// - **Durability.** A call returns `Ok` only once its effect would survive a power cut.
/// - **Batches.** Results come in the order of the entries, one each. An `Err` stands for every
///   entry, so the gateway admits each entry before it joins a batch. Where entries can fail one by
///   one, each gets its own error or [`Verdict::Unsettled`], and only those are tried again.
/// - **Concurrency.** Any calls may run at once, on one queue too. None waits for messages, except
///   a claim within its `max_wait`.
/// - **Cancellation.** A dropped call takes full effect or none on each entry, and leaves no lock
///   behind that outlasts a visibility timeout.
/// - **Retries.** An adapter never retries. It classifies, and the gateway decides.
/// - **Fencing.** A call on a retired resource or another epoch fails as `Fenced`, with no effect.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Chooses the native resource for a new placement of the queue `name`. It creates nothing,
    /// and never gives one resource to two placements.
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String>;

    /// Creates the resource if it is missing, and applies settings of a newer revision.
    /// Safe to repeat.
    async fn provision(&self, queue: &Queue) -> Result<()>;

    /// Removes the resource with its messages. Safe to repeat.
    async fn retire(&self, queue: &Queue) -> Result<()>;

    /// Stores messages; on FIFO, in the order given. A repeat duplicates them on a standard queue.
    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>>;

    /// Stores messages with their history. A repeat cannot duplicate a FIFO message.
    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()>;

    /// Hides ready messages and assigns them to the receives, with no prefetching.
    /// A FIFO group goes to one receive at most.
    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed>;

    /// Removes messages. A receipt acts within its [`Reach`](crate::Reach); a repeat finds `Gone`.
    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>>;

    /// A receipt acts within its [`Reach`](crate::Reach).
    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>>;

    /// Removes every message, in flight or not, and the deduplication records.
    async fn purge(&self, queue: &Queue) -> Result<()>;

    /// Does not read the backlog.
    async fn counts(&self, queue: &Queue) -> Result<Counts>;

    /// Does a bounded piece of housekeeping. Every replica calls it, and the adapter sees to it
    /// that the work is done once.
    async fn maintain(&self) -> Result<Maintained>;

    /// Checks that the backend answers.
    async fn ping(&self) -> Result<()>;

    /// For a backend whose cards have `capabilities.topics`.
    fn topics(&self) -> Option<&dyn Topics> {
        None
    }

    /// For a backend whose cards have `capabilities.inspect`.
    fn inspect(&self) -> Option<&dyn Inspect> {
        None
    }

    /// For a backend whose cards have any of the capabilities that [`Handover`] names.
    fn handover(&self) -> Option<&dyn Handover> {
        None
    }

    /// For a backend whose cards have `capabilities.inventory`.
    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }
}

/// What one call of [`Backend::maintain`] did.
#[derive(Debug, Default)]
pub struct Maintained {
    /// More work is waiting, so the next call should come soon.
    pub more: bool,
    /// How many messages have expired in each resource since the last call that succeeded.
    pub expired: Vec<(String, u64)>,
}

/// Calls of the optional traits, for callers that can do without them. Unless it says otherwise,
/// each is `Refused` by a backend that lacks its trait.
impl dyn Backend + '_ {
    pub async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>> {
        self.topics().ok_or_else(cannot("hold topics"))?.publish(topic, messages).await
    }

    pub async fn browse(
        &self,
        queue: &Queue,
        after: (Micros, Uuid),
        most: usize,
    ) -> Result<Vec<Message>> {
        self.without_claims()?.browse(queue, after, most).await
    }

    pub async fn look(&self, queue: &Queue, look: &Look) -> Result<Looked> {
        self.without_claims()?.look(queue, look).await
    }

    pub async fn seize(
        &self,
        queue: &Queue,
        message: &Message,
        seconds: u32,
    ) -> Result<Option<Seized>> {
        self.without_claims()?.seize(queue, message, seconds).await
    }

    fn without_claims(&self) -> Result<&dyn Inspect> {
        self.inspect().ok_or_else(cannot("show a message without claiming it"))
    }

    pub async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>> {
        self.inspect().ok_or_else(cannot("say how old its messages are"))?.oldest(queue).await
    }

    pub async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>> {
        self.inspect().ok_or_else(cannot("list its groups"))?.blocked_groups(queue, most).await
    }

    /// Does nothing on a backend that lacks [`Handover`], whose records expire by themselves.
    pub async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()> {
        match self.handover() {
            Some(handover) => handover.confirm_ingest(queue, keys).await,
            None => Ok(()),
        }
    }
}

fn cannot(what: &'static str) -> impl Fn() -> Error {
    move || Error::new(ErrorKind::Refused, format!("it cannot {what}"))
}
