//! The contract, on the writer thread.

use crate::clock::{Reading, StoreClock};
use crate::error::Classify;
use crate::readers::Readers;
use crate::transaction::Transaction;
use crate::writer::{Urgency, Writer};
use crate::{FolderLock, envelopes, open, queues, sweep};
use async_trait::async_trait;
use futures::executor::block_on;
use parking_lot::Mutex;
use qferry_contract::{
    Accepted, Backend, BlockedGroup, Claim, Claimed, Clock, Counts, DedupRecord, Error, ErrorKind,
    Handover, Ingested, Inspect, Look, Looked, Maintained, Message, Micros, Outgoing, Published,
    Queue, Result, Seized, Settlement, Topics, Verdict, VisibilityChange,
};
use qferry_sql::{Expiries, handover};
use std::path::Path;
use std::sync::Arc;
use uuid::Uuid;

const FILE: &str = "messages.db";

pub struct Sqlite {
    readers: Arc<Readers>,
    writer: Writer,
    last_resource: Mutex<String>,
    store_id: String,
    expiries: Expiries,
    _lock: FolderLock,
}

impl Sqlite {
    /// Opens or creates the store in `folder`, for the control store `control_id` alone. Blocks.
    pub fn open(folder: &Path, control_id: Uuid, clock: Arc<dyn Clock>) -> Result<Self> {
        let lock = FolderLock::take(folder, "messages.lock")?;
        let file = folder.join(FILE);
        lock.prepare(&file)?;
        let mut connection = open::connect(&file)?;
        let store_id = open::prepare(&mut connection, &file, control_id)?;
        let clock = Arc::new(StoreClock::resume(clock, Reading::saved_in(&connection)?));
        let readers = Readers::new(&file, Arc::clone(&clock))?;
        let writer = Writer::start(connection, &file, clock)?;
        let (last_resource, expiries) = Default::default();
        Ok(Self { readers, writer, last_resource, store_id, expiries, _lock: lock })
    }

    /// Fails if the store in `folder` is another control store's, or too new. It changes nothing.
    pub(crate) fn probe(folder: &Path, control_id: Uuid) -> Result<()> {
        open::inspect(&folder.join(FILE), control_id)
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

    /// The gateway has already waited for others to join a batch, or a call on the same queue as
    /// the last, so those wake the writer at once.
    fn urgency(&self, queue: &Queue, messages: usize) -> Urgency {
        let mut last = self.last_resource.lock();
        let comes_again = *last == queue.resource;
        last.clone_from(&queue.resource);
        if messages > 1 || comes_again { Urgency::Now } else { Urgency::WithOthers }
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
        let bytes = Some(messages.iter().map(|message| stored_size(&message.envelope)).sum());
        let urgency = self.urgency(&queue, messages.len());
        self.writer
            .write_when(urgency, bytes, move |tx| block_on(qferry_sql::send(tx, &queue, &messages)))
            .await
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let (queue, all) = (self.own(queue)?, messages.to_vec());
        let bytes = bytes_of(&all);
        let ingest = move |tx: &mut Transaction| {
            let all = tx.clock.arriving(&queue, &all);
            block_on(qferry_sql::ingest(tx, &queue, &all))
        };
        self.writer.write(bytes, ingest).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let (queue, claim) = (self.own(queue)?, claim.clone());
        let urgency = self.urgency(&queue, claim.wanted());
        let claim = move |tx: &mut Transaction| {
            let mut claimed = block_on(qferry_sql::claim(tx, &queue, &claim))?;
            let all = claimed.deliveries.iter_mut().flatten().chain(&mut claimed.overdue);
            all.for_each(|delivery| tx.clock.leaving(&mut delivery.message));
            Ok(claimed)
        };
        self.writer.write_when(urgency, None, claim).await
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        let (queue, all) = (self.own(queue)?, settlements.to_vec());
        let urgency = self.urgency(&queue, all.len());
        self.writer
            .write_when(urgency, None, move |tx| block_on(qferry_sql::settle(tx, &queue, &all)))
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
        let own = self.own(queue)?;
        self.readers.read(&queue.resource, move |reader| queues::counts(reader, &own)).await
    }

    fn topics(&self) -> Option<&dyn Topics> {
        Some(self)
    }

    fn inspect(&self) -> Option<&dyn Inspect> {
        Some(self)
    }

    fn handover(&self) -> Option<&dyn Handover> {
        Some(self)
    }

    async fn maintain(&self) -> Result<Maintained> {
        let mut more = false;
        for queue in
            self.readers.read("the sweep", |reader| sweep::queues_to_expire(reader)).await?
        {
            let resource = queue.resource.clone();
            let removed = self.writer.write(None, move |tx| sweep::expire(tx, &queue)).await?;
            more |= self.expiries.note(&resource, removed);
        }
        self.writer.write(None, |tx| envelopes::drop_spare(tx)).await?;
        // Finding expired messages is the costly part, so the other steps run several times for
        // each search.
        for _ in 0..qferry_sql::SWEEP_STEPS {
            let tidy =
                |tx: &mut Transaction| Ok(sweep::forget_markers(tx)? | sweep::empty_trash(tx)?);
            if !self.writer.write(None, tidy).await? {
                return Ok(self.expiries.report(more));
            }
        }
        Ok(self.expiries.report(true))
    }

    async fn ping(&self) -> Result<()> {
        self.writer.write(None, |_| Ok(())).await
    }
}

/// With the message's row and its entries in the indexes.
fn stored_size(envelope: &[u8]) -> u64 {
    envelope.len() as u64 + 256
}

fn bytes_of(messages: &[Ingested]) -> Option<u64> {
    Some(messages.iter().map(|one| stored_size(&one.message.envelope)).sum())
}

#[async_trait]
impl Handover for Sqlite {
    async fn take_over(&self, queue: &Queue, copies: &[Ingested]) -> Result<()> {
        let (queue, all) = (self.own(queue)?, copies.to_vec());
        let take = move |tx: &mut Transaction| {
            let all = tx.clock.arriving(&queue, &all);
            block_on(handover::take_over(tx, &queue, &all))
        };
        self.writer.write(bytes_of(copies), take).await
    }

