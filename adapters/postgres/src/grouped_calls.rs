//! One round trip for messages that have a group. The functions are in the migrations.
//!
//! A call that returns `None` has changed nothing, and is left to the engine. Calls on different
//! queues share no statement here, since one that waits for a group would hold up the others.

use crate::cursor::Search;
use crate::database::Database;
use crate::error::Classify;
use crate::fast_path::{max_receives, read_delivery, run_deletes, time_until};
use crate::pool::Query;
use crate::tables::column;
use qferry_contract::dedup::{dedup_keys, ingest_key};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{
    Accepted, Claim, Claimed, Error, Ingested, Message, Micros, Outgoing, Published, Queue, Result,
    seconds,
};
use qferry_sql::{Arrival, Proof, Row as Stored, decode_accepted, until_confirmed};
use sqlx::Row;
use sqlx::postgres::PgRow;
use std::collections::{BTreeMap, HashSet};

/// A `bytea`.
type Value = Vec<u8>;

/// Calls `function`, with the queue as its first two arguments.
fn on_queue(database: &Database, function: &str, queue: &Queue) -> Query {
    database.call(function).bind(&queue.resource).bind(i64::from(queue.epoch))
}

/// Each once, in the order of first mention.
fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

struct Entry {
    message: Message,
    visible: Option<Micros>,
    /// It is a duplicate if a marker has one of these keys.
    known_by: Vec<String>,
}

/// A send, an ingest or a publish.
pub struct Store<'a> {
    queue: &'a Queue,
    entries: Vec<Entry>,
    /// Whether the entries' times are counted from the database's now.
    from_now: bool,
    remember_for: Micros,
    published: &'a [Published],
}

impl<'a> Store<'a> {
    pub fn sending<'m>(queue: &'a Queue, all: impl ExactSizeIterator<Item = &'m Outgoing>) -> Self {
        let count = all.len();
        let entry = |(position, one): (usize, &Outgoing)| {
            let Arrival { sent, visible } = Arrival::of(one, position, count);
            let message = Message::new(one.id, one.envelope.clone(), one.group.clone(), sent);
            Entry { message, visible: Some(visible), known_by: dedup_keys(queue, one) }
        };
        let entries = all.enumerate().map(entry).collect();
        Self { queue, entries, from_now: true, remember_for: DEDUP_WINDOW, published: &[] }
    }

    pub fn publishing(topic: &'a Queue, published: &'a [Published]) -> Self {
        Self { published, ..Self::sending(topic, published.iter().map(|one| &one.message)) }
    }

    pub fn ingesting(queue: &'a Queue, all: &[Ingested]) -> Self {
        let entries = column(all, |Ingested { message, not_before }| {
            let known_by = queue.fifo.map(|_| ingest_key(message)).into_iter().collect();
            Entry { message: message.clone(), visible: *not_before, known_by }
        });
        let remember_for = until_confirmed(queue);
        Self { queue, entries, from_now: false, remember_for, published: &[] }
    }

    /// The function takes no message without a group, and no duplicate of another in the same call.
    fn is_plain(&self) -> bool {
        let mut keys = HashSet::new();
        !self.entries.is_empty()
            && self.entries.iter().all(|entry| {
                entry.message.group.is_some()
                    && entry.known_by.first().is_none_or(|key| keys.insert(key))
            })
    }

    pub async fn run(self, database: &Database) -> Result<Option<Vec<Accepted>>> {
        if !self.is_plain() {
            return Ok(None);
        }
        let rows = database.run(self.statement(database)).await?;
        let read = |row: &PgRow| Ok((row.try_get(0)?, row.try_get(1)?));
        let (firsts, sequences): (Option<Vec<Option<Value>>>, Option<Vec<Value>>) =
            rows.first().map_or(Ok((None, None)), read).classify()?;
        let (firsts, sequences) = firsts.zip(sequences).ok_or_else(Error::fenced)?;
        let answers = self.entries.iter().zip(firsts).zip(sequences);
        let answers = answers.map(|((entry, first), sequence)| {
            let own = Accepted { id: entry.message.id, sequence: Stored::sequence_from(&sequence) };
            first.as_deref().and_then(decode_accepted).unwrap_or(own)
        });
        Ok(Some(answers.collect()))
    }

    fn statement(&self, database: &Database) -> Query {
        let function = "store_grouped($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,
                                      $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)";
        let messages = column(&self.entries, |entry| &entry.message);
        let number = |message: &&Message| match message.sequence {
            Some(given) => Some(given.to_be_bytes().to_vec()),
            None => self.queue.fifo.is_none().then(Vec::new),
        };
        let key =
            |nth| column(&self.entries, move |entry| entry.known_by.get::<usize>(nth).cloned());
        let outboxes = self.outboxes();
        on_queue(database, function, self.queue)
            .bind(distinct(messages.iter().filter_map(|message| message.group.as_deref())))
            .bind(self.from_now)
            .bind(column(&messages, |message| message.sent_at))
            .bind(column(&messages, |message| message.id))
            .bind(column(&messages, |message| message.group.as_deref()))
            .bind(column(&messages, number))
            .bind(column(&self.entries, |entry| entry.visible))
            .bind(column(&messages, |message| i64::from(message.receives)))
            .bind(column(&messages, |message| message.first_received_at))
            .bind(column(&messages, |message| message.dead_letter_source.as_deref()))
            .bind(column(&messages, |message| &message.envelope[..]))
            .bind(key(0))
            .bind(key(1))
            .bind(self.remember_for)
            .bind(column(self.published, |one| !one.archived))
            .bind(column(&outboxes, |(outbox, _)| outbox.resource.as_str()))
            .bind(column(&outboxes, |(outbox, _)| i64::from(outbox.epoch)))
            .bind(outboxes.into_iter().flat_map(|(_, unmatched)| unmatched).collect::<Vec<_>>())
    }

    /// Each outbox, with a flag for each message that is not for it. They are in the order of their
    /// names, so that publishers cannot deadlock.
    fn outboxes(&self) -> Vec<(&Queue, Vec<bool>)> {
        let mut outboxes = BTreeMap::new();
        for (position, one) in self.published.iter().enumerate() {
            for outbox in &one.outboxes {
                let none = || (&**outbox, vec![true; self.published.len()]);
                outboxes.entry(&outbox.resource).or_insert_with(none).1[position] = false;
            }
        }
        outboxes.into_values().collect()
    }
}

