//! Reads that need no writer: counts, and what an operator asks.
//!
//! A count goes over its queue's hidden messages, which may take long. So each queue has one read at
//! a time, on a connection of its own, and holds up no other queue's.

use crate::clock::StoreClock;
use crate::open;
use crate::transaction::Transaction;
use parking_lot::Mutex;
use qferry_contract::blocking::BlockingPool;
use qferry_contract::{Error, ErrorKind, Result};
use rusqlite::Connection;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

const CONNECTIONS: usize = 8;

/// The log is reused only at a moment when nobody reads. Once it is this large, a queue whose read
/// was slow leaves such a moment before its next.
const OVERGROWN_LOG_BYTES: u64 = 64 << 20;
const SLOW_READ: Duration = Duration::from_millis(10);
const PAUSE: Duration = Duration::from_millis(250);

type Turn = tokio::sync::Mutex<()>;

pub struct Readers {
    file: PathBuf,
    clock: Arc<StoreClock>,
    threads: BlockingPool,
    /// Reads wait here and not in the pool's queue, so that one whose caller gives up never runs.
    slots: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
    turns: Mutex<HashMap<String, Weak<Turn>>>,
}

impl Readers {
    pub fn new(file: &Path, clock: Arc<StoreClock>) -> Result<Arc<Self>> {
        let slots = Arc::new(Semaphore::new(CONNECTIONS));
        let (threads, (idle, turns)) =
            (BlockingPool::new("sqlite-reader", CONNECTIONS)?, Default::default());
        Ok(Arc::new(Self { file: file.into(), clock, threads, slots, idle, turns }))
    }

    /// Reads with the same `subject` take turns.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        subject: &str,
        work: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turn_of(subject).lock_owned().await;
        let slot = Arc::clone(&self.slots)
            .acquire_owned()
            .await
            .map_err(|why| Error::new(ErrorKind::Failed, why))?;
        let (readers, runtime) = (Arc::clone(self), Handle::current());
        // The thread keeps the turn and the slot, since it reads on if the caller gives up.
        let read = move || {
            let began = Instant::now();
            let outcome = readers.on_a_connection(work);
            drop(slot);
            if began.elapsed() >= SLOW_READ && readers.log_is_overgrown() {
                runtime.spawn(async move {
                    tokio::time::sleep(PAUSE).await;
                    drop(turn);
                });
            }
            outcome
        };
        self.threads.run(read).await?
    }

    fn turn_of(&self, subject: &str) -> Arc<Turn> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(subject).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(subject.into(), Arc::downgrade(&turn));
        turn
    }

    fn on_a_connection<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let kept = self.idle.lock().pop();
        let connection = kept.map_or_else(|| open::connect_reader(&self.file), Ok)?;
        let outcome = work(&mut Transaction::on(&connection, self.clock.read()));
        self.idle.lock().push(connection);
        outcome
    }

    fn log_is_overgrown(&self) -> bool {
        let log = self.file.with_extension("db-wal").metadata();
        log.is_ok_and(|log| log.len() > OVERGROWN_LOG_BYTES)
    }
}
