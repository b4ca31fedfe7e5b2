//! Storing messages, in as few transfers as the broker's limits allow.

use super::OpenQueue;
use crate::client::{BrokerMessage, Sender};
use aws_lc_rs::digest;
use futures::future::join_all;
use qferry_contract::{DedupScope, Error, ErrorKind, Ingested, Outgoing, Queue, Result, envelope};
use std::collections::{BTreeMap, HashSet};

/// Kept for a message's AMQP header and properties, which count towards its size.
const PROPERTY_BYTES: usize = 1024;
/// Standard's limit. Premium's large messages cannot be batched (`service-bus-premium-messaging`).
const BATCH_BYTES: usize = 256 << 10;
/// The limit on a transaction, which a batch is on a partitioned entity (`service-bus-quotas`).
const BATCH_MESSAGES: usize = 100;

/// Messages that are stored together, with the places of the entries that they stand for.
#[derive(Default)]
struct Batch {
    natives: Vec<BrokerMessage>,
    places: Vec<usize>,
    bytes: usize,
}

impl OpenQueue {
    pub async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<()>>> {
        let (generation, now) = (self.generation.live().await?, self.shared.host.clock.now());
        let native = |message: &Outgoing| {
            let id = match (queue.fifo, &message.dedup_id) {
                (Some(fifo), Some(id)) => {
                    let scope =
                        message.group.as_ref().filter(|_| fifo.dedup_scope == DedupScope::Group);
                    hashed(&format!("send {generation} {} {id}", scope.map_or("", |group| group)))
                }
                _ => message.id.to_string(),
            };
            native_of(queue, &message.sent_at(now), id, generation)
        };
        self.store(messages.iter().map(native).collect()).await
    }

    pub async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let generation = self.generation.live().await?;
        // The id alone would drop a message that was moved away and came back within the window.
        let native = |one: &Ingested| {
            let (id, sent_at, receives) =
                (one.message.id, one.message.sent_at, one.message.receives);
            let id = hashed(&format!("ingest {generation} {id} {sent_at} {receives}"));
            native_of(queue, one, id, generation)
        };
        self.store(messages.iter().map(native).collect()).await?.into_iter().collect()
    }

    async fn store(&self, natives: Vec<BrokerMessage>) -> Result<Vec<Result<()>>> {
        let sender = self.sender.get(self.shared.namespace.sender(&self.name)).await?;
        let mut outcomes = vec![Ok(()); natives.len()];
        let mut chains = BTreeMap::<_, Vec<Batch>>::new();
        let mut seen = HashSet::new();
        for (place, (native, outcome)) in natives.into_iter().zip(&mut outcomes).enumerate() {
            *outcome = self.check_size(&sender, &native);
            if outcome.is_ok() {
                let is_repeat = !seen.insert((native.session.clone(), native.id.clone()));
                add(chains.entry(native.session.clone()).or_default(), place, native, is_repeat);
            }
        }
        // Only a session's batches wait for each other.
        let unordered = chains.remove(&None).into_iter().flatten().map(|batch| vec![batch]);
        // In the order of the call, so that of two groups with one dedup id the first is kept.
        let mut chains: Vec<_> = chains.into_values().chain(unordered).collect();
        chains.sort_by_key(|chain| chain.first().and_then(|batch| batch.places.first().copied()));
        let sends: Vec<_> = chains.iter().map(|chain| send_in_order(&sender, chain)).collect();
        for (place, error) in join_all(sends).await.into_iter().flatten() {
            outcomes.get_mut(place).into_iter().for_each(|it| *it = Err(error.clone()));
        }
        Ok(outcomes)
    }

    fn check_size(&self, sender: &Sender, native: &BrokerMessage) -> Result<()> {
        let tier = self.shared.tier;
        let most = tier.max_message_bytes().min(sender.max_message_bytes().unwrap_or(u64::MAX));
        let (limit, bytes) = ((most as usize).saturating_sub(PROPERTY_BYTES), native.body.len());
        if bytes <= limit {
            return Ok(());
        }
        let message = format!(
            "this queue on Service Bus {tier:?} takes messages of {limit} bytes once encoded, \
             and this one has {bytes}"
        );
        Err(Error::new(ErrorKind::Refused, message))
    }
}

fn native_of(queue: &Queue, one: &Ingested, id: String, generation: i64) -> BrokerMessage {
    BrokerMessage {
        id,
        session: one.message.group.clone().filter(|_| queue.fifo.is_some()),
        scheduled_for: one.not_before.map(|micros| (micros + 999) / 1000),
        generation: Some(generation),
        body: envelope::pack(&one.message),
    }
}

/// A `MessageId` has at most 128 characters, and a group and a dedup id each may have as many.
/// Neither has a space.
fn hashed(text: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
}

/// A duplicate within the call is not sent, and gets the outcome of the batch before it: Microsoft
/// does not say that duplicate detection looks within a batch.
fn add(chain: &mut Vec<Batch>, place: usize, native: BrokerMessage, is_repeat: bool) {
    let bytes = native.body.len() + PROPERTY_BYTES;
    let has_room = |batch: &Batch| {
        batch.natives.len() < BATCH_MESSAGES && batch.bytes + bytes + PROPERTY_BYTES <= BATCH_BYTES
    };
    if !is_repeat && !chain.last().is_some_and(has_room) {
        chain.push(Batch::default());
    }
    if let Some(batch) = chain.last_mut() {
        batch.places.push(place);
        if !is_repeat {
            batch.natives.push(native);
            batch.bytes += bytes;
        }
    }
}

/// Returns the entries that failed. What follows a failure is not sent, or it would overtake.
async fn send_in_order(sender: &Sender, chain: &[Batch]) -> Vec<(usize, Error)> {
    let (mut failed, mut stopped) = (Vec::new(), None);
    for batch in chain {
        let error = match &stopped {
            Some(error) => Error { may_have_happened: false, ..Error::clone(error) },
            None => match sender.send(&batch.natives).await {
                Ok(()) => continue,
                Err(fault) => stopped.insert(Error::from(fault)).clone(),
            },
        };
        failed.extend(batch.places.iter().map(|place| (*place, error.clone())));
    }
    failed
}
