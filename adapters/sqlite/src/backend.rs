//! The contract, on the writer thread.

use crate::reserve::Reserve;
use crate::tables::Transaction;
use crate::writer::{Haste, Writer};
use crate::{FolderLock, envelopes, open, queues, sweep};
use async_trait::async_trait;
use futures::executor::block_on;
use parking_lot::Mutex;
use qferry_contract::{
    Accepted, Backend, BlockedGroup, Claim, Claimed, Clock, Counts, Error, ErrorKind, Handover,
    Ingested, Message, Micros, Outgoing, Published, Queue, Remembered, Result, Settlement, Verdict,
    VisibilityChange,
};
use qferry_sql::{Expiries, handover};
use rusqlite::Connection;
use std::path::Path;
use std::sync::Arc;
use uuid::Uuid;

pub struct Sqlite {
    reader: Arc<Mutex<Connection>>,
    writer: Writer,
    last_resource: Mutex<String>,
    clock: Arc<dyn Clock>,
    store_id: String,
    expiries: Expiries,
    _lock: FolderLock,
}

impl Sqlite {
    /// Opens or creates the store in `folder`, for the control store `control_id` alone. Blocks.
    pub fn open(folder: &Path, control_id: Uuid, clock: Arc<dyn Clock>) -> Result<Self> {
        let lock = FolderLock::take(folder, "messages.lock")?;
        let file = folder.join("messages.db");
        let mut connection = open::connect(&file)?;
        let store_id = open::prepare(&mut connection, &file, control_id)?;
        let reader = Arc::new(Mutex::new(open::connect(&file)?));
        let writer =
            Writer::start(connection, &file, Reserve::in_folder(folder), Arc::clone(&clock))?;
        let (last_resource, expiries) = Default::default();
        Ok(Self { reader, writer, last_resource, clock, store_id, expiries, _lock: lock })
    }

    /// A copy of the queue for the writer, unless it lives in another folder.
    fn own(&self, queue: &Queue) -> Result<Queue> {
        if queue.resource.starts_with(&self.store_id) {
            return Ok(queue.clone());
        }
        let message = "the queue's messages are in another data folder; \
                       only a gateway with that folder can serve it";
        Err(Error::new(ErrorKind::Unusable, message))
    }

    /// A batch, or a load on one queue, has lingered in the gateway already.
    fn haste(&self, queue: &Queue, messages: usize) -> Haste {
        let mut last = self.last_resource.lock();
        let comes_again = *last == queue.resource;
        last.clone_from(&queue.resource);
        if messages > 1 || comes_again { Haste::Now } else { Haste::WithOthers }
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reader, clock) = (Arc::clone(&self.reader), Arc::clone(&self.clock));
        let reading = tokio::task::spawn_blocking(move || {
            work(&mut Transaction { connection: &reader.lock(), now: clock.now() })
        });
        reading.await.map_err(|error| Error::new(ErrorKind::Failed, error))?
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn allot(&self, _: &str, placement: Uuid) -> Result<String> {
        Ok(format!("{}-{}", self.store_id, placement.simple()))
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        let queue = self.own(queue)?;
        self.writer.write(None, move |tx| queues::provision(tx, &queue)).await
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        let queue = self.own(queue)?;
        self.writer.write(None, move |tx| queues::retire(tx, &queue)).await
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let (queue, messages) = (self.own(queue)?, messages.to_vec());
        let bytes = Some(messages.iter().map(|message| message.envelope.len() as u64).sum());
        let haste = self.haste(&queue, messages.len());
        self.writer
            .write_when(haste, bytes, move |tx| block_on(qferry_sql::send(tx, &queue, &messages)))
            .await
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let (queue, all) = (self.own(queue)?, messages.to_vec());
        let bytes = bytes_of(&all);
        self.writer.write(bytes, move |tx| block_on(qferry_sql::ingest(tx, &queue, &all))).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let (queue, claim) = (self.own(queue)?, claim.clone());
        let haste = self.haste(&queue, claim.wanted());
        self.writer
            .write_when(haste, None, move |tx| block_on(qferry_sql::claim(tx, &queue, &claim)))
            .await
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let (queue, all) = (self.own(queue)?, settlements.to_vec());
        let haste = self.haste(&queue, all.len());
        self.writer
            .write_when(haste, None, move |tx| block_on(qferry_sql::settle(tx, &queue, &all)))
            .await
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let (queue, changes) = (self.own(queue)?, changes.to_vec());
        let change = move |tx: &mut Transaction| {
            block_on(qferry_sql::change_visibility(tx, &queue, &changes))
        };
        self.writer.write(None, change).await
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        let queue = self.own(queue)?;
        self.writer.write(None, move |tx| queues::purge(tx, &queue)).await
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        let queue = self.own(queue)?;
        self.read(move |reader| queues::counts(reader, &queue)).await
    }

