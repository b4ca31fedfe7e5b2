//! The statements on moves.

use super::{Store, to_json};
use crate::database::Statement;
use crate::records::Move;
use qferry_contract::{Error, ErrorKind, Result, random};
use qferry_rules::accounts::FullName;
use uuid::Uuid;

/// How often a write is tried again because another replica wrote after our read.
const ATTEMPTS: usize = 16;

impl Store {
    pub fn inserting_move(&self, new: &Move) -> Result<Vec<Statement>> {
        let insert = self.sql("INSERT INTO {schema}moves VALUES ($1, $2, $3, 0, $4)");
        let insert = insert.bind(&new.queue).bind(new.version.to_string()).bind(new.started_at);
        Ok(vec![self.deleting_move(&new.queue), insert.bind(to_json(new)?)])
    }

    pub fn deleting_move(&self, queue: &FullName) -> Statement {
        self.sql("DELETE FROM {schema}moves WHERE queue = $1").bind(queue)
    }

    pub async fn move_of(&self, queue: &FullName) -> Result<Option<Move>> {
        let select = self.sql("SELECT record FROM {schema}moves WHERE queue = $1");
        Ok(self.records(select.bind(queue)).await?.pop())
    }

    /// Newest first.
    pub async fn moves(&self, ended: bool, limit: usize) -> Result<Vec<Move>> {
        let select =
            "SELECT record FROM {schema}moves WHERE ended = $1 ORDER BY started_at DESC LIMIT $2";
        self.records(self.sql(select).bind(i64::from(ended)).bind(limit as i64)).await
    }

    /// Applies `change` to the move's latest record. `None` if `change` returns false, or the move
    /// is gone.
    pub async fn update_move(
        &self,
        queue: &FullName,
        id: Uuid,
        change: impl Fn(&mut Move) -> bool,
    ) -> Result<Option<Move>> {
        for _ in 0..ATTEMPTS {
            let Some(mut task) = self.move_of(queue).await?.filter(|task| task.id == id) else {
                return Ok(None);
            };
            let read = std::mem::replace(&mut task.version, random::id());
            if !change(&mut task) {
                return Ok(None);
            }
            let update = "UPDATE {schema}moves SET version = $3, ended = $4, record = $5
                          WHERE queue = $1 AND version = $2";
            let update = (self.sql(update).bind(queue).bind(read.to_string()))
                .bind(task.version.to_string())
                .bind(i64::from(task.ended))
                .bind(to_json(&task)?);
            if self.change(update, Vec::new()).await? {
                return Ok(Some(task));
            }
        }
        Err(Error::new(ErrorKind::Conflict, "too many replicas are writing to a move at once"))
    }
}
