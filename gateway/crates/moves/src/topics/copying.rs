//! Copying what the source holds, once nothing is added to it. The source is only read, so a
//! notification that waits for a retry is copied too, and a group keeps its sequence numbers.

use super::task::{Cursor, TopicTask};
use crate::job::Held;
use crate::state::Moves;
use qferry_contract::dedup::ingest_key;
use qferry_contract::{Claim, Counts, Ingested, Message, Queue};
use qferry_control::records::{Placement, TopicMove};
use qferry_engine::topics::LiveTopic;
use uuid::Uuid;

const PAGE: usize = 500;

/// A subscription that has ended since the cut needs no copies.
pub async fn notifications(
    moves: &Moves,
    job: &Held<TopicTask>,
    topic: &LiveTopic,
    moving: &TopicMove,
) -> anyhow::Result<()> {
    let resumed = job.state.lock().cursor.clone().map(|it| it.resource);
    let start = moving.sources.iter().position(|it| Some(&it.resource) == resumed.as_ref());
    for source in moving.sources.iter().skip(start.unwrap_or(0)) {
        if let Some(subscription) = topic.subscription(source.id) {
            Copier { moves, job, topic, source, target: &subscription.outbox, is_archive: false }
                .run()
                .await?;
        }
    }
    Ok(())
}

pub async fn archive(
    moves: &Moves,
    job: &Held<TopicTask>,
    topic: &LiveTopic,
    moving: &TopicMove,
) -> anyhow::Result<()> {
    let source = moving.sources.iter().find(|it| it.id == topic.record.placement.id);
    let Some(source) = source.filter(|_| topic.settings.archive_days.is_some()) else {
        return Ok(());
    };
    Copier { moves, job, topic, source, target: &topic.native, is_archive: true }.run().await
}

struct Copier<'a> {
    moves: &'a Moves,
    job: &'a Held<TopicTask>,
    topic: &'a LiveTopic,
    source: &'a Placement,
    target: &'a Queue,
    is_archive: bool,
}

impl Copier<'_> {
    async fn run(&self) -> anyhow::Result<()> {
        let Self { moves, job, topic, source, target, .. } = *self;
        let (from, to) =
            (moves.catalog.backends.get(&source.backend)?, &topic.state.client.backend);
        let original =
            Queue { resource: source.resource.clone(), epoch: source.epoch, ..target.clone() };
        let saved = job.state.lock().cursor.clone().filter(|it| it.resource == source.resource);
        let start =
            Cursor { resource: source.resource.clone(), after: (0, Uuid::nil()), copied: 0 };
        let mut cursor = saved.unwrap_or(start.clone());
        loop {
            let bytes = Claim::BYTE_BUDGET as usize;
            let _room = from.budget.background.take(bytes, bytes, bytes).await?;
            let page = from.call(true, |it| it.browse(&original, cursor.after, PAGE)).await?;
            let Some(last) = page.last() else { break };
            (cursor.after, cursor.copied) =
                ((last.sent_at, last.id), cursor.copied + page.len() as u64);
            let copies: Vec<_> = page.into_iter().map(|it| self.copy_of(it)).collect();
            to.call(true, |it| it.ingest(target, &copies)).await?;
            job.state.lock().cursor = Some(cursor.clone());
            job.state.lock().copied += copies.len() as u64;
            job.checkpoint(&moves.catalog.store).await?;
            if self.is_archive {
                // Otherwise the record of each copy would be kept for as long as the archive is.
                let keys: Vec<_> = copies.iter().map(|it| ingest_key(&it.message)).collect();
                to.call(true, |it| it.confirm_ingest(target, &keys)).await?;
            }
        }
        // The cursor is a time, so setting the machine's clock between two pages could skip some.
        let Counts { visible, in_flight, delayed } =
            from.call(true, |it| it.counts(&original)).await?;
        let held: u64 = [visible, in_flight, delayed].into_iter().flatten().sum();
        if held > cursor.copied {
            job.state.lock().cursor = Some(start);
            anyhow::bail!(
                "the source holds {held} messages and {} were read, so it is read again",
                cursor.copied
            );
        }
        Ok(())
    }

    fn copy_of(&self, mut message: Message) -> Ingested {
        // A FIFO copy counts as claimed once, since a worker at the source may yet deliver it. The
        // count is fixed because it is part of the key by which the target knows a repeat.
        if self.target.fifo.is_some() && !self.is_archive {
            message.receives = 1;
        }
        Ingested { message, not_before: None }
    }
}
