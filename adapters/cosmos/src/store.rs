//! Reads, queries and transactional batches.

use crate::account::Account;
use crate::containers::PARTITION;
use crate::error::{self, Effect, Reply};
use crate::query;
use async_trait::async_trait;
use azure_data_cosmos::options::{
    BatchDeleteOptions, BatchReplaceOptions, MaxItemCountHint, Precondition, QueryOptions,
};
use azure_data_cosmos::{Query, TransactionalBatch};
use futures::StreamExt;
use qferry_contract::{Error, ErrorKind, Result};
use qferry_documents::{Commit, Document, Field, Key, Limits, Search, Store, Test, Write};
use serde_json::Value;
use std::num::NonZeroU32;

/// "Transactional batch operations": 100 operations and 2 MB.
const LIMITS: Limits = Limits { writes: 100, bytes: 1_900_000 };

/// A query costs about as much as three point reads.
const MAX_POINT_READS: usize = 2;

const PAGE_DOCUMENTS: usize = 1000;

/// "Pagination": a page may be empty with more to come. This bounds a query that never ends.
const MAX_PAGES: usize = 2000;

/// The status of the other operations in a batch that failed.
const FAILED_DEPENDENCY: u16 = 424;

#[async_trait]
impl Store for Account {
    fn limits(&self) -> Limits {
        LIMITS
    }

    async fn create(&self, name: &str) -> Result<()> {
        self.create_container(name).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.delete_container(name).await
    }

    async fn read(&self, name: &str, partition: &str, ids: &[&str]) -> Result<Vec<Document>> {
        if ids.len() > MAX_POINT_READS {
            let conditions = vec![(Field::Id, Test::OneOf, ids.into())];
            let (partition, limit) = (Some(partition.into()), ids.len());
            let search = Search { partition, conditions, limit, ..Search::default() };
            return self.find(name, &search).await;
        }
        let reads: Vec<_> = ids.iter().map(|id| self.read_one(name, partition, id)).collect();
        Ok(futures::future::try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn find(&self, name: &str, search: &Search) -> Result<Vec<Document>> {
        let rows = self.rows(name, query::select(search), search).await?;
        Ok(rows.into_iter().map(document).collect())
    }

    async fn count(&self, name: &str, search: &Search) -> Result<u64> {
        // Each page counts its own part.
        let parts = self.rows(name, query::count(search), search).await?;
        let total = parts.iter().map(Value::as_f64).sum::<Option<f64>>();
        let no_number = || Error::new(ErrorKind::Failed, "Cosmos DB's count is not a number");
        total.map(|total| total as u64).ok_or_else(no_number)
    }

    async fn commit(&self, name: &str, writes: &[Write]) -> Result<Commit> {
        let Some(first) = writes.first() else { return Ok(Commit::Applied) };
        let batch = TransactionalBatch::new(first.key().partition.clone());
        let batch = writes.iter().try_fold(batch, add);
        let batch = batch.map_err(|why| error::classify(&why, Effect::None))?;
        let container = self.container(name).await?;
        self.meter.count("batch");
        let response = container.client.execute_transactional_batch(batch, None).await;
        let response = response.map_err(|why| self.failed(name, &why, Effect::Write))?;
        self.charge(&response.diagnostics());
        let sent_twice = error::times_sent(&response.diagnostics()).is_some_and(|times| times > 1);
        let results = response.into_model().map_err(|why| error::classify(&why, Effect::Write))?;

        // A batch that failed still comes as a success, with the cause in one of its results.
        let failures = results.results().iter().filter(|result| !result.is_success());
        let Some(cause) = failures.min_by_key(|it| it.status_code() == FAILED_DEPENDENCY) else {
            return Ok(Commit::Applied);
        };
        let (status, substatus) = (cause.status_code(), cause.substatus_code().unwrap_or(0));
        let error = match status {
            // The driver sent the batch twice, so this conflict may be with the first attempt.
            404 | 409 | 412 if sent_twice => {
                Error::new(ErrorKind::Unavailable, "a connection to Cosmos DB broke during a write")
            }
            404 | 409 | 412 => return Ok(Commit::Lost),
            _ => Reply { status, substatus, retry_after: cause.retry_after() }.classify("a write"),
        };
        let may_have_happened = sent_twice || matches!(status, 408 | 500..);
        Err(self.obey_throttling(name, Error { may_have_happened, ..error }))
    }
}

impl Account {
    async fn read_one(&self, name: &str, partition: &str, id: &str) -> Result<Option<Document>> {
        let container = self.container(name).await?;
        self.meter.count("read");
        match Box::pin(container.client.read_item(partition.to_owned(), id, None)).await {
            Ok(response) => {
                self.charge(&response.diagnostics());
                let row = response.into_model().map_err(|why| error::classify(&why, Effect::None));
                Ok(Some(document(row?)))
            }
            // With a substatus, it is the container that is missing.
            Err(why) if matches!(Reply::of(&why), Reply { status: 404, substatus: 0, .. }) => {
                why.diagnostics().iter().for_each(|diagnostics| self.charge(diagnostics));
                Ok(None)
            }
            Err(why) => Err(self.failed(name, &why, Effect::None)),
        }
    }

    async fn rows(
        &self,
        name: &str,
        query: azure_data_cosmos::Result<Query>,
        search: &Search,
    ) -> Result<Vec<Value>> {
        let failed = |why| self.failed(name, &why, Effect::None);
        let container = self.container(name).await?;
        let page_size = NonZeroU32::new(search.limit.min(PAGE_DOCUMENTS) as u32);
        let page_size = page_size.map_or(MaxItemCountHint::ServerDecides, MaxItemCountHint::Limit);
        let options = Some(QueryOptions::default().with_max_item_count(page_size));
        let (query, scope) = (query.map_err(failed)?, query::scope(search));
        let items = Box::pin(container.client.query_items::<Value>(query, scope, options)).await;
        let mut pages = Box::pin(items.map_err(failed)?.into_pages());
        let mut rows = Vec::new();
        for _ in 0..MAX_PAGES {
            let Some(page) = pages.next().await else { return Ok(rows) };
            self.meter.count("query");
            let page = page.map_err(failed)?;
            self.charge(&page.diagnostics());
            rows.extend(page.into_items());
        }
        Err(Error::new(ErrorKind::Unavailable, "a Cosmos DB query did not come to an end"))
    }
}

fn document(data: Value) -> Document {
    let text = |field: &str| data[field].as_str().map(str::to_owned);
    let key = Key::new(text(PARTITION).unwrap_or_default(), text("id").unwrap_or_default());
    Document { key, version: text("_etag"), data }
}

fn add(batch: TransactionalBatch, write: &Write) -> azure_data_cosmos::Result<TransactionalBatch> {
    let unchanged = |version: &String| Precondition::IfMatch(version.clone().into());
    let item = |Document { key, data, .. }: &Document| {
        let mut item = data.clone();
        (item["id"], item[PARTITION]) = (key.id.as_str().into(), key.partition.as_str().into());
        item
    };
    match write {
        Write::Put(new @ Document { version: None, .. }) => batch.create_item(item(new)),
        Write::Put(new @ Document { version: Some(version), key, .. }) => {
            let options = BatchReplaceOptions::default().with_precondition(unchanged(version));
            batch.replace_item(key.id.clone(), item(new), Some(options))
        }
        Write::Overwrite(new) => batch.upsert_item(item(new), None),
        Write::Delete(key, version) => {
            let only_if =
                |version| BatchDeleteOptions::default().with_precondition(unchanged(version));
            Ok(batch.delete_item(key.id.clone(), version.as_ref().map(only_if)))
        }
    }
}
