//! The table's calls.

use crate::client::{Firestore, Snapshot};
use crate::documents::{CHUNKS, Version, data_of, deletion, writes_of};
use crate::query;
use async_trait::async_trait;
use googleapis_tonic_google_firestore_v1::google::firestore::v1::{Document, DocumentMask};
use qferry_contract::{Error, ErrorKind, Result};
use qferry_documents::table::{Found, RowChange, Scan, Table};
use qferry_documents::{Commit, Limits};
use std::collections::HashMap;

/// A request holds 10 MiB, which counts names and index entries too. Firestore once took at most
/// 500 writes in a commit, and chunks come on top of these.
const LIMITS: Limits = Limits { writes: 400, bytes: 3_500_000 };

/// Bounds the erasing of a collection that something keeps writing to.
const MOST_ERASED_PAGES: usize = 100_000;

#[async_trait]
impl Table for Firestore {
    fn limits(&self) -> Limits {
        LIMITS
    }

    async fn get(&self, names: &[String], keys_only: bool) -> Result<Vec<Found>> {
        let paths = names.iter().map(|name| self.path_of(name)).collect();
        let mask = keys_only.then(|| DocumentMask { field_paths: vec![CHUNKS.into()] });
        self.rows_of(self.batch_get(paths, mask, None).await?, keys_only).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<Found>> {
        self.rows_of(self.query(query::of_scan(&self.collection, scan)).await?, scan.keys_only)
            .await
    }

    async fn count(&self, scan: &Scan) -> Result<u64> {
        let mut query = query::of_scan(&self.collection, scan);
        (query.select, query.limit) = (None, None);
        self.count_of(query).await
    }

    async fn commit(&self, changes: Vec<RowChange>) -> Result<Commit> {
        let writes = changes.into_iter().flat_map(|it| writes_of(it, |name| self.path_of(name)));
        self.commit_writes(writes.collect()).await
    }
}

impl Firestore {
    /// The chunks are read as they were when their manifests were read.
    async fn rows_of(&self, manifests: Snapshot, keys_only: bool) -> Result<Vec<Found>> {
        let wanted = manifests.documents.iter().filter(|_| !keys_only);
        let paths: Vec<_> = wanted.flat_map(|it| Version::of(it).chunk_paths(&it.name)).collect();
        let mut chunks = HashMap::new();
        if !paths.is_empty() {
            let found = self.batch_get(paths, None, manifests.time).await?.documents;
            chunks.extend(found.into_iter().map(|chunk| (chunk.name.clone(), chunk)));
        }
        let row = |manifest: &Document| {
            let version = Version::of(manifest);
            let own = version.chunk_paths(&manifest.name).filter_map(|path| chunks.get(&path));
            let parts: Vec<&[u8]> = std::iter::once(manifest).chain(own).map(data_of).collect();
            Found {
                name: manifest.name.rsplit('/').next().unwrap_or_default().into(),
                version: version.to_text(),
                data: String::from_utf8_lossy(&parts.concat()).into_owned(),
            }
        };
        Ok(manifests.documents.iter().map(row).collect())
    }

    pub async fn delete_all_documents(&self) -> Result<()> {
        for _ in 0..MOST_ERASED_PAGES {
            let found = self.query(query::first_keys(&self.collection, LIMITS.writes)).await?;
            if found.documents.is_empty() {
                return Ok(());
            }
            let writes = found.documents.into_iter().map(|document| deletion(document.name));
            self.commit_writes(writes.collect()).await?;
        }
        Err(Error::new(ErrorKind::Failed, format!("{} does not run empty", self.collection)))
    }
}