    async fn groups(&self, queue: &Queue, most: usize) -> Result<Vec<String>> {
        let queue = self.own(queue)?;
        self.writer.write(None, move |tx| block_on(handover::group_names(tx, &queue, most))).await
    }

    async fn dedup_records(
        &self,
        queue: &Queue,
        after: &str,
    ) -> Result<(Vec<DedupRecord>, Option<String>)> {
        let (queue, after) = (self.own(queue)?, after.to_owned());
        let read =
            move |tx: &mut Transaction| block_on(handover::dedup_records(tx, &queue, &after));
        self.writer.write(None, read).await
    }

    async fn retire_if_empty(&self, queue: &Queue) -> Result<bool> {
        let queue = self.own(queue)?;
        self.writer.write(None, move |tx| queues::retire_if_empty(tx, &queue)).await
    }

    async fn confirm_ingest(&self, queue: &Queue, keys: &[String]) -> Result<()> {
        let (queue, keys) = (self.own(queue)?, keys.to_vec());
        self.writer
            .write(None, move |tx| block_on(qferry_sql::confirm_ingest(tx, &queue, &keys)))
            .await
    }
}

#[async_trait]
impl Topics for Sqlite {
    async fn publish(&self, topic: &Queue, messages: &[Published]) -> Result<Vec<Accepted>> {
        let (topic, all) = (self.own(topic)?, messages.to_vec());
        let size = |one: &Published| {
            let copies = one.outboxes.len() as u64 + u64::from(one.archived);
            stored_size(&one.message.envelope) * copies
        };
        let bytes = Some(all.iter().map(size).sum());
        self.writer.write(bytes, move |tx| block_on(qferry_sql::publish(tx, &topic, &all))).await
    }
}

#[async_trait]
impl Inspect for Sqlite {
    /// Through the writer, which shows nothing that is not yet on disk.
    async fn browse(
        &self,
        queue: &Queue,
        (sent_at, id): (Micros, Uuid),
        most: usize,
    ) -> Result<Vec<Message>> {
        let queue = self.own(queue)?;
        let browse = move |tx: &mut Transaction| {
            let after = (tx.clock.to_store(sent_at), id);
            let mut messages = block_on(qferry_sql::browse(tx, &queue, after, most))?;
            messages.iter_mut().for_each(|message| tx.clock.leaving(message));
            Ok(messages)
        };
        self.writer.write(None, browse).await
    }

    async fn look(&self, queue: &Queue, look: &Look) -> Result<Looked> {
        let (own, mut look) = (self.own(queue)?, look.clone());
        let read = move |reader: &mut Transaction| {
            // An envelope's row is used again once its message is deleted, so the messages and the
            // envelopes must be read from one snapshot.
            let _snapshot = reader.connection.unchecked_transaction().classify()?;
            let clock = reader.clock;
            look.after.0 = clock.to_store(look.after.0);
            let mut looked = block_on(qferry_sql::look(reader, &own, &look))?;
            looked.examined.iter_mut().for_each(|(time, _)| *time = clock.to_machine(*time));
            looked.found.iter_mut().for_each(|seen| clock.leaving(&mut seen.message));
            Ok(looked)
        };
        self.readers.read("searches", read).await
    }

    async fn seize(
        &self,
        queue: &Queue,
        message: &Message,
        seconds: u32,
    ) -> Result<Option<Seized>> {
        let (queue, message) = (self.own(queue)?, message.clone());
        let seize = move |tx: &mut Transaction| {
            let message =
                Message { sent_at: tx.clock.to_store(message.sent_at), ..message.clone() };
            let mut seized = block_on(qferry_sql::seize(tx, &queue, &message, seconds))?;
            seized.iter_mut().for_each(|it| tx.clock.leaving(&mut it.delivery.message));
            Ok(seized)
        };
        self.writer.write(None, seize).await
    }

    async fn oldest(&self, queue: &Queue) -> Result<Option<Micros>> {
        let own = self.own(queue)?;
        let oldest = move |reader: &mut Transaction| {
            let sent_at = block_on(qferry_sql::oldest(reader, &own))?;
            Ok(sent_at.map(|time| reader.clock.to_machine(time)))
        };
        self.readers.read(&queue.resource, oldest).await
    }

    async fn blocked_groups(&self, queue: &Queue, most: usize) -> Result<Vec<BlockedGroup>> {
        let own = self.own(queue)?;
        let blocked = move |reader: &mut Transaction| {
            let mut groups = block_on(qferry_sql::blocked_groups(reader, &own, most))?;
            groups.iter_mut().for_each(|group| group.until = reader.clock.to_machine(group.until));
            Ok(groups)
        };
        self.readers.read(&queue.resource, blocked).await
    }
}
