//! The optional trait of a backend that can help messages move from one queue to another.

use crate::{Accepted, Ingested, Micros, Queue, Result};
use async_trait::async_trait;

/// What a FIFO queue keeps to recognise a repeated send or ingest. See [`crate::dedup`] for the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DedupRecord {
    pub key: String,
    pub accepted: Accepted,
    /// How much longer it is kept. It is a length of time, since the reader has another clock.
    pub left: Micros,
}

/// The gateway calls a method that names a capability only if the queue's card has it.
#[async_trait]
pub trait Handover: Send + Sync {
    /// For `holds_groups`, which also promises that claims honour [`Queue::hold`].
    ///
    /// Ingests copies. On FIFO a repeat is known by its id alone, and a held group's copies sort
    /// after its earlier copies and before everything else.
    async fn take_over(&self, queue: &Queue, copies: &[Ingested]) -> Result<()>;

    /// For `lists_groups`: up to `most` of the groups that have messages.
    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<String>>;

    /// For `exports_dedup`: a page of the last five minutes' records, and the key that the next
    /// page follows, if there is one.
    async fn dedup_records(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<DedupRecord>, Option<String>)>;

    /// For `retires_if_empty`.
    ///
    /// Removes the resource in the same transaction that finds it empty, so that a late send is
    /// either seen or fenced. What was set aside stays. True if the resource is gone.
    async fn retire_if_empty(&self, queue: &Queue) -> Result<bool>;

    /// Says that the source has deleted these ingested messages, named by their
    /// [`ingest_key`](crate::dedup::ingest_key). The queue need not keep their records for long.
    async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()>;
}
