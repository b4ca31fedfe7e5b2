//! The statements on redrive tasks.

use super::{Store, to_json};
use crate::records::RedriveTask;
use qferry_contract::{Micros, Result};
use uuid::Uuid;

impl Store {
    /// Adds the task, unless its source already has an active one.
    pub async fn add_task(&self, task: &RedriveTask) -> Result<bool> {
        let source = task.source_incarnation.to_string();
        let insert = "INSERT INTO {schema}move_tasks VALUES ($1, $2, $3, $4, $5, $6)
                      ON CONFLICT DO NOTHING";
        let insert = self.sql(insert).bind(task.id.to_string()).bind(&source).bind(task.started_at);
        let insert = insert.bind(task.version).bind(task.attend_at()).bind(to_json(task)?);
        let trim = "DELETE FROM {schema}move_tasks WHERE source = $1 AND id NOT IN (
                        SELECT id FROM {schema}move_tasks WHERE source = $1
                        ORDER BY started_at DESC LIMIT $2)";
        self.change(insert, vec![self.sql(trim).bind(source).bind(i64::from(RedriveTask::KEPT))])
            .await
    }

    pub async fn task(&self, id: Uuid) -> Result<Option<RedriveTask>> {
        let select = self.sql("SELECT record FROM {schema}move_tasks WHERE id = $1");
        Ok(self.records(select.bind(id.to_string())).await?.pop())
    }

    /// Newest first.
    pub async fn tasks_of(&self, source: Uuid, limit: u32) -> Result<Vec<RedriveTask>> {
        let select = "SELECT record FROM {schema}move_tasks WHERE source = $1
                      ORDER BY started_at DESC LIMIT $2";
        self.records(self.sql(select).bind(source.to_string()).bind(i64::from(limit))).await
    }

    /// Active tasks that no replica holds.
    pub async fn unattended_tasks(&self, now: Micros) -> Result<Vec<RedriveTask>> {
        let select = "SELECT record FROM {schema}move_tasks WHERE attend_at > 0 AND attend_at <= $1
                      LIMIT 100";
        self.records(self.sql(select).bind(now)).await
    }

    /// Writes the task with its next version, unless someone has written it since it was read.
    pub async fn save_task(&self, task: &mut RedriveTask) -> Result<bool> {
        task.version += 1;
        let update = "UPDATE {schema}move_tasks SET version = $2, attend_at = $3, record = $4
                      WHERE id = $1 AND version = $2 - 1";
        let update = self.sql(update).bind(task.id.to_string()).bind(task.version);
        self.change(update.bind(task.attend_at()).bind(to_json(task)?), Vec::new()).await
    }
}
