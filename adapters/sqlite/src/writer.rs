//! The one thread that writes. Calls that arrive during a commit share the next one.

use crate::bell::Bell;
use crate::error::Classify;
use crate::reserve::Reserve;
use crate::syncer::{self, Commit};
use crate::tables::Transaction;
use qferry_contract::{Clock, Error, ErrorKind, Micros, Result};
use rusqlite::Connection;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{mpsc, oneshot};

const QUEUED_JOBS: usize = 1024;
const JOBS_PER_COMMIT: usize = 128;

trait Job: Send {
    /// May be called again after a rollback.
    fn run(&mut self, transaction: &mut Transaction) -> Result<()>;
    fn added_bytes(&self) -> Option<u64>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Call<T, F> {
    work: F,
    added_bytes: Option<u64>,
    outcome: Result<T>,
    caller: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnMut(&mut Transaction) -> Result<T> + Send> Job for Call<T, F> {
    fn run(&mut self, transaction: &mut Transaction) -> Result<()> {
        if !self.caller.is_closed() {
            self.outcome = (self.work)(transaction);
        }
        match &self.outcome {
            // A fenced call has written nothing, so the others need not start again.
            Err(error) if error.kind != ErrorKind::Fenced => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn added_bytes(&self) -> Option<u64> {
        self.added_bytes
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        let _ = self.caller.send(committed.and(self.outcome));
    }
}

/// When a sleeping writer is woken for a call.
pub enum Haste {
    Now,
    WithOthers,
}

pub struct Writer {
    jobs: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
    bell: Arc<Bell>,
}

impl Writer {
    pub fn start(
        connection: Connection,
        file: &Path,
        reserve: Reserve,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let failed =
            |error| Error::new(ErrorKind::Unusable, format!("{}: {error}", file.display()));
        // SQLite still syncs around checkpoints. Commits are synced by the syncer.
        connection.execute_batch("PRAGMA synchronous = NORMAL").classify()?;
        let log = open_log(file).map_err(failed)?;
        let (syncer, syncing) = syncer::start(log).map_err(failed)?;
        let (jobs, mut queued) = mpsc::channel(QUEUED_JOBS);
        let mut committer = Committer { connection, syncer, reserve, clock, now: 0 };
        let thread = std::thread::Builder::new().name("sqlite-writer".into()).spawn(move || {
            while let Some(batch) = next_batch(&mut queued) {
                committer.commit_together(batch);
            }
            drop(committer.syncer);
            let _ = syncing.join();
        });
        let thread = thread.map_err(failed)?;
        let sleeper = thread.thread().clone();
        Ok(Self {
            jobs: Some(jobs),
            thread: Some(thread),
            bell: Bell::new(move || sleeper.unpark()),
        })
    }

    /// Runs `work` in a transaction, and returns once that is on disk.
    /// Work that adds messages gives their size, and is refused when the disk is full.
    pub async fn write<T: Send + 'static>(
        &self,
        added_bytes: Option<u64>,
        work: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_when(Haste::Now, added_bytes, work).await
    }

    pub async fn write_when<T: Send + 'static>(
        &self,
        haste: Haste,
        added_bytes: Option<u64>,
        work: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stopped = || Error::new(ErrorKind::Failed, "the SQLite writer has stopped");
        let (caller, answer) = oneshot::channel();
        let call = Box::new(Call { work, added_bytes, outcome: Err(Error::fenced()), caller });
        self.jobs.as_ref().ok_or_else(stopped)?.send(call).await.map_err(|_| stopped())?;
        match haste {
            Haste::Now => self.bell.ring(),
            Haste::WithOthers => self.bell.ring_soon(),
        }
        answer.await.map_err(|_| stopped().with_unknown_effect())?
    }
}

impl Drop for Writer {
    /// The file is closed before the folder's lock is given up.
    fn drop(&mut self) {
        self.jobs = None;
        self.bell.ring();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Sleeps while there is none, until the bell rings. `None` once the writer has been dropped.
fn next_batch(queued: &mut mpsc::Receiver<Box<dyn Job>>) -> Option<Vec<Box<dyn Job>>> {
    let first = loop {
        match queued.try_recv() {
            Ok(job) => break job,
            Err(TryRecvError::Empty) => std::thread::park(),
            Err(TryRecvError::Disconnected) => return None,
        }
    };
    let more = std::iter::from_fn(|| queued.try_recv().ok());
    Some(std::iter::once(first).chain(more).take(JOBS_PER_COMMIT).collect())
}

/// Syncs what a killed process left in the log, and the log's place in its folder.
fn open_log(file: &Path) -> std::io::Result<File> {
    let log = File::options().write(true).open(file.with_extension("db-wal"))?;
    log.sync_data()?;
    File::open(file.parent().unwrap_or(file))?.sync_all().map(|()| log)
}

struct Committer {
    connection: Connection,
    syncer: SyncSender<Commit>,
    reserve: Reserve,
    clock: Arc<dyn Clock>,
    now: Micros,
}

impl Committer {
    fn commit_together(&mut self, mut jobs: Vec<Box<dyn Job>>) {
        let changes_before = self.connection.total_changes();
        match self.commit(&mut jobs) {
            Ok(()) => self.answer_once_synced(jobs, changes_before),
            // One job's failure must not be another's.
            Err(error) if !error.may_have_happened => {
                for mut job in jobs {
                    match self.commit(std::slice::from_mut(&mut job)) {
                        Ok(()) => self.answer_once_synced(vec![job], changes_before),
                        failed => job.answer(failed),
                    }
                }
            }
            failed => jobs.into_iter().for_each(|job| job.answer(failed.clone())),
        }
    }

    fn answer_once_synced(&self, jobs: Vec<Box<dyn Job>>, changes_before: u64) {
        let wrote = self.connection.total_changes() != changes_before;
        let answer =
            |synced: Result<()>| jobs.into_iter().for_each(|job| job.answer(synced.clone()));
        // If the syncer has gone, so have the jobs, and their callers hear that.
        let _ = self.syncer.send(Commit { wrote, answer: Box::new(answer) });
    }

    fn commit(&mut self, jobs: &mut [Box<dyn Job>]) -> Result<()> {
        if let Some(bytes) = jobs.iter().filter_map(|job| job.added_bytes()).reduce(|a, b| a + b) {
            self.reserve.admit(&self.connection, bytes)?;
        }
        // A clock that is set back must not hide what was visible.
        self.now = self.now.max(self.clock.now());
        let committed = self.transact(jobs);
        if let Err(error) = &committed {
            let _ = self.connection.execute_batch("ROLLBACK");
            if error.kind == ErrorKind::Full {
                self.reserve.release();
            }
        }
        committed
    }

    fn transact(&self, jobs: &mut [Box<dyn Job>]) -> Result<()> {
        let mut transaction = Transaction { connection: &self.connection, now: self.now };
        transaction.execute("BEGIN IMMEDIATE", [])?;
        jobs.iter_mut().try_for_each(|job| job.run(&mut transaction))?;
        let mut commit = self.connection.prepare_cached("COMMIT").classify()?;
        commit.execute([]).classify().map(drop).map_err(|error| match error.kind {
            ErrorKind::Full => error,
            _ => error.with_unknown_effect(),
        })
    }
}
