//! The statements on topics.

use super::queues::COUNT_CHANGE;
use super::{Store, to_json};
use crate::records::{Placement, TopicRecord};
use qferry_contract::{Micros, Result, seconds};
use std::collections::BTreeMap;

/// How long a new resource may exist without a topic's record that names it. After that it is taken
/// to be left over from a crash.
const RECORD_WITHIN: Micros = seconds(600);

impl Store {
    pub async fn topic_names(&self) -> Result<Vec<String>> {
        self.texts(self.sql("SELECT name FROM {schema}topics")).await
    }

    /// The records whose version is not the one given. The text is empty for a topic that has no
    /// record.
    pub async fn topics_differing_from(
        &self,
        versions: &BTreeMap<&str, String>,
    ) -> Result<BTreeMap<String, String>> {
        let select = "SELECT known.key, coalesce(record, '') FROM {json_pairs} known
                      LEFT JOIN {schema}topics ON name = known.key
                      WHERE coalesce(version, '') <> known.value";
        self.pairs(self.sql(select).bind(to_json(versions)?)).await
    }

    /// Schedules the removal of a new resource. Writing a topic's record that names it cancels
    /// that.
    pub async fn expect_record_of(&self, placement: &Placement) -> Result<()> {
        let retirement = self.retirement(placement, self.now().await? + RECORD_WITHIN)?;
        self.change(retirement, Vec::new()).await.map(drop)
    }

    /// Writes `new`, or deletes, if the name still has the record `old` or still has none.
    /// The resources that only `old` names are retired in the background.
    pub async fn replace_topic(
        &self,
        old: Option<&TopicRecord>,
        new: Option<&TopicRecord>,
    ) -> Result<bool> {
        let statement = match (old, new) {
            (None, None) => return Ok(true),
            (None, Some(new)) => self
                .sql("INSERT INTO {schema}topics VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
                .bind(&new.name).bind(new.version.to_string()).bind(to_json(new)?),
            (Some(old), Some(new)) => self
                .sql("UPDATE {schema}topics SET version = $2, record = $3 WHERE name = $1 AND version = $4")
                .bind(&new.name).bind(new.version.to_string()).bind(to_json(new)?).bind(old.version.to_string()),
            (Some(old), None) => self
                .sql("DELETE FROM {schema}topics WHERE name = $1 AND version = $2")
                .bind(&old.name).bind(old.version.to_string()),
        };
        let named = |record: Option<&TopicRecord>| -> BTreeMap<String, Placement> {
            record
                .into_iter()
                .flat_map(TopicRecord::placements)
                .map(|it| (it.resource.clone(), it.clone()))
                .collect()
        };
        let (before, after) = (named(old), named(new));
        let mut then = vec![self.sql(COUNT_CHANGE)];
        for added in after.values().filter(|it| !before.contains_key(&it.resource)) {
            then.push(
                self.sql("DELETE FROM {schema}retirements WHERE resource = $1")
                    .bind(&added.resource),
            );
        }
        for removed in before.values().filter(|it| !after.contains_key(&it.resource)) {
            then.push(self.retirement(removed, 0)?);
            // A subscription that has moved goes on with its replay.
            if after.values().all(|it| it.id != removed.id) {
                then.push(self.deleting_entry(&removed.replay_key()));
            }
        }
        self.change(statement, then).await
    }
}
