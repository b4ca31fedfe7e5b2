//! Keeping a cursor for each queue that this replica claims from often.
//!
//! The database advances them, since only it knows what other replicas are about to commit. A clock
//! that is set back a little could still put a message behind one, so they are also checked against
//! a search from the start: each second, or less often while that search is slow.

use crate::cursor::{Cursor, LEEWAY, Search};
use crate::database::Database;
use crate::pace::Pace;
use crate::tables::column;
use parking_lot::Mutex;
use qferry_contract::timing::CALL_LIMIT;
use qferry_contract::{Micros, Result};
use sqlx::Row;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

const PERIOD: Duration = Duration::from_secs(1);

/// A queue gets a cursor once it has this many claims and claimed messages in a period.
const WORTH_A_CURSOR: usize = 20;

/// Or once a claim has taken this long.
const SLOW_CLAIM: Duration = Duration::from_millis(100);

/// After this many claims and messages, its cursor is advanced without waiting for the period's end.
const BUSY: usize = 200;

/// The least time between two statements that advance cursors.
const REST: Duration = Duration::from_millis(25);

/// Each deleted message leaves a dead row where its visibility timeout would have ended. A busy
/// queue has too many of them to search, so its waiting receives look again this soon instead.
const BUSY_LOOKAHEAD: Micros = 20_000;

const FORGET_AFTER: Duration = Duration::from_secs(600);

/// A search from the start may have millions of dead rows to pass.
const CHECK_LIMIT: Duration = Duration::from_secs(120);

struct Tracked {
    cursor: Option<Cursor>,
    wants_cursor: bool,
    is_busy: bool,
    /// Claims and claimed messages since `since`.
    work: usize,
    since: Instant,
}

pub struct ClaimCursors {
    database: Arc<Database>,
    queues: Mutex<HashMap<String, Tracked>>,
    to_advance: Mutex<HashSet<String>>,
    has_work: Notify,
}

/// A claim in progress. It is counted when it ends, however it ends.
pub struct Claiming<'a> {
    cursors: &'a ClaimCursors,
    resource: &'a str,
    began: Instant,
    pub messages: usize,
}

impl Drop for Claiming<'_> {
    fn drop(&mut self) {
        // Without this, a queue whose claims are slow for want of a cursor would never earn one.
        let claim = if self.began.elapsed() >= SLOW_CLAIM { WORTH_A_CURSOR } else { 1 };
        self.cursors.note(self.resource, claim + self.messages);
    }
}

impl ClaimCursors {
    pub fn new(database: Arc<Database>) -> Self {
        let (queues, to_advance, has_work) = Default::default();
        Self { database, queues, to_advance, has_work }
    }

    pub fn search(&self, resource: &str) -> Search {
        match self.queues.lock().get(resource) {
            Some(&Tracked { cursor: Some(from), is_busy, .. }) => {
                Search { from, lookahead: is_busy.then_some(BUSY_LOOKAHEAD) }
            }
            _ => Search::EVERYWHERE,
        }
    }

    pub fn claiming<'a>(&'a self, resource: &'a str) -> Claiming<'a> {
        Claiming { cursors: self, resource, began: Instant::now(), messages: 0 }
    }

    fn note(&self, resource: &str, work: usize) {
        let (mut queues, now) = (self.queues.lock(), Instant::now());
        let Some(queue) = queues.get_mut(resource) else {
            let (cursor, wants_cursor, is_busy) = Default::default();
            let new = Tracked { cursor, wants_cursor, is_busy, work, since: now };
            queues.insert(resource.into(), new);
            return;
        };
        queue.work += work;
        if queue.work < BUSY && now - queue.since < PERIOD {
            return;
        }
        queue.wants_cursor |= queue.work >= WORTH_A_CURSOR;
        (queue.is_busy, queue.work, queue.since) = (queue.work >= BUSY, 0, now);
        if queue.cursor.is_some() {
            self.to_advance.lock().insert(resource.into());
            self.has_work.notify_one();
        }
    }

    pub async fn keep_advancing(self: Arc<Self>) {
        loop {
            self.has_work.notified().await;
            let resources = std::mem::take(&mut *self.to_advance.lock());
            let with_cursor = |resource: String| (resource.clone(), self.search(&resource).from);
            let from = resources.into_iter().map(with_cursor).collect();
            if let Ok(Ok(advanced)) = timeout(CALL_LIMIT, self.advanced(&from)).await {
                let mut queues = self.queues.lock();
                for (resource, to) in advanced {
                    // A check may have set it back meanwhile.
                    let unchanged =
                        |queue: &&mut Tracked| queue.cursor.as_ref() == from.get(&resource);
                    if let Some(queue) = queues.get_mut(&resource).filter(unchanged) {
                        queue.cursor = Some(to);
                    }
                }
            }
            sleep(REST).await;
        }
    }

    pub async fn keep_checking(self: Arc<Self>) {
        let pace = Pace::default();
        loop {
            sleep(PERIOD).await;
            let now = Instant::now();
            self.queues.lock().retain(|_, queue| now - queue.since < FORGET_AFTER);
            if pace.run(self.check(|queue| queue.wants_cursor)).await.is_none() {
                self.check(|queue| queue.wants_cursor && queue.cursor.is_none()).await;
            }
        }
    }

    /// Searches from the start. That gives a queue its first cursor, or sets back one that is wrong.
    async fn check(&self, is_chosen: impl Fn(&Tracked) -> bool) {
        let before: HashMap<String, Option<Cursor>> = (self.queues.lock().iter())
            .filter(|(_, queue)| is_chosen(queue))
            .map(|(resource, queue)| (resource.clone(), queue.cursor))
            .collect();
        let from = before.keys().map(|resource| (resource.clone(), Cursor::START)).collect();
        let Ok(Ok(found)) = timeout(CHECK_LIMIT, self.advanced(&from)).await else { return };
        let mut queues = self.queues.lock();
        for (resource, first) in found {
            let holds =
                |old: &Cursor| old.ungrouped <= first.ungrouped && old.grouped <= first.grouped;
            let held = before.get(&resource).copied().flatten().filter(holds).is_some();
            if let Some(queue) = queues.get_mut(&resource).filter(|_| !held) {
                queue.cursor = Some(first);
            }
        }
    }

    async fn advanced(&self, from: &HashMap<String, Cursor>) -> Result<Vec<(String, Cursor)>> {
        if from.is_empty() {
            return Ok(Vec::new());
        }
        let from: Vec<_> = from.iter().collect();
        let query = (self.database.call("advance_cursors($1, $2, $3, $4)"))
            .bind(column(&from, |(resource, _)| resource.as_str()))
            .bind(column(&from, |(_, cursor)| cursor.ungrouped))
            .bind(column(&from, |(_, cursor)| cursor.grouped))
            .bind(LEEWAY);
        let mut loan = self.database.borrow().await?;
        let advanced = loan.fetch(query, |row| {
            Ok((row.try_get(0)?, Cursor { ungrouped: row.try_get(1)?, grouped: row.try_get(2)? }))
        });
        let advanced = advanced.await;
        loan.finish(advanced)
    }
}
