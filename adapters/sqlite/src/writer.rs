//! The one thread that writes. Calls that arrive during a commit share the next one.

use crate::clock::{Reading, StoreClock};
use crate::committer::{Committer, Job};
use crate::error::Classify;
use crate::halt::Halt;
use crate::known_queues::KnownQueues;
use crate::reserve::Reserve;
use crate::syncer;
use crate::transaction::Transaction;
use crate::wake_signal::WakeSignal;
use qferry_contract::{Error, ErrorKind, Result};
use rusqlite::Connection;
use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{mpsc, oneshot};

const QUEUED_JOBS: usize = 1024;
const JOBS_PER_COMMIT: usize = 128;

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
pub enum Urgency {
    Now,
    WithOthers,
}

pub struct Writer {
    jobs: Option<mpsc::Sender<Box<dyn Job>>>,
    thread: Option<JoinHandle<()>>,
    wake_signal: Arc<WakeSignal>,
}

impl Writer {
    pub fn start(connection: Connection, file: &Path, clock: Arc<StoreClock>) -> Result<Self> {
        let failed =
            |error| Error::new(ErrorKind::Unusable, format!("{}: {error}", file.display()));
        // SQLite still syncs around checkpoints. Commits are synced by the syncer.
        connection.execute_batch("PRAGMA synchronous = NORMAL").classify()?;
        let (log, halt) = (open_log(file).map_err(failed)?, Halt::default());
        let (syncer, syncing) = syncer::start(log, halt.clone()).map_err(failed)?;
        let (jobs, mut queued) = mpsc::channel(QUEUED_JOBS);
        let (reserve, saved_clock) = (Reserve::beside(file), Reading::saved_in(&connection)?);
        let mut committer = Committer {
            connection,
            syncer,
            reserve,
            halt,
            clock,
            saved_clock,
            unanswered_bytes: 0,
            known_queues: KnownQueues::default(),
        };
        let thread = std::thread::Builder::new().name("sqlite-writer".into()).spawn(move || {
            let mut waiting = VecDeque::new();
            while top_up(&mut waiting, &mut queued) {
                committer.commit_some(&mut waiting);
            }
            committer.close();
            let _ = syncing.join();
        });
        let thread = thread.map_err(failed)?;
        let sleeper = thread.thread().clone();
        Ok(Self {
            jobs: Some(jobs),
            thread: Some(thread),
            wake_signal: WakeSignal::new(move || sleeper.unpark()),
        })
    }

    /// Runs `work` in a transaction, and returns once that is on disk.
    /// Work that adds messages gives their size, and is refused when the disk is full.
    pub async fn write<T: Send + 'static>(
        &self,
        added_bytes: Option<u64>,
        work: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_when(Urgency::Now, added_bytes, work).await
    }

    pub async fn write_when<T: Send + 'static>(
        &self,
        urgency: Urgency,
        added_bytes: Option<u64>,
        work: impl FnMut(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let stopped = || Error::new(ErrorKind::Failed, "the SQLite writer has stopped");
        let (caller, answer) = oneshot::channel();
        let call = Box::new(Call { work, added_bytes, outcome: Err(Error::fenced()), caller });
        self.jobs.as_ref().ok_or_else(stopped)?.send(call).await.map_err(|_| stopped())?;
        match urgency {
            Urgency::Now => self.wake_signal.wake_now(),
            Urgency::WithOthers => self.wake_signal.wake_soon(),
        }
        answer.await.map_err(|_| stopped().with_unknown_effect())?
    }
}

impl Drop for Writer {
    /// The file is closed before the folder's lock is given up.
    fn drop(&mut self) {
        self.jobs = None;
        self.wake_signal.wake_now();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Sleeps while no job is waiting, until the wake signal comes. False once the writer has been
/// dropped.
fn top_up(waiting: &mut VecDeque<Box<dyn Job>>, queued: &mut mpsc::Receiver<Box<dyn Job>>) -> bool {
    while waiting.len() < JOBS_PER_COMMIT {
        match queued.try_recv() {
            Ok(job) => waiting.push_back(job),
            Err(TryRecvError::Empty) if waiting.is_empty() => std::thread::park(),
            Err(_) => break,
        }
    }
    !waiting.is_empty()
}

/// Syncs the log, and its place in its folder.
fn open_log(file: &Path) -> std::io::Result<File> {
    let log = File::options().write(true).open(file.with_extension("db-wal"))?;
    log.sync_data()?;
    File::open(file.parent().unwrap_or(file))?.sync_all().map(|()| log)
}
