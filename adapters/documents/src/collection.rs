//! One collection of a store, and commits whose outcome is found out if the reply is lost.

use crate::{Commit, Document, Key, Search, Store, Write};
use qferry_contract::Result;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use uuid::Uuid;

/// The field by which a commit can be recognised in the first document that it wrote.
const COMMIT_ID: &str = "commit";

#[derive(Clone, Copy)]
pub struct Collection<'a> {
    pub store: &'a dyn Store,
    pub name: &'a str,
}

impl Collection<'_> {
    /// The documents that exist, by id.
    pub async fn read(self, partition: &str, ids: &[&str]) -> Result<HashMap<String, Document>> {
        let found = self.store.read(self.name, partition, ids).await?;
        Ok(found.into_iter().map(|document| (document.key.id.clone(), document)).collect())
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
        let commit_id = Uuid::new_v4().simple().to_string();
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
        let Some(first) = writes.first() else { return Ok(true) };
        let deleted: Vec<&str> = writes.iter().map(|write| write.key().id.as_str()).collect();
        Ok(self.read(&first.key().partition, &deleted).await?.is_empty())
    }
}
