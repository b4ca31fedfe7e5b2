//! The statements on triggers. They are entries, and one more entry changes with each write to any.

use super::{Store, from_json, to_json};
use crate::records::TriggerRecord;
use qferry_contract::{KeyValueStore, Result, random};
use std::collections::BTreeMap;
use uuid::Uuid;

const VERSION: &str = "triggers/version";
const RECORDS: &str = "trigger/";

impl Store {
    /// `None` if there has never been a trigger. Read it before the records that it stands for.
    pub async fn triggers_version(&self) -> Result<Option<String>> {
        Ok(self.read(&[VERSION.into()]).await?.pop().flatten())
    }

    /// In the order of their ids.
    pub async fn triggers(&self) -> Result<Vec<TriggerRecord>> {
        from_json(self.entries_with_prefix(RECORDS).await?.into_values().collect())
    }

    /// Writes and removes triggers in one transaction, unless any has changed since `version`.
    pub async fn change_triggers(
        &self,
        version: Option<&str>,
        written: &[TriggerRecord],
        removed: &[Uuid],
    ) -> Result<bool> {
        let upsert = "INSERT INTO {schema}notes SELECT key, value, 0 FROM {json_pairs} WHERE true
                      ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        let entry = |it: &TriggerRecord| Ok((format!("{RECORDS}{}", it.id), to_json(it)?));
        let written = written.iter().map(entry).collect::<Result<BTreeMap<_, _>>>()?;
        let removed: Vec<_> = removed.iter().map(|id| format!("{RECORDS}{id}")).collect();
        let then =
            vec![self.sql(upsert).bind(to_json(&written)?), self.deleting_entries(&removed)?];
        self.change(self.swapping_entry(VERSION, version, &random::id().to_string()), then).await
    }
}
