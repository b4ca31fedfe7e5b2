//! The statements that a SQL backend supplies.

use crate::{Group, Marker, MessageKey, Row, Scope};
use bytes::Bytes;
use qferry_contract::{Micros, Queue, Result, Sequence};

/// One open transaction. A lock lasts until it ends; a store with one writer needs none.
///
/// A message that has a group is read and written only under that group's lock.
/// Only `lock_expired` returns expired messages.
#[expect(async_fn_in_trait, reason = "one store's futures are Send and the other's are not")]
pub trait Tables {
    /// Finds the queue, and holds off its purge or retirement. `None` if it is fenced.
    async fn enter(&mut self, queue: &Queue) -> Result<Option<Scope>>;

    /// Locks groups in the order given, waiting for each. A missing one is ready [`Group::NEVER`].
    async fn lock_groups(&mut self, scope: Scope, names: &[&str]) -> Result<Vec<Group>>;

    /// Locks the ready groups whose turn is next, skipping `held` ones and those that other
    /// transactions have locked.
    async fn lock_ready_groups(
        &mut self,
        scope: Scope,
        held: &[Group],
        limit: usize,
    ) -> Result<Vec<Group>>;

    async fn save_groups(&mut self, scope: Scope, kept: &[Group], emptied: &[&str]) -> Result<()>;

    /// The first messages of each group, by sequence and then by when they are visible.
    /// A store may give up among many expired ones. It then ends the list with one, as if hidden.
    async fn heads(&mut self, scope: Scope, groups: &[Group], each: usize)
    -> Result<Vec<Vec<Row>>>;

    /// Groups that are ready only after `time`, the latest first, without locks.
    async fn groups_ready_after(
        &mut self,
        scope: Scope,
        time: Micros,
        limit: usize,
    ) -> Result<Vec<Group>>;

    /// Each group's highest sequence number below `bound`, or 0.
    async fn last_before(
        &mut self,
        scope: Scope,
        groups: &[Group],
        bound: Sequence,
    ) -> Result<Vec<Sequence>>;

    /// Locks the longest visible messages that have no group, passing over those that others hold.
    async fn lock_ungrouped(&mut self, scope: Scope, limit: usize) -> Result<Vec<Row>>;

    /// Locks those of the messages that exist, waiting for each.
    async fn lock_messages(&mut self, scope: Scope, keys: &[MessageKey]) -> Result<Vec<Row>>;

    /// The next messages by key, without locks.
    async fn following(
        &mut self,
        scope: Scope,
        after: MessageKey,
        limit: usize,
    ) -> Result<Vec<Row>>;

    /// The groups of the oldest expired messages, without locks.
    async fn expired_groups(&mut self, scope: Scope, limit: usize) -> Result<Vec<String>>;

    /// Locks the oldest expired messages that have no group or one of `held`.
    async fn lock_expired(
        &mut self,
        scope: Scope,
        held: &[Group],
        limit: usize,
    ) -> Result<Vec<Row>>;

    /// The earliest time at which a message or a group is ready.
    async fn next_due(&mut self, scope: Scope) -> Result<Option<Micros>>;

    /// Numbers that rise, and exceed all that earlier transactions took.
    async fn next_counters(&mut self, count: usize) -> Result<Vec<u64>>;

    /// Passes over a message whose key exists.
    async fn insert(&mut self, scope: Scope, messages: &[(Row, Bytes)]) -> Result<()>;

    async fn save_leases(&mut self, scope: Scope, rows: &[&Row]) -> Result<()>;

    /// One for each row, in their order. It is empty if a row that was read without a lock has gone.
    async fn envelopes(&mut self, scope: Scope, rows: &[&Row]) -> Result<Vec<Bytes>>;

    /// Copies messages to the table that the operator inspects.
    async fn copy_aside(&mut self, scope: Scope, queue: &Queue, rows: &[&Row]) -> Result<()>;

    async fn delete(&mut self, scope: Scope, rows: &[&Row]) -> Result<()>;

    /// Those of the markers that exist and have not expired.
    async fn markers(&mut self, scope: Scope, keys: &[&str]) -> Result<Vec<Marker>>;

    /// The next markers by key, expired or not.
    async fn markers_after(&mut self, scope: Scope, key: &str, limit: usize)
    -> Result<Vec<Marker>>;

    /// Fails as a `Conflict` if another transaction has added a live marker with one of the keys.
    async fn add_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()>;

    async fn replace_markers(&mut self, scope: Scope, markers: &[Marker]) -> Result<()>;
}
