//! Sends and ingests, both through SendMessageBatch.

use crate::backend::{AT_ONCE, Aws, MOST_ENTRIES};
use crate::{error, message};
use aws_sdk_sqs::types::builders::SendMessageBatchRequestEntryBuilder as EntryBuilder;
use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use qferry_contract::{
    Accepted, Error, ErrorKind, Ingested, MAX_DELAY_SECONDS, Outgoing, Queue, Result, seconds,
};
use std::collections::HashMap;
use uuid::Uuid;

const ACTION: &str = "SendMessageBatch";

/// SQS takes 1 MiB in a batch, and took this much until 2025, as other servers still do.
const BATCH_BYTES: usize = 256 << 10;

#[derive(Clone)]
struct Entry {
    native: EntryBuilder,
    bytes: usize,
}

impl Aws {
    pub(crate) async fn send_all(
        &self,
        queue: &Queue,
        messages: &[Outgoing],
    ) -> Result<Vec<Result<Accepted>>> {
        let (url, mut entries) = (self.url_of(&queue.resource).await?, Vec::new());
        for Outgoing { envelope, group, dedup_id, delay_seconds, .. } in messages {
            entries
                .push(self.entry(queue, envelope, group, dedup_id.clone(), *delay_seconds).await?);
        }
        let outcomes = match queue.fifo {
            Some(_) => self.post_in_order(&url, entries).await,
            None => self.post_side_by_side(&url, entries).await,
        };
        let is_fenced = |it: &Result<_>| it.as_ref().is_err_and(|it| it.kind == ErrorKind::Fenced);
        if outcomes.iter().any(is_fenced) { Err(Error::fenced()) } else { Ok(outcomes) }
    }

