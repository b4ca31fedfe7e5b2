//! Turning waiting calls into commits, on the writer's thread.

use crate::clock::{Reading, StoreClock};
use crate::error::Classify;
use crate::halt::Halt;
use crate::known_queues::KnownQueues;
use crate::reserve::Reserve;
use crate::syncer::Commit;
use crate::transaction::Transaction;
use qferry_contract::{ErrorKind, Micros, Result, seconds};
use rusqlite::Connection;
use rusqlite::ffi::SQLITE_IOERR_FSYNC;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

/// A commit takes no further call once it stores or returns this many bytes of messages.
const COMMIT_BYTES: u64 = 4 << 20;

/// The writer waits for the disk once its unanswered calls hold this many bytes of messages.
const UNANSWERED_BYTES: u64 = 16 << 20;

/// How old the saved reading of the clock may be while the store is written to.
const CLOCK_SAVED_EVERY: Micros = seconds(1);

pub trait Job: Send {
    /// May be called again after a rollback.
    fn run(&mut self, transaction: &mut Transaction) -> Result<()>;
    fn added_bytes(&self) -> Option<u64>;
    fn answer(self: Box<Self>, committed: Result<()>);
}

pub struct Committer {
    pub connection: Connection,
    pub syncer: SyncSender<Commit>,
    pub reserve: Reserve,
    pub halt: Halt,
    pub clock: Arc<StoreClock>,
    pub saved_clock: Reading,
    pub unanswered_bytes: u64,
    pub known_queues: KnownQueues,
}

impl Committer {
    /// Commits the first of the jobs, and as many more as suit one commit.
    pub fn commit_some(&mut self, waiting: &mut VecDeque<Box<dyn Job>>) {
        let mut added = 0;
        let fits = |job: &&mut Box<dyn Job>| {
            let had_room = added < COMMIT_BYTES;
            added += job.added_bytes().unwrap_or(0);
            had_room
        };
        let count = waiting.iter_mut().take_while(fits).count();
        let changes_before = self.connection.total_changes();
        match self.commit(&mut waiting.make_contiguous()[..count]) {
            Ok(done) => self.answer_once_synced(waiting.drain(..done).collect(), changes_before),
            // One job's failure must not fail the others in its commit.
            Err(error) if !error.may_have_happened => {
                for mut job in waiting.drain(..count) {
                    match self.commit(std::slice::from_mut(&mut job)) {
                        Ok(_) => self.answer_once_synced(vec![job], changes_before),
                        Err(error) => job.answer(Err(error)),
                    }
                }
            }
            Err(error) => waiting.drain(..count).for_each(|job| job.answer(Err(error.clone()))),
        }
    }

    fn answer_once_synced(&mut self, jobs: Vec<Box<dyn Job>>, changes_before: u64) {
        let wrote = self.connection.total_changes() != changes_before;
        let must_wait = self.unanswered_bytes >= UNANSWERED_BYTES;
        let (answering, answered) = must_wait.then(|| sync_channel::<()>(0)).unzip();
        let answer = move |synced: Result<()>| {
            jobs.into_iter().for_each(|job| job.answer(synced.clone()));
            drop(answering);
        };
        // If the syncer has gone, so have the jobs, and their callers hear that.
        let _ = self.syncer.send(Commit { wrote, answer: Box::new(answer) });
        if let Some(answered) = answered {
            let _ = answered.recv();
            self.unanswered_bytes = 0;
        }
    }

    /// Returns how many of the jobs it took.
    fn commit(&mut self, jobs: &mut [Box<dyn Job>]) -> Result<usize> {
        self.halt.check()?;
        if let Some(bytes) = jobs.iter().filter_map(|job| job.added_bytes()).reduce(|a, b| a + b) {
            self.reserve.admit(&self.connection, bytes)?;
        }
        self.transact(jobs).inspect_err(|error| {
            let _ = self.connection.execute_batch("ROLLBACK");
            if error.kind == ErrorKind::Full {
                self.reserve.make_room(&self.connection);
            }
        })
    }

    fn transact(&mut self, jobs: &mut [Box<dyn Job>]) -> Result<usize> {
        let (clock, changes_before) = (self.clock.read(), self.connection.total_changes());
        let (mut transaction, mut done) = (Transaction::on(&self.connection, clock), 0);
        // They come back only after a commit, so a rollback forgets them.
        transaction.known_queues = std::mem::take(&mut self.known_queues);
        transaction.execute("BEGIN IMMEDIATE", [])?;
        for job in jobs {
            job.run(&mut transaction)?;
            done += 1;
            if transaction.bytes_read >= COMMIT_BYTES {
                break;
            }
        }
        let wrote = self.connection.total_changes() != changes_before;
        let saves_clock = clock.offset != self.saved_clock.offset
            || (wrote && clock.now - self.saved_clock.now >= CLOCK_SAVED_EVERY);
        if saves_clock {
            clock.save_in(&self.connection)?;
        }
        self.end()?;
        self.saved_clock = if saves_clock { clock } else { self.saved_clock };
        self.unanswered_bytes += transaction.bytes_read;
        self.known_queues = transaction.known_queues;
        Ok(done)
    }

    fn end(&self) -> Result<()> {
        match self.connection.prepare_cached("COMMIT").classify()?.execute([]) {
            // SQLite syncs by itself when it starts the log again.
            Err(why)
                if why.sqlite_error().is_some_and(|it| it.extended_code == SQLITE_IOERR_FSYNC) =>
            {
                Err(self.halt.after_failed_sync(why))
            }
            committed => committed.classify().map(drop).map_err(|error| match error.kind {
                ErrorKind::Full => error,
                _ => error.with_unknown_effect(),
            }),
        }
    }

    /// Saves a step of the clock that no commit has seen yet, and closes the file.
    pub fn close(mut self) {
        let _ = self.commit(&mut []);
    }
}
