//! One round trip for the plain case: messages with no group. The functions are in the migrations.

use crate::cursor::{LEEWAY, Search};
use crate::database::Database;
use crate::error::Classify;
use crate::pool::Query;
use crate::shared_statements::Shared;
use crate::tables::column;
use bytes::Bytes;
use qferry_contract::{
    Claim, Claimed, Delivery, Error, Ingested, Message, Micros, Outgoing, Published, Queue, Result,
    Sequence, seconds,
};
use qferry_sql::{Arrival, MessageKey, Proof};
use sqlx::Row;
use sqlx::postgres::PgRow;
use std::collections::BTreeMap;
use std::time::Duration;

/// A call on one queue.
pub struct On<T> {
    resource: String,
    epoch: i64,
    entries: Vec<T>,
    /// For a claim: the receive count at which a message is due for its dead-letter queue.
    max_receives: i64,
    /// For a claim: where it looks for messages.
    search: Search,
}

impl<T> On<T> {
    pub fn queue(queue: &Queue, entries: Vec<T>) -> Self {
        let (resource, epoch) = (queue.resource.clone(), queue.epoch.into());
        Self { resource, epoch, entries, max_receives: i64::MAX, search: Search::EVERYWHERE }
    }
}

/// Calls `function`, with the queues as its first two arguments.
fn on_queues<T>(database: &Database, function: &str, calls: &[On<T>]) -> Query {
    (database.call(function))
        .bind(column(calls, |call| call.resource.as_str()))
        .bind(column(calls, |call| call.epoch))
}

fn counts<T>(calls: &[On<T>]) -> Vec<i64> {
    column(calls, |call| call.entries.len() as i64)
}

/// Every entry, with the position of its call from 1.
fn entries<T>(calls: &[On<T>]) -> Vec<(i64, &T)> {
    let numbered = (1..).zip(calls);
    numbered.flat_map(|(owner, call)| call.entries.iter().map(move |it| (owner, it))).collect()
}

async fn run_for_array(database: &Database, query: Query) -> Result<Vec<Option<i64>>> {
    let rows = database.run(query).await?;
    rows.first().map_or(Ok(Vec::new()), |row| row.try_get(0)).classify()
}

/// Runs a function that returns the positions of the receipts whose messages it deleted.
pub async fn run_deletes(database: &Database, query: Query, receipts: usize) -> Result<Vec<bool>> {
    let mut deleted = vec![false; receipts];
    for position in run_for_array(database, query).await?.into_iter().flatten() {
        if let Some(done) = deleted.get_mut(position as usize - 1) {
            *done = true;
        }
    }
    Ok(deleted)
}

fn weight_of(envelope: &[u8]) -> usize {
    1 + envelope.len() / 8192
}

/// The functions return each queue's generation, or null if the queue is fenced.
fn unless_fenced(generations: Vec<Option<i64>>) -> Vec<Result<()>> {
    generations.into_iter().map(|it| it.map(drop).ok_or_else(Error::fenced)).collect()
}

/// Calls `function`, with the arguments of `send_all` up to the envelopes.
fn sending<T>(
    database: &Database,
    function: &str,
    calls: &[On<T>],
    message_of: impl Fn(&T) -> &Outgoing,
) -> Query {
    let (all, mut arrivals) = (entries(calls), Vec::new());
    for On { entries, .. } in calls {
        let arrival = |(position, one)| Arrival::of(message_of(one), position, entries.len());
        arrivals.extend(entries.iter().enumerate().map(arrival));
    }
    on_queues(database, function, calls)
        .bind(counts(calls))
        .bind(column(&all, |(owner, _)| *owner))
        .bind(column(&all, |(_, one)| message_of(one).id))
        .bind(column(&arrivals, |arrival| arrival.sent))
        .bind(column(&arrivals, |arrival| arrival.visible.max(-LEEWAY)))
}

impl Shared for On<Outgoing> {
    type Outcome = Result<()>;

    fn weight(&self) -> usize {
        self.entries.iter().map(|message| weight_of(&message.envelope)).sum()
    }

