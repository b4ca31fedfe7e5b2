//! A store's calls, on a table.

use super::naming::{document_of, name_of, row_of, scan_of};
use super::rows::{RowChange, Table};
use crate::store::{Commit, Document, Field, Key, Limits, Search, Spanning, Store, Test, Write};
use async_trait::async_trait;
use qferry_contract::Result;
use std::sync::Arc;

pub struct TableStore(pub Arc<dyn Table>);

impl TableStore {
    async fn get(&self, collection: &str, keys: &[Key], keys_only: bool) -> Result<Vec<Document>> {
        let mut names: Vec<String> = keys.iter().map(|key| name_of(collection, key)).collect();
        names.sort();
        names.dedup();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.0.get(&names, keys_only).await?.into_iter().map(document_of).collect())
    }
}

fn changes_of(collection: &str, writes: &[Write]) -> Vec<RowChange> {
    let change = |write: &Write| match write {
        Write::Put(document) => match document.version.clone() {
            Some(version) => RowChange::Replace(row_of(collection, document), version),
            None => RowChange::Insert(row_of(collection, document)),
        },
        Write::Overwrite(document) => RowChange::Overwrite(row_of(collection, document)),
        Write::Delete(key, version) => RowChange::Delete(name_of(collection, key), version.clone()),
    };
    writes.iter().map(change).collect()
}

#[async_trait]
impl Store for TableStore {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    /// A collection is only a part of its rows' names.
    async fn create(&self, _: &str) -> Result<()> {
        Ok(())
    }

    /// The rows are left to the sweep, since there can be more than one call could delete.
    async fn remove(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn read(&self, collection: &str, partition: &str, ids: &[&str]) -> Result<Vec<Document>> {
        let keys: Vec<Key> = ids.iter().map(|id| Key::new(partition, *id)).collect();
        self.get(collection, &keys, false).await
    }

    async fn find(&self, collection: &str, search: &Search) -> Result<Vec<Document>> {
        if let ([(Field::Id, Test::OneOf, ids)], Some(partition)) =
            (&search.conditions[..], &search.partition)
        {
            let ids = ids.as_array().into_iter().flatten().filter_map(|id| id.as_str());
            let keys: Vec<Key> = ids.map(|id| Key::new(partition, id)).collect();
            return self.get(collection, &keys, search.keys_only).await;
        }
        let found = self.0.scan(&scan_of(collection, search)?).await?;
        Ok(found.into_iter().map(document_of).collect())
    }

    async fn count(&self, collection: &str, search: &Search) -> Result<u64> {
        self.0.count(&scan_of(collection, search)?).await
    }

    async fn commit(&self, collection: &str, writes: &[Write]) -> Result<Commit> {
        self.0.commit(changes_of(collection, writes)).await
    }

    fn spanning(&self) -> Option<&dyn Spanning> {
        Some(self)
    }
}

#[async_trait]
impl Spanning for TableStore {
    async fn read_across(&self, collection: &str, keys: &[Key]) -> Result<Vec<Document>> {
        self.get(collection, keys, false).await
    }

    async fn commit_across(
        &self,
        parts: &[(&str, &[Write])],
        (collection, key, version): (&str, &Key, &str),
    ) -> Result<Commit> {
        let changes = parts.iter().flat_map(|(collection, writes)| changes_of(collection, writes));
        let check = RowChange::Check(name_of(collection, key), version.into());
        self.0.commit(changes.chain([check]).collect()).await
    }
}
