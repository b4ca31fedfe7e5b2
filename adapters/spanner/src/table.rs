//! The table's calls.

use crate::client::Spanner;
use crate::mutations::{self, KEY_COLUMNS, ROW_COLUMNS};
use crate::query;
use async_trait::async_trait;
use qferry_contract::{Error, ErrorKind, Result};
use qferry_documents::table::{Found, RowChange, Scan, Table};
use qferry_documents::{Commit, Limits};

/// Far below a commit's 100 MiB and 80,000 cells, so that none keeps its locks for long.
const LIMITS: Limits = Limits { writes: 400, bytes: 3_500_000 };

fn columns(keys_only: bool) -> &'static [&'static str] {
    if keys_only { &KEY_COLUMNS } else { &ROW_COLUMNS }
}

fn rows_of(values: Vec<String>, keys_only: bool) -> Vec<Found> {
    let mut values = values.into_iter();
    let next_row = || {
        let (name, version) = (values.next()?, values.next()?);
        Some(Found { name, version, data: if keys_only { String::new() } else { values.next()? } })
    };
    std::iter::from_fn(next_row).collect()
}

#[async_trait]
impl Table for Spanner {
    fn limits(&self) -> Limits {
        LIMITS
    }

    async fn get(&self, names: &[String], keys_only: bool) -> Result<Vec<Found>> {
        Ok(rows_of(self.read(names, columns(keys_only)).await?, keys_only))
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Found>> {
        let request = query::select(&self.prefix, scan, columns(scan.keys_only));
        Ok(rows_of(self.query(&request).await?, scan.keys_only))
    }

    async fn count(&self, scan: &Scan) -> Result<u64> {
        let values = self.query(&query::count(&self.prefix, scan)).await?;
        let count = values.first().and_then(|count| count.parse().ok());
        count.ok_or_else(|| Error::new(ErrorKind::Failed, "Spanner's count is not a number"))
    }

    async fn commit(&self, changes: Vec<RowChange>) -> Result<Commit> {
        let mutations = mutations::of_changes(changes, &self.documents(), &self.versions());
        self.commit_mutations(&mutations).await
    }
}