    async fn run(database: &Database, calls: &[Self]) -> Result<Vec<Result<()>>> {
        let query = sending(database, "send_all($1, $2, $3, $4, $5, $6, $7, $8)", calls, |it| it)
            .bind(column(&entries(calls), |(_, message)| &message.envelope[..]));
        run_for_array(database, query).await.map(unless_fenced)
    }
}

/// For a standard topic with no archive. An outbox that is fenced is passed over.
pub async fn publish(database: &Database, topic: &Queue, all: &[Published]) -> Result<()> {
    let mut outboxes = BTreeMap::new();
    for (number, Published { message, outboxes: matched, .. }) in (1_i32..).zip(all) {
        for outbox in matched {
            let call = outboxes.entry(&outbox.resource);
            call.or_insert_with(|| On::queue(outbox, Vec::new())).entries.push((number, message));
        }
    }
    let calls: Vec<_> = outboxes.into_values().collect();
    // Each envelope travels once, and the server repeats it for each outbox.
    let function = "publish_all($1, $2, $3, $4, $5, $6, $7,
        ARRAY(SELECT ($8::bytea[])[number] FROM unnest($9::integer[]) number), $10, $11)";
    let query = sending(database, function, &calls, |(_, message)| message)
        .bind(column(all, |one| &one.message.envelope[..]))
        .bind(column(&entries(&calls), |(_, (number, _))| *number));
    let rows = database.run(query.bind(&topic.resource).bind(i64::from(topic.epoch))).await?;
    let stored = rows.first().map(|row| row.try_get::<Option<Vec<Option<i64>>>, _>(0));
    stored.transpose().classify()?.flatten().map(drop).ok_or_else(Error::fenced)
}

impl Shared for On<Ingested> {
    type Outcome = Result<()>;

    fn weight(&self) -> usize {
        self.entries.iter().map(|one| weight_of(&one.message.envelope)).sum()
    }

    async fn run(database: &Database, calls: &[Self]) -> Result<Vec<Result<()>>> {
        let (all, function) =
            (entries(calls), "ingest_all($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)");
        let messages = column(&all, |(_, one)| &one.message);
        let query = on_queues(database, function, calls)
            .bind(column(&all, |(owner, _)| *owner))
            .bind(column(&messages, |message| message.id))
            .bind(column(&messages, |message| message.sent_at))
            .bind(column(&all, |(_, one)| one.not_before))
            .bind(column(&messages, |message| i64::from(message.receives)))
            .bind(column(&messages, |message| message.first_received_at))
            .bind(column(&messages, |message| message.dead_letter_source.as_deref()))
            .bind(column(&messages, |message| &message.envelope[..]));
        run_for_array(database, query).await.map(unless_fenced)
    }
}

impl Shared for On<Proof> {
    /// For each receipt, whether it deleted its message. On a fenced queue, none did.
    type Outcome = Vec<bool>;

    fn weight(&self) -> usize {
        self.entries.len()
    }

    async fn run(database: &Database, calls: &[Self]) -> Result<Vec<Vec<bool>>> {
        let all = entries(calls);
        let query = on_queues(database, "delete_all($1, $2, $3, $4, $5, $6)", calls)
            .bind(column(&all, |(owner, _)| *owner))
            .bind(column(&all, |(_, proof)| proof.key.sent_at))
            .bind(column(&all, |(_, proof)| proof.key.id))
            .bind(column(&all, |(_, proof)| proof.claimed_at));
        let mut deleted = run_deletes(database, query, all.len()).await?.into_iter();
        Ok(calls.iter().map(|call| deleted.by_ref().take(call.entries.len()).collect()).collect())
    }
}

/// Room for one message in a receive's answer.
pub struct Slot {
    receive: usize,
    hide_for: Micros,
}

/// The receive count at which a message is due for its dead-letter queue.
pub fn max_receives(claim: &Claim) -> i64 {
    claim.redrive.as_ref().map_or(i64::MAX, |it| it.max_receives.into())
}