    /// SQS gives each message a new id, send time and receive count.
    pub(crate) async fn ingest_all(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let (url, now) = (self.url_of(&queue.resource).await?, self.host.clock.now());
        // One entry of a batch can fail alone, so a batch has at most one of each FIFO group.
        let (mut rounds, mut depths) = (Vec::<Vec<_>>::new(), HashMap::new());
        for Ingested { message, not_before } in messages {
            let key = Uuid::new_v5(&message.id, queue.resource.as_bytes());
            if self.ingested.lock().contains(&key) {
                continue;
            }
            let delay = delay_for(queue, not_before.map_or(0, |time| time - now))?;
            // Not the sender's id: two messages of one backlog can share that, five minutes apart.
            let dedup_id = queue.fifo.map(|_| message.id.to_string());
            let entry =
                self.entry(queue, &message.envelope, &message.group, dedup_id, delay).await?;
            let depth: &mut usize = depths.entry(&message.group).or_default();
            rounds.resize_with(rounds.len().max(*depth + 1), Vec::new);
            rounds[*depth].push((key, entry));
            *depth += usize::from(queue.fifo.is_some());
        }
        for round in rounds {
            let (keys, entries): (Vec<_>, Vec<_>) = round.into_iter().unzip();
            let outcomes = self.post_side_by_side(&url, entries).await;
            let stored = keys.into_iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
            stored.for_each(|(key, _)| self.ingested.lock().add(key));
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(())
    }

    async fn entry(
        &self,
        queue: &Queue,
        envelope: &Bytes,
        group: &Option<String>,
        dedup_id: Option<String>,
        delay_seconds: u32,
    ) -> Result<Entry> {
        let content = self.host.keys.open(envelope).await.map_err(|why| {
            let kind = if why.is_sound() { ErrorKind::Unavailable } else { ErrorKind::Refused };
            Error::new(kind, format!("a message cannot be given to SQS: {why}"))
        })?;
        let bytes = message::counted_bytes(&content);
        let native = (message::entry_for(content)?.set_message_group_id(group.clone()))
            .set_message_deduplication_id(dedup_id)
            // A FIFO queue applies its own delay, and takes no other.
            .set_delay_seconds(queue.fifo.is_none().then_some(delay_seconds as i32));
        Ok(Entry { native, bytes })
    }

    async fn post_side_by_side(&self, url: &str, entries: Vec<Entry>) -> Vec<Result<Accepted>> {
        let posts: Vec<_> = batches(entries).into_iter().map(|it| self.post(url, it)).collect();
        stream::iter(posts).buffered(AT_ONCE).concat().await
    }

    /// What follows an entry that will be tried again is held back, so that it cannot overtake.
    async fn post_in_order(&self, url: &str, entries: Vec<Entry>) -> Vec<Result<Accepted>> {
        let (count, mut outcomes) = (entries.len(), Vec::new());
        for round in rounds(batches(entries)) {
            for mut answers in join_all(round.into_iter().map(|it| self.post(url, it))).await {
                // A repeat of these would land behind later ones, so their senders must be told.
                let overtaken = answers.iter().rposition(Result::is_ok).unwrap_or(0);
                for error in answers.iter_mut().take(overtaken).filter_map(|it| it.as_mut().err()) {
                    if error.is_retryable(true) {
                        error.kind = ErrorKind::Failed;
                    }
                }
                outcomes.extend(answers);
            }
            let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
            if let Some(error) = errors.find(|error| error.is_retryable(true)).cloned() {
                outcomes.resize(count, Err(Error { may_have_happened: false, ..error }));
                break;
            }
        }
        outcomes
    }

    async fn post(&self, url: &str, batch: Vec<Entry>) -> Vec<Result<Accepted>> {
        let count = batch.len();
        let answer = async {
            let mut request = self.sqs.send_message_batch().queue_url(url);
            for (at, entry) in batch.into_iter().enumerate() {
                let entry = entry.native.id(at.to_string()).build();
                request = request.entries(entry.map_err(message::incomplete)?);
            }
            self.call(ACTION, request.send()).await
        };
        let answer = answer.await;
        let outcome = |at: usize| {
            let (answer, id) = (answer.as_ref().map_err(Clone::clone)?, at.to_string());
            if let Some(sent) = answer.successful().iter().find(|entry| entry.id() == id) {
                let sequence = sent.sequence_number().and_then(|number| number.parse().ok());
                return Ok(Accepted { id: message::id_from(sent.message_id()), sequence });
            }
            let failed = answer.failed().iter().find(|entry| entry.id() == id);
            Err(failed.map_or_else(|| error::left_out(ACTION), |it| error::of_entry(ACTION, it)))
        };
        (0..count).map(outcome).collect()
    }
}

/// The delay that keeps a message back for at least `wait` microseconds.
fn delay_for(queue: &Queue, wait: i64) -> Result<u32> {
    let most = if queue.fifo.is_some() { queue.delay_seconds } else { MAX_DELAY_SECONDS };
    // The time may come from a clock that is a little ahead of ours.
    if wait > seconds(most + 1) {
        let message = format!("SQS can hold this message back for at most {most} s");
        return Err(Error::new(ErrorKind::Refused, message));
    }
    Ok((((wait.max(0) + seconds(1) - 1) / seconds(1)) as u32).min(most))
}

/// Consecutive FIFO batches that may be posted side by side: they share no group and no
/// deduplication id.
fn rounds(batches: Vec<Vec<Entry>>) -> Vec<Vec<Vec<Entry>>> {
    let are_related = |Entry { native: a, .. }: &Entry, Entry { native: b, .. }: &Entry| {
        a.get_message_group_id() == b.get_message_group_id()
            || a.get_message_deduplication_id() == b.get_message_deduplication_id()
    };
    let mut rounds: Vec<Vec<Vec<Entry>>> = Vec::new();
    for batch in batches {
        let follows = |earlier| batch.iter().any(|entry| are_related(earlier, entry));
        match rounds.last() {
            Some(round) if round.len() < AT_ONCE && !round.iter().flatten().any(follows) => {}
            _ => rounds.push(Vec::new()),
        }
        if let Some(round) = rounds.last_mut() {
            round.push(batch);
        }
    }
    rounds
}

fn batches(entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    let (mut all, mut bytes) = (Vec::<Vec<Entry>>::new(), 0);
    for entry in entries {
        bytes += entry.bytes;
        match all.last_mut().filter(|last| last.len() < MOST_ENTRIES && bytes <= BATCH_BYTES) {
            Some(last) => last.push(entry),
            None => {
                bytes = entry.bytes;
                all.push(vec![entry]);
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of batches in each round. An entry is a letter for its group, and one for its
    /// deduplication id.
    fn round_sizes(batches: &[&[&str]]) -> Vec<usize> {
        let entry = |ids: &&str| {
            let native = EntryBuilder::default().message_group_id(&ids[..1]);
            Entry { native: native.message_deduplication_id(&ids[1..]), bytes: 1 }
        };
        let batches = batches.iter().map(|batch| batch.iter().map(entry).collect()).collect();
        rounds(batches).iter().map(Vec::len).collect()
    }

    #[test]
    fn a_fifo_batch_waits_only_for_one_with_its_group_or_its_deduplication_id() {
        assert_eq!(round_sizes(&[&["a1", "a2"], &["b3"], &["c4"]]), [3]);
        assert_eq!(round_sizes(&[&["a1"], &["b2"], &["c3", "a4"], &["d5"]]), [2, 2]);
        assert_eq!(round_sizes(&[&["a1"], &["b1"]]), [1, 1]);
    }
}
