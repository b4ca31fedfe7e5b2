//! The control store's statements on queues and their retired placements.

use super::{Store, to_json};
use crate::database::Statement;
use crate::records::{GRACE, Placement, QueueRecord, State};
use qferry_contract::{Micros, Result};
use qferry_rules::accounts::{Account, FullName};
use std::collections::BTreeMap;

pub(super) const COUNT_CHANGE: &str = "UPDATE {schema}store SET change_count = change_count + 1";

impl Store {
    pub async fn queue(&self, name: &FullName) -> Result<Option<QueueRecord>> {
        let query = self.sql("SELECT record FROM {schema}queues WHERE name = $1").bind(name);
        Ok(self.records(query).await?.pop())
    }

    /// The records whose [`QueueRecord::version_text`] is not the one given. The text is empty for
    /// a queue that has no record.
    pub async fn queues_differing_from(
        &self,
        versions: &BTreeMap<&str, String>,
    ) -> Result<BTreeMap<String, String>> {
        let select = "SELECT known.key, coalesce(record, '') FROM {json_pairs} known
                      LEFT JOIN {schema}queues ON name = known.key
                      WHERE coalesce(incarnation || ' ' || version, '') <> known.value";
        self.pairs(self.sql(select).bind(to_json(versions)?)).await
    }

    /// Writes `new` if the name still has the record `old`, or still has none.
    pub async fn replace_queue(
        &self,
        old: Option<&QueueRecord>,
        new: &QueueRecord,
        now: Micros,
        mut then: Vec<Statement>,
    ) -> Result<bool> {
        let (state, attend_at) = match new.state {
            State::Active => ("live", 0),
            State::Updating => ("live", now + GRACE),
            State::Creating => ("creating", now + GRACE),
            State::Deleted { barred_until } => ("deleted", barred_until),
        };
        let statement = self.sql(match old {
            None => {
                "INSERT INTO {schema}queues VALUES ($1, $2, $3, $4, $5, $6, $7)
                 ON CONFLICT DO NOTHING"
            }
            Some(_) => {
                "UPDATE {schema}queues SET incarnation = $2, version = $3, state = $4,
                     dead_letter_queue = $5, attend_at = $6, record = $7
                 WHERE name = $1 AND incarnation = $8 AND version = $9"
            }
        });
        let mut statement = (statement.bind(&new.name).bind(new.incarnation.to_string()))
            .bind(new.version)
            .bind(state)
            .bind(new.dead_letter_queue.as_ref().map_or("", FullName::as_str))
            .bind(attend_at)
            .bind(to_json(new)?);
        if let Some(old) = old {
            statement = statement.bind(old.incarnation.to_string()).bind(old.version);
        }
        then.push(self.sql(COUNT_CHANGE));
        if let State::Deleted { .. } = new.state {
            then.extend(self.leftovers_of(new, now)?);
        }
        self.change(statement, then).await
    }

    fn leftovers_of(&self, deleted: &QueueRecord, now: Micros) -> Result<Vec<Statement>> {
        let tasks = self.sql("DELETE FROM {schema}move_tasks WHERE source = $1");
        let mut statements = vec![
            tasks.bind(deleted.incarnation.to_string()),
            self.deleting_move(&deleted.name),
            self.deleting_entry(&deleted.usage_key()),
        ];
        statements
            .extend(deleted.moving.inlet.iter().map(|it| self.deleting_entry(&it.inlet_key())));
        for placement in deleted.all_placements() {
            statements.push(self.deleting_entry(&placement.estimate_key()));
            statements.push(self.retirement(placement, now + GRACE)?);
        }
        Ok(statements)
    }

    pub fn retirement(&self, placement: &Placement, at: Micros) -> Result<Statement> {
        let insert = self.sql("INSERT INTO {schema}retirements VALUES ($1, $2, $3)");
        Ok(insert.bind(&placement.resource).bind(at).bind(to_json(placement)?))
    }

    pub async fn forget_deleted(&self, now: Micros) -> Result<bool> {
        let delete = "DELETE FROM {schema}queues
                      WHERE attend_at > 0 AND attend_at <= $1 AND state = 'deleted'";
        self.change(self.sql(delete).bind(now), Vec::new()).await
    }

    /// Takes queues with unfinished work, so that no other replica does until `until`.
    pub async fn take_unfinished(&self, now: Micros, until: Micros) -> Result<Vec<QueueRecord>> {
        let take = "UPDATE {schema}queues SET attend_at = $2 WHERE attend_at <= $1 AND name IN (
                        SELECT name FROM {schema}queues
                        WHERE attend_at > 0 AND attend_at <= $1 AND state <> 'deleted'
                        ORDER BY attend_at LIMIT 100)
                    RETURNING record";
        self.take(self.sql(take).bind(now).bind(until)).await
    }

    /// Takes placements to retire, so that no other replica does until `until`.
    pub async fn take_retirements(&self, now: Micros, until: Micros) -> Result<Vec<Placement>> {
        let take = "UPDATE {schema}retirements SET attend_at = $2
                    WHERE attend_at <= $1 AND resource IN (
                        SELECT resource FROM {schema}retirements WHERE attend_at <= $1
                        ORDER BY attend_at LIMIT 100)
                    RETURNING record";
        self.take(self.sql(take).bind(now).bind(until)).await
    }

    pub async fn finish_retirement(&self, placement: &Placement) -> Result<()> {
        let delete = self.sql("DELETE FROM {schema}retirements WHERE resource = $1");
        self.change(delete.bind(&placement.resource), Vec::new()).await.map(drop)
    }

    /// The live queues of one account and region whose names start with `prefix` and sort after `after`.
    pub async fn queue_names(
        &self,
        account: &Account,
        prefix: &str,
        after: &str,
        limit: u32,
    ) -> Result<Vec<FullName>> {
        // A tilde sorts after every character that a name can hold. Only another namespace's names
        // have a colon after `start`.
        let select = "SELECT name FROM {schema}queues
            WHERE name >= $1 AND name < $2 AND name > $3 AND state = 'live' AND name NOT LIKE $4
            ORDER BY name LIMIT $5";
        let start = account.prefix("sqs");
        let query =
            self.sql(select).bind(format!("{start}{prefix}")).bind(format!("{start}{prefix}~"));
        let query = query.bind(format!("{start}{after}")).bind(format!("{start}%:%"));
        self.names(query.bind(i64::from(limit))).await
    }

    /// Names of live queues whose dead-letter queue is `target`.
    pub async fn source_names(
        &self,
        target: &FullName,
        after: &str,
        limit: u32,
    ) -> Result<Vec<FullName>> {
        let select = "SELECT name FROM {schema}queues
                      WHERE dead_letter_queue = $1 AND name > $2 AND state = 'live'
                      ORDER BY name LIMIT $3";
        self.names(
            self.sql(select)
                .bind(target)
                .bind([target.prefix(), after].concat())
                .bind(i64::from(limit)),
        )
        .await
    }
}