impl On<Slot> {
    pub fn claiming(queue: &Queue, claim: &Claim, search: Search) -> Self {
        let slots = claim.receives.iter().enumerate().flat_map(|(receive, asked)| {
            let hide_for = seconds(asked.visibility_seconds);
            (0..asked.max_messages).map(move |_| Slot { receive, hide_for })
        });
        Self { max_receives: max_receives(claim), search, ..Self::queue(queue, slots.collect()) }
    }

    fn nothing_yet(&self) -> Claimed {
        let receives = self.entries.last().map_or(0, |slot| slot.receive + 1);
        Claimed { deliveries: vec![Vec::new(); receives], ..Claimed::default() }
    }
}

impl Shared for On<Slot> {
    /// `None` if only the engine can say: the queue is fenced, or what is ready is not plain.
    type Outcome = Option<Claimed>;

    fn weight(&self) -> usize {
        self.entries.len()
    }

    async fn run(database: &Database, calls: &[Self]) -> Result<Vec<Option<Claimed>>> {
        let (slots, counts) = (entries(calls), counts(calls));
        let skips = counts.iter().scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count)));
        let function = "claim_from($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
        let query = on_queues(database, function, calls)
            .bind(&counts)
            .bind(skips.collect::<Vec<i64>>())
            .bind(column(calls, |call| call.max_receives))
            .bind(column(&slots, |(_, slot)| slot.hide_for))
            .bind(Claim::BYTE_BUDGET as i64 / calls.len().max(1) as i64)
            .bind(column(calls, |call| call.search.from.ungrouped))
            .bind(column(calls, |call| call.search.from.grouped))
            .bind(column(calls, |call| call.search.lookahead));
        let mut outcomes = column(calls, |call| Some(call.nothing_yet()));
        for row in database.run(query).await? {
            read_row(&row, &slots, &mut outcomes).classify()?;
        }
        Ok(outcomes)
    }
}

fn read_row(
    row: &PgRow,
    slots: &[(i64, &Slot)],
    outcomes: &mut [Option<Claimed>],
) -> sqlx::Result<()> {
    let number: i64 = row.try_get(0)?;
    let slot = usize::try_from(number - 1).ok().and_then(|index| slots.get(index));
    let owner = slot.map_or(-number, |(owner, _)| *owner);
    let Some(outcome) = outcomes.get_mut((owner - 1) as usize) else { return Ok(()) };
    let Some(claimed) = outcome else { return Ok(()) };
    if let Some(assignment) = slot.and_then(|(_, slot)| claimed.deliveries.get_mut(slot.receive)) {
        assignment.push(read_delivery(row, None, None)?);
        return Ok(());
    }
    let (due_in, generation): (Option<Micros>, Option<i64>) = (row.try_get(1)?, row.try_get(3)?);
    claimed.next_due = due_in.map(time_until);
    let passed_over =
        claimed.next_due == Some(Duration::ZERO) && claimed.deliveries.iter().all(Vec::is_empty);
    outcome.take_if(|_| passed_over || generation.is_none());
    Ok(())
}

pub fn time_until(due_in: Micros) -> Duration {
    Duration::from_micros(due_in.max(0).unsigned_abs())
}

pub fn read_delivery(
    row: &PgRow,
    group: Option<String>,
    sequence: Option<Sequence>,
) -> sqlx::Result<Delivery> {
    let key = MessageKey { sent_at: row.try_get(1)?, id: row.try_get(2)? };
    let receipt = Proof { key, claimed_at: row.try_get(3)?, group: group.clone() }.to_receipt();
    let message = Message {
        id: key.id,
        sent_at: key.sent_at,
        group,
        sequence,
        receives: row.try_get::<i64, _>(4)? as u32,
        first_received_at: row.try_get(5)?,
        dead_letter_source: row.try_get(6)?,
        envelope: Bytes::copy_from_slice(row.try_get(7)?),
    };
    Ok(Delivery { message, receipt })
}
