//! Sends numbered messages, and repeats each batch until it is acknowledged.

use super::caller::{Batch, Caller};
use super::fan_out;
use super::shared::{SECOND, Shared, pause};
use crate::lean::Form;
use anyhow::{Result, bail, ensure};
use qferry_checker::history::{Id, Sent, Time};
use rand::RngExt;
use rand::rngs::StdRng;
use serde::Serialize;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

/// No other producer sends to these, so the order of a group's sends is known.
const GROUPS_EACH: usize = 32;
/// Producers slow down beyond this backlog, so that faults meet consumers at work too.
const BACKLOG: u64 = 10_000;
/// With the longest outage on top, a repeat is still within the five minutes of deduplication.
const OLDEST_REPEAT: Time = 100 * SECOND;
const REMEMBERED_BATCHES: usize = 1_000;

/// A batch's messages, each with one of the producer's own groups.
type Placed = Vec<(Id, usize)>;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SendBatch<'a> {
    queue_url: &'a str,
    entries: Vec<SendEntry>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SendEntry {
    id: String,
    #[serde(skip)]
    message: Id,
    message_body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_group_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_deduplication_id: Option<String>,
}

pub struct Producer {
    first_group: u32,
    /// The last message of each group.
    last: [Option<Id>; GROUPS_EACH],
    /// When each was asked and answered, oldest first.
    recent: VecDeque<(Range<Time>, Placed)>,
    /// The time of the latest cut after which it has repeated sends.
    before_cut: Time,
    caller: Caller,
    rng: StdRng,
}

impl Producer {
    pub fn new(number: usize, caller: Caller, rng: StdRng) -> Self {
        let first_group = (number * GROUPS_EACH) as u32;
        Self {
            first_group,
            last: [None; GROUPS_EACH],
            recent: VecDeque::new(),
            before_cut: 0,
            caller,
            rng,
        }
    }

    pub async fn run(mut self, shared: &Shared) -> Result<Vec<Sent>> {
        let mut sent = Vec::new();
        while let Some(ids) = take_ids(shared).await {
            self.repeat_across_cut(shared).await?;
            sent.extend(self.send(shared, ids).await?);
            for _ in 0..100 {
                let most = BACKLOG + shared.backlog.load(SeqCst);
                if shared.acknowledged.load(SeqCst) > shared.deliveries.load(SeqCst) + most {
                    pause().await;
                }
            }
        }
        Ok(sent)
    }

    /// After a cut, sends the oldest and the newest batch from before it again.
    /// The queue must drop them, so they are no part of the history.
    async fn repeat_across_cut(&mut self, shared: &Shared) -> Result<()> {
        let cut = shared.before_cut.load(SeqCst);
        if std::mem::replace(&mut self.before_cut, cut) == cut || !shared.fifo() {
            return Ok(());
        }
        let oldest = shared.now().saturating_sub(OLDEST_REPEAT);
        let mut earlier =
            self.recent.iter().filter(|(span, _)| span.start >= oldest && span.end <= cut);
        let chosen = [earlier.next(), earlier.next_back()].map(|it| it.cloned());
        for (_, placed) in chosen.into_iter().flatten() {
            let entries = self.post(shared, &placed).await?.entries;
            ensure!(entries.iter().all(|entry| entry.confirmed), "a repeated send was rejected");
            shared.repeats.fetch_add(entries.len() as u64, SeqCst);
        }
        Ok(())
    }

    async fn post(&mut self, shared: &Shared, placed: &Placed) -> Result<Batch> {
        let group = |own: usize| shared.fifo().then_some(self.first_group + own as u32);
        let entries = |open: &[usize]| -> Vec<SendEntry> {
            let entry = |(number, &(id, own)): (usize, &(Id, usize))| SendEntry {
                id: number.to_string(),
                message: id,
                message_body: shared.body(id),
                message_group_id: group(own).map(|group| group.to_string()),
                message_deduplication_id: shared.fifo().then(|| id.to_string()),
            };
            open.iter().filter_map(|&at| placed.get(at)).enumerate().map(entry).collect()
        };
        if let Some(arn) = &shared.topic_arn {
            let request = |open: &[usize]| publish_batch(arn, entries(open));
            self.caller.batch("PublishBatch", placed.len(), request).await
        } else {
            let queue_url = &shared.queue_url;
            let request = |open: &[usize]| SendBatch { queue_url, entries: entries(open) };
            self.caller.batch("SendMessageBatch", placed.len(), request).await
        }
    }

    /// Sends one batch, in which two groups are interleaved.
    async fn send(&mut self, shared: &Shared, ids: Range<Id>) -> Result<Vec<Sent>> {
        let pair = [(); 2].map(|()| self.rng.random_range(0..GROUPS_EACH));
        let placed: Placed = ids.map(|id| (id, pair[self.rng.random_range(0..2)])).collect();
        let asked = shared.now();
        let batch = self.post(shared, &placed).await?;
        if self.recent.len() >= REMEMBERED_BATCHES {
            self.recent.pop_front();
        }
        self.recent.push_back((asked..shared.now(), placed.clone()));
        let (before, mut sent) = (self.last, Vec::new());
        for ((id, own), entry) in placed.into_iter().zip(batch.entries) {
            if let Some(why) = entry.rejection {
                bail!("the send of message {id} was rejected: {why}");
            }
            let latest = self.last[own].replace(id);
            sent.push(Sent {
                id,
                group: if shared.fifo() { self.first_group + own as u32 } else { 0 },
                follows: if batch.split { before[own] } else { latest },
                acknowledged: entry.confirmed,
                uncertain_tries: entry.uncertain_tries,
            });
        }
        shared.acknowledged.fetch_add(sent.len() as u64, SeqCst);
        Ok(sent)
    }
}

fn publish_batch(topic_arn: &str, entries: Vec<SendEntry>) -> Form {
    let mut form = Form::of_topic(topic_arn);
    for (position, entry) in entries.into_iter().enumerate() {
        let fields = [
            ("Id", Some(entry.id)),
            ("Message", Some(entry.message_body)),
            ("MessageGroupId", entry.message_group_id),
            ("MessageDeduplicationId", entry.message_deduplication_id),
        ];
        for (name, value) in fields {
            value.iter().for_each(|value| form.add_to_entry(position, name, value));
        }
        fan_out::add_attributes(&mut form, position, entry.message);
    }
    form
}

/// The next batch of ids, once the limit on sends allows it.
async fn take_ids(shared: &Shared) -> Option<Range<Id>> {
    loop {
        let send_limit = shared.send_limit.load(SeqCst);
        let end = |first: Id| first.saturating_add(10).min(send_limit);
        match shared.next_id.fetch_update(SeqCst, SeqCst, |it| (it < send_limit).then(|| end(it))) {
            Ok(first) => return Some(first..end(first)),
            Err(next) if next >= shared.messages => return None,
            Err(_) => pause().await,
        }
    }
}
