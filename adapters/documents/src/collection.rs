//! One collection of a store, and commits whose outcome is found out if the reply is lost.

use crate::{Commit, Document, Key, Search, Store, Write};
use qferry_contract::{Result, random};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

/// The field by which a commit can be recognised in the first document that it wrote.
const COMMIT_ID: &str = "commit";

#[derive(Clone, Copy)]
pub struct Collection<'a> {
    pub store: &'a dyn Store,
    pub name: &'a str,
}

impl Collection<'_> {
    pub fn spans_partitions(self) -> bool {
        self.store.spanning().is_some()
    }

    /// The documents that exist, by id.
    pub async fn read(self, partition: &str, ids: &[&str]) -> Result<BTreeMap<String, Document>> {
        self.store.read(self.name, partition, ids).await.map(by_id)
    }

    /// As [`Self::read`]. The keys share a partition, unless the store spans them.
    pub async fn read_keys(self, keys: &[Key]) -> Result<BTreeMap<String, Document>> {
        match (self.store.spanning(), keys.first()) {
            (_, None) => Ok(BTreeMap::new()),
            (Some(store), _) => store.read_across(self.name, keys).await.map(by_id),
            (None, Some(first)) => {
                let ids: Vec<&str> = keys.iter().map(|key| key.id.as_str()).collect();
                self.read(&first.partition, &ids).await
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(self, key: &Key) -> Result<Option<Document<T>>> {
        let found = self.store.read(self.name, &key.partition, &[&key.id]).await?;
        found.first().map(Document::decode).transpose()
    }

    pub async fn find(self, search: Search) -> Result<Vec<Document>> {
        self.store.find(self.name, &search).await
    }

    pub async fn find_as<T: DeserializeOwned>(self, search: Search) -> Result<Vec<Document<T>>> {
        self.find(search).await?.iter().map(Document::decode).collect()
    }

    pub async fn commit(self, mut writes: Vec<Write>) -> Result<Commit> {
        if writes.is_empty() {
            return Ok(Commit::Applied);
        }
        let commit_id = random::id().simple().to_string();
        let witness = writes.iter_mut().find_map(|write| match write {
            Write::Put(document) | Write::Overwrite(document) => {
                document.data[COMMIT_ID] = commit_id.as_str().into();
                Some(document.key.clone())
            }
            Write::Delete(..) => None,
        });
        match self.store.commit(self.name, &writes).await {
            Err(error) if error.may_have_happened => {
                // A commit that left no trace may still be on its way, so its effect stays unknown.
                match self.took_effect(&writes, witness, &commit_id).await {
                    Ok(true) => Ok(Commit::Applied),
                    Ok(false) | Err(_) => Err(error),
                }
            }
            outcome => outcome,
        }
    }

    async fn took_effect(self, writes: &[Write], witness: Option<Key>, id: &str) -> Result<bool> {
        if let Some(Key { partition, id: witness }) = witness {
            let found = self.read(&partition, &[&witness]).await?;
            return Ok(found.get(&witness).is_some_and(|document| document.data[COMMIT_ID] == id));
        }
        let deleted: Vec<Key> = writes.iter().map(|write| write.key().clone()).collect();
        Ok(self.read_keys(&deleted).await?.is_empty())
    }
}

fn by_id(found: Vec<Document>) -> BTreeMap<String, Document> {
    found.into_iter().map(|document| (document.key.id.clone(), document)).collect()
}
