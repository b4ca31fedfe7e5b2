//! Disk space kept back, so that a full disk stops sends and nothing else.
//!
//! Receives and deletes write too. So messages are taken only if they fit twice, in the log and in
//! the database, and leave the size of the reserve over. The reserve is a file, which keeps that
//! space from other programs, and is removed when the store needs it.

use crate::error::Classify;
use crate::folder::private_file;
use fs4::FileExt;
use qferry_contract::{Error, ErrorKind, Result};
use rusqlite::Connection;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Twice what the log holds between checkpoints.
const RESERVE_BYTES: u64 = 32 << 20;

/// Messages that fit in pages which deletes have freed may pass through this much of the reserve.
const BORROWABLE_BYTES: u64 = 8 << 20;

/// What a commit writes beside its messages: index pages, and the log's headers.
const COMMIT_BYTES: u64 = 64 << 10;
const MARGIN_BYTES: u64 = 1 << 20;

/// Other programs use the disk too, so its free space is measured again after this long.
const MEASURE_LASTS: Duration = Duration::from_millis(100);

pub struct Reserve {
    database: PathBuf,
    held: bool,
    refusing: bool,
    /// What may be added without measuring again, and until when.
    allowance: (u64, Instant),
}

impl Reserve {
    pub fn beside(database: &Path) -> Self {
        let (database, allowance) = (database.into(), (0, Instant::now()));
        let mut reserve = Self { database, held: false, refusing: false, allowance };
        reserve.held = reserve.allocate().is_ok();
        reserve
    }

    /// For a write that has found the disk full.
    pub fn make_room(&mut self, connection: &Connection) {
        self.allowance.0 = 0;
        self.release();
        empty_the_log(connection);
    }

    /// Fails unless there is room for `bytes` of new messages.
    pub fn admit(&mut self, connection: &Connection, bytes: u64) -> Result<()> {
        let bytes = bytes + bytes / 16 + COMMIT_BYTES;
        if let (left, until) = &mut self.allowance
            && *left >= bytes
            && Instant::now() < *until
        {
            *left -= bytes;
            return Ok(());
        }
        let mut spare = self.spare_after(connection, bytes)?;
        if spare.is_none() {
            empty_the_log(connection);
            spare = self.spare_after(connection, bytes)?;
        }
        if !std::mem::replace(&mut self.refusing, spare.is_none()) && self.refusing {
            tracing::error!(file = %self.database.display(), "the disk is full: sends fail");
        }
        self.allowance = (spare.unwrap_or(0) / 4, Instant::now() + MEASURE_LASTS);
        let full = || Error::new(ErrorKind::Full, "the disk of the data folder is full");
        spare.map(drop).ok_or_else(full)
    }

    /// What would be left for further messages, or `None` if these do not fit.
    fn spare_after(&mut self, connection: &Connection, bytes: u64) -> Result<Option<u64>> {
        let unmeasured = |why| Error::new(ErrorKind::Failed, format!("the data folder: {why}"));
        let pages = "SELECT page_count * page_size, freelist_count * page_size
                     FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let pages =
            connection.prepare_cached(pages).classify()?.query_one([], |row| row.try_into());
        let (size, reusable): (i64, i64) = pages.classify()?;
        let on_disk = self.database.metadata().map_err(unmeasured)?.len();
        let in_log_only = size.unsigned_abs().saturating_sub(on_disk);
        let growth = bytes.saturating_sub(reusable.unsigned_abs());
        let needed = in_log_only + bytes + growth + MARGIN_BYTES;

        let free = fs4::available_space(&self.database).map_err(unmeasured)?;
        let ours = free + if self.held { RESERVE_BYTES } else { 0 };
        let spare = ours.checked_sub(needed + RESERVE_BYTES);
        if spare.is_none() && growth == 0 && ours + BORROWABLE_BYTES >= needed + RESERVE_BYTES {
            self.release();
            return Ok(Some(0));
        }
        if !self.held && spare.is_some_and(|spare| spare > RESERVE_BYTES) {
            self.held = self.allocate().is_ok();
        }
        Ok(spare)
    }

    fn allocate(&self) -> std::io::Result<()> {
        let file = private_file().create(true).open(self.path())?;
        FileExt::allocate(&file, RESERVE_BYTES).inspect_err(|_| drop(fs::remove_file(self.path())))
    }

    fn release(&mut self) {
        self.held = false;
        let _ = fs::remove_file(self.path());
    }

    fn path(&self) -> PathBuf {
        self.database.with_extension("reserve")
    }
}

/// Gives the log's space back, unless a reader still needs it. No write waits for that reader.
fn empty_the_log(connection: &Connection) {
    let checkpoint = connection
        .busy_timeout(Duration::ZERO)
        .and_then(|()| connection.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())));
    if let Err(error) = checkpoint.and(connection.busy_timeout(crate::open::BUSY_TIMEOUT)) {
        tracing::debug!(%error, "the log cannot be emptied");
    }
}