    async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>> {
        let (topic, all) = (self.own(topic)?, messages.to_vec());
        let size = |one: &Published| one.message.envelope.len() * (one.outboxes.len() + 1);
        let bytes = Some(all.iter().map(size).sum::<usize>() as u64);
        self.writer.write(bytes, move |tx| block_on(qferry_sql::publish(tx, &topic, &all))).await
    }

    /// Through the writer, which shows nothing that is not yet on disk.
    async fn browse(
        &self,
        queue: &Queue,
        (sent_at, id): (Micros, Uuid),
        most: usize,
    ) -> Result<Vec<Message>> {
        let (queue, after) = (self.own(queue)?, qferry_sql::MessageKey { sent_at, id });
        self.writer
            .write(None, move |tx| block_on(qferry_sql::browse(tx, &queue, after, most)))
            .await
    }

    async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>> {
        let queue = self.own(queue)?;
        self.read(move |reader| block_on(qferry_sql::oldest(reader, &queue))).await
    }

    async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>> {
        let queue = self.own(queue)?;
        self.read(move |reader| block_on(qferry_sql::blocked_groups(reader, &queue, most))).await
    }

    fn handover(&self) -> Option<&dyn Handover> {
        Some(self)
    }

    fn take_expiries(&self) -> Vec<(String, u64)> {
        self.expiries.take()
    }

    async fn maintain(&self) -> Result<bool> {
        let mut more = false;
        for queue in self.read(|reader| sweep::queues_to_expire(reader)).await? {
            let resource = queue.resource.clone();
            let removed = self.writer.write(None, move |tx| sweep::expire(tx, &queue)).await?;
            more |= self.expiries.note(&resource, removed);
        }
        self.writer.write(None, |tx| envelopes::drop_spare(tx)).await?;
        // Finding expired messages is the costly part, so the rest gets several goes for each.
        for _ in 0..qferry_sql::SWEEP_STEPS {
            let tidy =
                |tx: &mut Transaction| Ok(sweep::forget_markers(tx)? | sweep::empty_trash(tx)?);
            if !self.writer.write(None, tidy).await? {
                return Ok(more);
            }
        }
        Ok(true)
    }

    async fn ping(&self) -> Result<()> {
        self.writer.write(None, |_| Ok(())).await
    }
}

fn bytes_of(messages: &[Ingested]) -> Option<u64> {
    Some(messages.iter().map(|one| one.message.envelope.len() as u64).sum())
}

#[async_trait]
impl Handover for Sqlite {
    async fn take_over(&self, queue: &Queue, copies: &[Ingested]) -> Result<()> {
        let (queue, all) = (self.own(queue)?, copies.to_vec());
        let take = move |tx: &mut Transaction| block_on(handover::take_over(tx, &queue, &all));
        self.writer.write(bytes_of(copies), take).await
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<String>> {
        let queue = self.own(queue)?;
        self.writer.write(None, move |tx| block_on(handover::group_names(tx, &queue, most))).await
    }

    async fn memory(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<Remembered>, Option<String>)> {
        let (queue, after) = (self.own(queue)?, after.to_owned());
        self.writer.write(None, move |tx| block_on(handover::memory(tx, &queue, &after))).await
    }

    async fn retire_if_empty(&self, queue: &Queue) -> Result<bool> {
        let queue = self.own(queue)?;
        self.writer.write(None, move |tx| queues::retire_if_empty(tx, &queue)).await
    }
}
