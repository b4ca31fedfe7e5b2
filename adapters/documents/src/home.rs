//! The namespace's own collection: its stamp, its list of queues, and what was set aside.

use crate::batches::contended;
use crate::collection::Collection;
use crate::{Commit, Document, Field, Key, Search, Store, Test, Write};
use qferry_contract::{Clock, Error, ErrorKind, Micros, Result, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;
use uuid::Uuid;

const QUEUES: &str = "queues";

/// More queues than any store has collections.
const MAX_QUEUES: usize = 10_000;

pub struct Home {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    pub(crate) prefix: String,
    name: String,
}

#[derive(Serialize, Deserialize)]
struct Stamp {
    control_store: Uuid,
}

/// A queue, and when its housekeeping is next due.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    list: String,
    due: Micros,
}

impl Home {
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>, prefix: &str) -> Self {
        Self { store, clock, prefix: prefix.into(), name: names::stamp(prefix) }
    }

    /// The name of the namespace's own collection.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The control store that the namespace belongs to, once one has used it.
    pub async fn owner(&self) -> Result<Option<Uuid>> {
        let stamp = if_there(self.documents().get::<Stamp>(&stamp_key()).await)?;
        Ok(stamp.map(|stamp| stamp.data.control_store))
    }

    /// The collections of all queues.
    pub async fn queues(&self) -> Result<Vec<String>> {
        let all = queues().and(Field::Due, Test::Above, 0);
        let found = self.documents().find(all.first(MAX_QUEUES).keys()).await?;
        Ok(found.into_iter().map(|entry| entry.key.id).collect())
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub(crate) fn now(&self) -> Micros {
        self.clock.now()
    }

    pub(crate) fn documents(&self) -> Collection<'_> {
        Collection { store: self.store(), name: &self.name }
    }

    pub(crate) async fn stamp(&self, ours: Uuid) -> Result<()> {
        match self.owner().await? {
            Some(owner) if owner == ours => Ok(()),
            Some(owner) => {
                let elsewhere = "another prefix or database";
                Err(Error::foreign_owner(&self.name, &owner.to_string(), ours, elsewhere))
            }
            None => {
                self.store.create(&self.name).await?;
                let stamp = Document::new(stamp_key(), Stamp { control_store: ours });
                match self.documents().commit(vec![Write::Put(stamp.encode())]).await? {
                    Commit::Applied => Ok(()),
                    Commit::Lost if self.owner().await? == Some(ours) => Ok(()),
                    Commit::Lost => Err(contended()),
                }
            }
        }
    }

    /// Lists the queue, with its housekeeping due at that time.
    pub(crate) async fn schedule(&self, resource: &str, due: Micros) -> Result<()> {
        let entry = Document::new(Key::new(QUEUES, resource), Entry { list: QUEUES.into(), due });
        self.write(Write::Overwrite(entry.encode())).await.map(drop)
    }

    pub(crate) async fn forget(&self, resource: &str) -> Result<()> {
        self.write(Write::Delete(Key::new(QUEUES, resource), None)).await.map(drop)
    }

    pub(crate) async fn entry(&self, resource: &str) -> Result<Option<Document<Entry>>> {
        self.documents().get(&Key::new(QUEUES, resource)).await
    }

    pub(crate) async fn due(&self, limit: usize) -> Result<Vec<Document<Entry>>> {
        let due = queues().and(Field::Due, Test::AtMost, self.now());
        self.documents().find_as(due.sorted_by(Field::Due).first(limit)).await
    }

    /// Puts a queue's housekeeping off until then. Of several replicas, one succeeds.
    pub(crate) async fn take_turn(&self, entry: &Document<Entry>, until: Micros) -> Result<Commit> {
        self.write(Write::Put(entry.with(Entry { list: QUEUES.into(), due: until }).encode())).await
    }

    pub(crate) async fn keep_aside(&self, arn: &str, id: &str, found: Vec<Value>) -> Result<()> {
        let kept = json!({ "queue": arn, "at": self.now(), "documents": found });
        let kept = Document::new(Key::new("set-aside", id), kept);
        self.write(Write::Overwrite(kept.encode())).await.map(drop)
    }

    /// The loss of this collection says nothing about a queue's placement.
    async fn write(&self, write: Write) -> Result<Commit> {
        let lost = || Error::new(ErrorKind::Failed, format!("{} has been deleted", self.name));
        if_there(self.documents().commit(vec![write]).await.map(Some))?.ok_or_else(lost)
    }
}

/// A collection that does not exist holds nothing.
pub(crate) fn if_there<T>(found: Result<Option<T>>) -> Result<Option<T>> {
    found.or_else(|error| if error.kind == ErrorKind::Fenced { Ok(None) } else { Err(error) })
}

fn stamp_key() -> Key {
    Key::new("owner", "owner")
}

fn queues() -> Search {
    Search::default().within(QUEUES).and(Field::List, Test::Is, QUEUES)
}
