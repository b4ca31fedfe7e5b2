//! What all of a store's connections to one database share.
//!
//! Closing a socket does not end its session: the server may be waiting for a lock or a standby,
//! or may never hear of the close. So each abandoned session is recorded, and the next new
//! connection ends it. That keeps a replica within its number of connections, and frees the locks.

use crate::connect::connect;
use crate::error::Classify;
use crate::tunnel::Tunnel;
use parking_lot::Mutex;
use qferry_contract::{Error, ErrorKind, Result, Secret};
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::time::timeout;

const MOST_GIVEN_UP: usize = 256;

/// Other new connections may be waiting for this one, whatever its own caller's deadline.
const SET_UP_TIMEOUT: Duration = Duration::from_secs(4);

/// A wait for a lock ends well before the gateway gives up on the call, which keeps the connection.
pub const LOCK_TIMEOUT: &str = "lock_timeout = 4000";

/// `tcp_user_timeout` ends a session that is stuck writing to a frozen replica, with its locks.
const TCP_SETTINGS: &str =
    "SET tcp_user_timeout = 3000; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5";

const IDENTIFY: &str = "
    SELECT pg_backend_pid(), current_setting('transaction_read_only') = 'on',
           (SELECT (extract(epoch FROM backend_start) * 1000)::bigint FROM pg_stat_activity
            WHERE pid = pg_backend_pid())";

/// Behind a pooler, a session may have gone to another client since. Its state has changed then.
const END_SESSIONS: &str = "
    SELECT pg_terminate_backend(pid)
    FROM unnest($1::integer[], $2::bigint[], $3::float8[]) given_up (pid, started, seconds_ago)
    JOIN pg_stat_activity USING (pid)
    WHERE (extract(epoch FROM backend_start) * 1000)::bigint = started AND pid <> pg_backend_pid()
      AND state_change <= clock_timestamp() - make_interval(secs => seconds_ago)";

pub struct Server {
    url: Secret,
    /// Rises when a connection fails. Whatever broke it has probably broken the older ones too.
    round: AtomicU64,
    given_up: Mutex<Vec<(SessionId, Instant)>>,
    /// Held by the one new connection that ends the sessions which were given up.
    ending: tokio::sync::Mutex<()>,
}

/// The process, and the millisecond of its start.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SessionId(i32, Option<i64>);

/// Stands for a session at the server, which is given up when this is dropped.
pub struct Session {
    server: Arc<Server>,
    id: SessionId,
    pub round: u64,
    _tunnel: Option<Tunnel>,
}

impl Server {
    pub fn at(url: &Secret) -> Arc<Self> {
        let (round, given_up, ending) = Default::default();
        Arc::new(Self { url: url.clone(), round, given_up, ending })
    }

    pub(crate) fn url(&self) -> &Secret {
        &self.url
    }

    pub(crate) fn round(&self) -> u64 {
        self.round.load(Ordering::Relaxed)
    }

    /// No connection of this round or an earlier one is used again.
    pub(crate) fn stop_reusing(&self, round: u64) {
        self.round.fetch_max(round + 1, Ordering::Relaxed);
    }

    pub(crate) async fn connect(self: &Arc<Self>) -> Result<(PgConnection, Session)> {
        let turn = self.ending.lock().await;
        let _turn = Some(turn).filter(|_| !self.given_up.lock().is_empty());
        let (mut connection, tunnel) = connect(&self.url).await?;
        let late = |_| Error::new(ErrorKind::Unavailable, "PostgreSQL: a new session is silent");
        let adopted = timeout(SET_UP_TIMEOUT, self.adopt(&mut connection, tunnel)).await;
        Ok((connection, adopted.map_err(late)??))
    }

    /// Sets up a connection that has just logged in.
    pub(crate) async fn adopt(
        self: &Arc<Self>,
        connection: &mut PgConnection,
        tunnel: Option<Tunnel>,
    ) -> Result<Session> {
        let set_up = format!("SET {LOCK_TIMEOUT}; {TCP_SETTINGS}; {IDENTIFY}");
        let rows = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(set_up))).await;
        let read = |rows: Vec<sqlx::postgres::PgRow>| {
            let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
            Ok((SessionId(row.try_get(0)?, row.try_get(2)?), row.try_get(1)?))
        };
        let (id, read_only): (_, bool) = rows.and_then(read).classify()?;
        // Even a read must not go there: it would show the queues as they once were.
        if read_only {
            let message =
                "PostgreSQL: the server is a standby or read-only; qferry needs the primary";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        let session =
            Session { server: Arc::clone(self), id, round: self.round(), _tunnel: tunnel };
        self.end_given_up(connection).await.map(|()| session)
    }

    pub(crate) async fn end_given_up(&self, connection: &mut PgConnection) -> Result<()> {
        let ending = self.given_up.lock().clone();
        if ending.is_empty() {
            return Ok(());
        }
        let end = sqlx::query(END_SESSIONS)
            .bind(ending.iter().map(|(id, _)| id.0).collect::<Vec<_>>())
            .bind(ending.iter().map(|(id, _)| id.1).collect::<Vec<_>>())
            .bind(ending.iter().map(|(_, at)| at.elapsed().as_secs_f64()).collect::<Vec<_>>());
        match connection.execute(end).await {
            // The right to do it may have been revoked, which must not stop the queues.
            Err(sqlx::Error::Database(error)) => tracing::debug!(%error, "old sessions stay"),
            outcome => outcome.classify().map(drop)?,
        }
        self.given_up.lock().retain(|one| !ending.contains(one));
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut given_up = self.server.given_up.lock();
        if given_up.len() < MOST_GIVEN_UP {
            given_up.push((self.id, Instant::now()));
        }
    }
}
