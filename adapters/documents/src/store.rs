//! What the rules need from a store.

use async_trait::async_trait;
use qferry_contract::Result;
use serde_json::Value;

/// Collections of JSON documents, with transactions inside one partition.
///
/// Reads see every write that was acknowledged before they began. A call on a collection that
/// does not exist fails as `Fenced`, unless the store is [`Spanning`]. A store classifies its errors, and never retries.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    fn limits(&self) -> Limits;

    /// Creates a collection that can serve [`Field::INDEXED`] and [`ORDERS`]. Safe to repeat.
    async fn create(&self, collection: &str) -> Result<()>;

    /// Safe to repeat.
    async fn remove(&self, collection: &str) -> Result<()>;

    /// Those of the documents that exist, in any order.
    async fn read(&self, collection: &str, partition: &str, ids: &[&str]) -> Result<Vec<Document>>;

    /// Fewer documents than the limit means that there are no more.
    async fn find(&self, collection: &str, search: &Search) -> Result<Vec<Document>>;

    /// Counts within the search's partition, whatever its limit.
    async fn count(&self, collection: &str, search: &Search) -> Result<u64>;

    /// Applies all the writes or none. They share a partition, and keep within the limits.
    async fn commit(&self, collection: &str, writes: &[Write]) -> Result<Commit>;

    fn spanning(&self) -> Option<&dyn Spanning> {
        None
    }
}

/// A store whose commits and counts may span partitions, and which can sort by any bounded field.
///
/// Its collections need no creating, so a write to one that was removed succeeds. The rules notice
/// that themselves, and delete a removed collection's documents in the sweep.
#[async_trait]
pub trait Spanning: Send + Sync {
    /// Those of the documents that exist, in any order.
    async fn read_across(&self, collection: &str, keys: &[Key]) -> Result<Vec<Document>>;

    /// One commit for several collections. It is lost unless a further document, which is named by
    /// its collection and key, still has the given version.
    async fn commit_across(
        &self,
        parts: &[(&str, &[Write])],
        unchanged: (&str, &Key, &str),
    ) -> Result<Commit>;
}

/// The most that one commit holds.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub writes: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    Applied,
    /// A condition did not hold, and nothing was written.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub partition: String,
    pub id: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, id: impl Into<String>) -> Self {
        Self { partition: partition.into(), id: id.into() }
    }
}

#[derive(Clone, Debug)]
pub struct Document<T = Value> {
    pub key: Key,
    /// Changes with each write. `None` until the document is stored.
    pub version: Option<String>,
    pub data: T,
}

#[derive(Clone, Debug)]
pub enum Write {
    /// Replaces the version that was read. Without a version, the document must be new.
    Put(Document),
    Overwrite(Document),
    /// The document must exist, and have the version if one is given.
    Delete(Key, Option<String>),
}

impl Write {
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(document) | Self::Overwrite(document) => &document.key,
            Self::Delete(key, _) => key,
        }
    }
}

/// The fields that searches use. A document that lacks one fails every test of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Id,
    List,
    Generation,
    Lane,
    Sequence,
    Due,
    Sent,
    Claimed,
    Expires,
    /// Only a [`Spanning`] store is searched by it.
    HeldUntil,
}

/// Each search that is ordered fixes the first field of a pair, and sorts by the second.
pub const ORDERS: [[Field; 2]; 2] = [[Field::List, Field::Due], [Field::Lane, Field::Sequence]];

impl Field {
    pub const INDEXED: [Self; 8] = [
        Self::List,
        Self::Generation,
        Self::Lane,
        Self::Sequence,
        Self::Due,
        Self::Sent,
        Self::Claimed,
        Self::Expires,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::List => "list",
            Self::Generation => "generation",
            Self::Lane => "lane",
            Self::Sequence => "sequence",
            Self::Due => "due",
            Self::Sent => "sent",
            Self::Claimed => "claimed",
            Self::Expires => "expires",
            Self::HeldUntil => "held_until",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Is,
    AtMost,
    Above,
    /// The value is an array.
    OneOf,
}

#[derive(Clone, Debug, Default)]
pub struct Search {
    /// `None` searches all partitions.
    pub partition: Option<String>,
    pub conditions: Vec<(Field, Test, Value)>,
    /// One of [`ORDERS`], unless the store is [`Spanning`].
    pub order: Option<[Field; 2]>,
    pub limit: usize,
    /// Only keys and versions are wanted.
    pub keys_only: bool,
}

impl Search {
    pub(crate) fn and(mut self, field: Field, test: Test, value: impl Into<Value>) -> Self {
        self.conditions.push((field, test, value.into()));
        self
    }

    pub(crate) fn within(self, partition: impl Into<String>) -> Self {
        Self { partition: Some(partition.into()), ..self }
    }

    pub(crate) fn sorted_by(self, field: Field) -> Self {
        Self { order: ORDERS.into_iter().find(|[_, second]| *second == field), ..self }
    }

    /// For a [`Spanning`] store.
    pub(crate) fn in_order_of(self, field: Field) -> Self {
        Self { order: Some([Field::List, field]), ..self }
    }

    pub(crate) fn first(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn keys(self) -> Self {
        Self { keys_only: true, ..self }
    }
}
