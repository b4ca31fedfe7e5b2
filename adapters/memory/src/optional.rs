//! The optional traits. A method of `Handover` fails if its own capability is off.

use crate::store::Memory;
use async_trait::async_trait;
use qferry_contract::{
    Accepted, BlockedGroup, DedupRecord, Error, ErrorKind, Handover, Ingested, Inspect, Look,
    Looked, Message, Micros, Published, Queue, Result, Seized, Topics,
};
use qferry_sql::handover;
use uuid::Uuid;

fn require(is_on: bool, capability: &str) -> Result<()> {
    let missing = || Error::new(ErrorKind::Failed, format!("it lacks capabilities.{capability}"));
    is_on.then_some(()).ok_or_else(missing)
}

#[async_trait]
impl Topics for Memory {
    async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>> {
        self.write(async |tx| qferry_sql::publish(tx, topic, messages).await)
    }
}

#[async_trait]
impl Inspect for Memory {
    async fn browse(
        &self,
        queue: &Queue,
        after: (Micros, Uuid),
        most: usize,
    ) -> Result<Vec<Message>> {
        self.run(async |tx| qferry_sql::browse(tx, queue, after, most).await)
    }

    async fn look(&self, queue: &Queue, look: &Look) -> Result<Looked> {
        self.run(async |tx| qferry_sql::look(tx, queue, look).await)
    }

    async fn seize(
        &self,
        queue: &Queue,
        message: &Message,
        seconds: u32,
    ) -> Result<Option<Seized>> {
        self.run(async |tx| qferry_sql::seize(tx, queue, message, seconds).await)
    }

    async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>> {
        self.run(async |tx| qferry_sql::oldest(tx, queue).await)
    }

    async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>> {
        self.run(async |tx| qferry_sql::blocked_groups(tx, queue, most).await)
    }
}

#[async_trait]
impl Handover for Memory {
    async fn take_over(&self, queue: &Queue, copies: &[Ingested]) -> Result<()> {
        require(self.switches().capabilities.holds_groups, "holds_groups")?;
        self.write(async |tx| handover::take_over(tx, queue, copies).await)
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<String>> {
        require(self.switches().capabilities.lists_groups, "lists_groups")?;
        self.run(async |tx| handover::group_names(tx, queue, most).await)
    }

    async fn dedup_records(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<DedupRecord>, Option<String>)> {
        require(self.switches().capabilities.exports_dedup, "exports_dedup")?;
        self.run(async |tx| handover::dedup_records(tx, queue, after).await)
    }

    async fn retire_if_empty(&self, queue: &Queue) -> Result<bool> {
        require(self.switches().capabilities.retires_if_empty, "retires_if_empty")?;
        self.run(async |tx| {
            let is_empty = handover::is_empty(tx, queue).await?;
            if is_empty && tx.find(queue).is_ok() {
                tx.data.resources.remove(&queue.resource);
            }
            Ok(is_empty)
        })
    }

    async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()> {
        self.run(async |tx| qferry_sql::confirm_ingest(tx, queue, keys).await)
    }
}