pub async fn claim(
    database: &Database,
    queue: &Queue,
    claim: &Claim,
    search: Search,
) -> Result<Option<Claimed>> {
    let is_plain = queue.fifo.is_some_and(|fifo| fifo.mixed_groups && fifo.group_batches)
        && queue.hold.is_none()
        && claim.receives.iter().all(|receive| receive.attempt_id.is_none());
    if !is_plain {
        return Ok(None);
    }
    let query = on_queue(database, "claim_grouped($1, $2, $3, $4, $5, $6, $7, $8, $9)", queue)
        .bind(column(&claim.receives, |receive| receive.max_messages as i64))
        .bind(column(&claim.receives, |receive| seconds(receive.visibility_seconds)))
        .bind(max_receives(claim))
        .bind(Claim::BYTE_BUDGET as i64)
        .bind(search.from.ungrouped)
        .bind(search.from.grouped)
        .bind(search.lookahead);
    read_claimed(database.run(query).await?, claim.receives.len()).classify()
}

fn read_claimed(mut rows: Vec<PgRow>, receives: usize) -> sqlx::Result<Option<Claimed>> {
    let Some(last) = rows.pop() else { return Ok(None) };
    let next_due = last.try_get::<Option<Micros>, _>(1)?.map(time_until);
    let mut deliveries = vec![Vec::new(); receives];
    rows.sort_by_cached_key(|row| row.try_get::<i64, _>(0).ok());
    for row in &rows {
        let delivery = read_delivery(row, row.try_get(8)?, Stored::sequence_from(row.try_get(9)?))?;
        if let Some(assignment) = deliveries.get_mut(row.try_get::<i32, _>(10)? as usize - 1) {
            assignment.push(delivery);
        }
    }
    Ok(Some(Claimed { deliveries, next_due, ..Claimed::default() }))
}

/// For each receipt, whether it deleted its message. On a fenced queue, none did.
pub async fn delete(database: &Database, queue: &Queue, proofs: &[Proof]) -> Result<Vec<bool>> {
    let query = on_queue(database, "delete_grouped($1, $2, $3, $4, $5, $6, $7)", queue)
        .bind(distinct(proofs.iter().filter_map(|proof| proof.group.as_deref())))
        .bind(queue.fifo.is_some())
        .bind(column(proofs, |proof| proof.key.sent_at))
        .bind(column(proofs, |proof| proof.key.id))
        .bind(column(proofs, |proof| proof.claimed_at));
    run_deletes(database, query, proofs.len()).await
}

pub async fn confirm_ingest(database: &Database, queue: &Queue, keys: &[String]) -> Result<()> {
    let mut keys = column(keys, String::as_str);
    keys.sort_unstable();
    let query = on_queue(database, "shorten_markers($1, $2, $3, $4)", queue).bind(keys);
    let rows = database.run(query.bind(DEDUP_WINDOW)).await?;
    let entered = rows.first().map_or(Ok(false), |row| row.try_get(0)).classify()?;
    entered.then_some(()).ok_or_else(Error::fenced)
}
