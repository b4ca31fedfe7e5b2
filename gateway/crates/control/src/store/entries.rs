//! The key-value store, which is the table `notes`.

use super::{Store, to_json};
use crate::database::Statement;
use crate::records::QueueRecord;
use async_trait::async_trait;
use qferry_contract::{KeyValueStore, Micros, Result};
use std::collections::BTreeMap;
use std::time::Duration;

#[async_trait]
impl KeyValueStore for Store {
    async fn read(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let select = "SELECT name, value FROM {schema}notes
                      WHERE name IN (SELECT key FROM {json_pairs})";
        let wanted: BTreeMap<_, _> = keys.iter().map(|key| (key, "")).collect();
        let found = self.pairs(self.sql(select).bind(to_json(&wanted)?)).await?;
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    async fn write(&self, entries: &[(String, String)], keep: Duration) -> Result<()> {
        self.change(self.writing_entries(entries, keep)?, Vec::new()).await.map(drop)
    }

    async fn swap(&self, key: &str, old: Option<&str>, new: &str) -> Result<bool> {
        self.change(self.swapping_entry(key, old, new), Vec::new()).await
    }
}

impl Store {
    fn writing_entries(&self, entries: &[(String, String)], keep: Duration) -> Result<Statement> {
        let upsert = "INSERT INTO {schema}notes SELECT key, value, {now} + $2 FROM {json_pairs}
                      WHERE true ORDER BY key
                      ON CONFLICT (name) DO UPDATE
                      SET value = excluded.value, expires_at = excluded.expires_at";
        self.upserting(upsert, entries, keep)
    }

    /// Adds each text to the end of its entry. The entry loses any earlier copy of that text, so a
    /// call whose answer was lost can be repeated.
    pub async fn append_entries(&self, texts: &[(String, String)], keep: Duration) -> Result<()> {
        let upsert = "INSERT INTO {schema}notes AS stored
                      SELECT key, value, {now} + $2 FROM {json_pairs} WHERE true ORDER BY key
                      ON CONFLICT (name) DO UPDATE
                      SET value = replace(stored.value, excluded.value, '') || excluded.value,
                          expires_at = excluded.expires_at";
        self.change(self.upserting(upsert, texts, keep)?, Vec::new()).await.map(drop)
    }

    fn upserting(
        &self,
        upsert: &'static str,
        entries: &[(String, String)],
        keep: Duration,
    ) -> Result<Statement> {
        let entries: BTreeMap<_, _> = entries.iter().map(|(key, value)| (key, value)).collect();
        Ok(self.sql(upsert).bind(to_json(&entries)?).bind(keep.as_micros() as Micros))
    }

    pub(super) fn swapping_entry(&self, key: &str, old: Option<&str>, new: &str) -> Statement {
        let update =
            "UPDATE {schema}notes SET value = $2, expires_at = 0 WHERE name = $1 AND value = $3";
        match old {
            None => self.inserting_entry(key, new),
            Some(old) => self.sql(update).bind(key).bind(new).bind(old),
        }
    }

    pub(super) fn deleting_entries(&self, keys: &[String]) -> Result<Statement> {
        let keys: BTreeMap<_, _> = keys.iter().map(|key| (key, "")).collect();
        let delete = "DELETE FROM {schema}notes WHERE name IN (SELECT key FROM {json_pairs})";
        Ok(self.sql(delete).bind(to_json(&keys)?))
    }

    /// The entry does not expire.
    pub fn inserting_entry(&self, key: &str, value: &str) -> Statement {
        self.sql("INSERT INTO {schema}notes VALUES ($1, $2, 0) ON CONFLICT DO NOTHING")
            .bind(key)
            .bind(value)
    }

    pub fn deleting_entry(&self, key: &str) -> Statement {
        self.sql("DELETE FROM {schema}notes WHERE name = $1").bind(key)
    }

    /// Writes the entries only if `queue` is still the queue's latest record. A change to that
    /// record waits until they are written.
    pub async fn write_entries_if_unchanged(
        &self,
        queue: &QueueRecord,
        entries: &[(String, String)],
        keep: Duration,
    ) -> Result<bool> {
        let lock = "UPDATE {schema}queues SET version = version
                    WHERE name = $1 AND incarnation = $2 AND version = $3";
        let lock = self.sql(lock).bind(&queue.name).bind(queue.incarnation.to_string());
        self.change(lock.bind(queue.version), vec![self.writing_entries(entries, keep)?]).await
    }

    /// Writes some entries and removes others, in one transaction.
    pub async fn replace_entries(
        &self,
        old: &[String],
        new: &[(String, String)],
        keep: Duration,
    ) -> Result<()> {
        let delete = self.deleting_entries(old)?;
        self.change(self.writing_entries(new, keep)?, vec![delete]).await.map(drop)
    }

    pub async fn delete_entries_with_prefix(&self, prefix: &str) -> Result<()> {
        let delete = self.sql("DELETE FROM {schema}notes WHERE name >= $1 AND name < $2");
        self.change(delete.bind(prefix).bind(format!("{prefix}~")), Vec::new()).await.map(drop)
    }

    pub async fn entries_with_prefix(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        self.entries_between(prefix, &format!("{prefix}~")).await
    }

    /// The entries from the key `first` on, and before the key `end`.
    pub async fn entries_between(
        &self,
        first: &str,
        end: &str,
    ) -> Result<BTreeMap<String, String>> {
        let select = "SELECT name, value FROM {schema}notes WHERE name >= $1 AND name < $2";
        self.pairs(self.sql(select).bind(first).bind(end)).await
    }

    pub async fn unexpired_keys(&self, prefix: &str) -> Result<Vec<String>> {
        let select = "SELECT name FROM {schema}notes
                      WHERE name >= $1 AND name < $2 AND expires_at > {now}";
        self.texts(self.sql(select).bind(prefix).bind(format!("{prefix}~"))).await
    }

    /// Removes some expired entries, and says whether there were any.
    pub async fn delete_expired_entries(&self) -> Result<bool> {
        let delete = "DELETE FROM {schema}notes WHERE expires_at <= {now} AND name IN (
                          SELECT name FROM {schema}notes
                          WHERE expires_at > 0 AND expires_at <= {now} LIMIT 2000)";
        self.change(self.sql(delete), Vec::new()).await
    }
}
