//! Waking long polls on other replicas.
//!
//! A notification is sent after the commit and apart from it, since `NOTIFY` serialises the commits
//! that contain it. One that is lost costs at most the period of the scan.

use crate::claim_cursors::ClaimCursors;
use crate::connect::options_for_one;
use crate::database::Database;
use crate::error::Classify;
use crate::server::{Server, Session};
use crate::tables::column;
use parking_lot::Mutex;
use qferry_contract::{Hints, Result};
use sqlx::postgres::{PgListener, PgPoolOptions};
use sqlx::{Acquire, Executor, Row};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

/// The least time between two rounds of notifications, which bounds their cost under load.
const ROUND: Duration = Duration::from_millis(20);
const SCAN_PERIOD: Duration = Duration::from_secs(1);

/// After this long a silence, the listener checks that it hears its own replica.
const SILENCE: Duration = Duration::from_secs(5);

/// A payload may have 8,000 bytes, and a resource's name 63.
const RESOURCES_PER_NOTIFICATION: usize = 120;

/// A payload is the sender's id and then resources, with spaces between them.
pub struct Wakeups {
    database: Arc<Database>,
    hints: Arc<dyn Hints>,
    replica: String,
    pending: Mutex<HashSet<String>>,
    has_pending: Notify,
}

impl Wakeups {
    pub fn new(database: Arc<Database>, hints: Arc<dyn Hints>) -> Self {
        let replica = Uuid::new_v4().simple().to_string();
        Self { database, hints, replica, pending: Mutex::default(), has_pending: Notify::new() }
    }

    pub fn announce(&self, resource: &str) {
        let mut pending = self.pending.lock();
        if !pending.contains(resource) {
            pending.insert(resource.into());
            self.has_pending.notify_one();
        }
    }

    pub async fn keep_notifying(self: Arc<Self>) {
        loop {
            self.has_pending.notified().await;
            let resources: Vec<String> = self.pending.lock().drain().collect();
            let _ = timeout(SILENCE, self.notify(&resources)).await;
            sleep(ROUND).await;
        }
    }

    async fn notify(&self, resources: &[String]) -> Result<()> {
        let payload = |some: &[String]| format!("{} {}", self.replica, some.join(" "));
        let payloads: Vec<String> =
            resources.chunks(RESOURCES_PER_NOTIFICATION).map(payload).collect();
        let notify = sqlx::query("SELECT pg_notify($1, unnest($2::text[]))");
        let mut loan = self.database.borrow().await?;
        let sent = loan.execute(notify.bind(&self.database.schema).bind(payloads)).await;
        loan.finish(sent).map(drop)
    }

    pub async fn keep_listening(self: Arc<Self>, server: Arc<Server>) {
        let (mut warned, queues) = (false, &self.database.pool.server);
        loop {
            let Ok(Ok((listener, _session))) = timeout(SILENCE, self.subscribe(&server)).await
            else {
                sleep(SCAN_PERIOD).await;
                continue;
            };
            let round = queues.round();
            match self.listen(listener).await {
                Ok(()) if !std::mem::replace(&mut warned, true) => tracing::warn!(
                    "notifications do not arrive, so a send on another replica wakes a long poll \
                     up to a second late; behind a transaction pooler, set listen_url"
                ),
                Ok(()) => {}
                // The database has probably restarted or moved.
                Err(_) => queues.stop_reusing(round),
            }
            sleep(SCAN_PERIOD).await;
        }
    }

    async fn subscribe(&self, server: &Arc<Server>) -> Result<(PgListener, Session)> {
        let (options, tunnel) = options_for_one(server.url()).await?;
        let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options);
        let mut listener = PgListener::connect_with(&pool).await.classify()?;
        listener.eager_reconnect(false);
        let session = server.adopt(listener.acquire().await.classify()?, tunnel).await?;
        listener.listen(&self.database.schema).await.classify()?;
        Ok((listener, session))
    }

    /// Returns `Ok` if the connection answers but hears nothing.
    async fn listen(&self, mut listener: PgListener) -> Result<()> {
        let cut = || sqlx::Error::Io(std::io::ErrorKind::ConnectionReset.into());
        let mut checking = false;
        loop {
            let Ok(heard) = timeout(SILENCE, listener.try_recv()).await else {
                if std::mem::replace(&mut checking, true) {
                    let answer = timeout(SCAN_PERIOD * 2, listener.execute("SELECT 1")).await;
                    return answer.unwrap_or_else(|_| Err(cut())).classify().map(drop);
                }
                self.announce("-");
                continue;
            };
            checking = false;
            let notification = heard.and_then(|heard| heard.ok_or_else(cut)).classify()?;
            let mut words = notification.payload().split(' ');
            if words.next() != Some(&self.replica) {
                words.for_each(|resource| self.hints.wake(resource));
            }
        }
    }

    pub async fn keep_scanning(self: Arc<Self>, cursors: Arc<ClaimCursors>) {
        loop {
            sleep(SCAN_PERIOD).await;
            let scan = self.due_soon(self.hints.watched(), &cursors);
            if let Ok(Ok(due)) = timeout(SILENCE, scan).await {
                due.iter().for_each(|resource| self.hints.wake(resource));
            }
        }
    }

    /// Those of the resources that are gone, or will have a message ready before the next scan.
    async fn due_soon(
        &self,
        resources: Vec<String>,
        cursors: &ClaimCursors,
    ) -> Result<Vec<String>> {
        if resources.is_empty() {
            return Ok(resources);
        }
        let scan = "
            SELECT watched FROM unnest($1::text[], $2::bigint[], $3::bigint[])
                                k (watched, ungrouped, grouped), now_micros() now
            WHERE coalesce((
                SELECT next_due(generation, now - retention_seconds * 1000000, now,
                                ungrouped, grouped, $4) < now + $4
                FROM queues WHERE resource = watched), true)";
        let starts = column(&resources, |resource| cursors.search(resource).from);
        let scan = sqlx::query(scan)
            .bind(resources)
            .bind(column(&starts, |start| start.ungrouped))
            .bind(column(&starts, |start| start.grouped))
            .bind(SCAN_PERIOD.as_micros() as i64 + 1);
        let mut loan = self.database.begin().await?;
        let due = loan.fetch(scan, |row| row.try_get(0)).await;
        loan.commit(due).await
    }
}
