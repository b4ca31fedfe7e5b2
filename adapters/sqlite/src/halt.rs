//! What follows a failed sync.
//!
//! The system may have dropped the pages, and a later sync would succeed over the gap. So nothing
//! more is written, and the process ends. The next start writes the log out again.

use qferry_contract::{Error, ErrorKind, Result};
use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Time for the waiting calls to get their errors, and for the log to be written.
const EXIT_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Halt(Arc<OnceLock<Error>>);

impl Halt {
    /// Fails once a sync has.
    pub fn check(&self) -> Result<()> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }

    /// Returns the error for the commits that the sync was to cover.
    pub fn after_failed_sync(&self, why: impl Display) -> Error {
        let message = format!("the disk failed to sync, so the gateway is stopping: {why}");
        let error = Error::new(ErrorKind::Unusable, message);
        if self.0.set(error.clone()).is_ok() {
            tracing::error!("{error}");
            let exit = || {
                std::thread::sleep(EXIT_DELAY);
                std::process::exit(1);
            };
            if std::thread::Builder::new().spawn(exit).is_err() {
                exit();
            }
        }
        error.with_unknown_effect()
    }
}
