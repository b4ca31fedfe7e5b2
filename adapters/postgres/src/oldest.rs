//! Finding a queue's oldest message, which lies behind the dead rows of all that came before it.
//!
//! After a slow search, the next ones begin where it ended. Until the next full search they miss a
//! message that arrives with an earlier time, as a dead letter does.

use crate::pace::rest_after;
use crate::pool::Loan;
use parking_lot::Mutex;
use qferry_contract::{Error, Micros, Queue, Result, seconds};
use qferry_sql::{MessageKey, Tables};
use std::collections::HashMap;
use std::time::Instant;
use uuid::Uuid;

/// Longer than a transaction may take to commit a message that it has given a time.
const LATE_COMMIT: Micros = seconds(15);

struct Shortcut {
    start: Micros,
    until: Instant,
}

#[derive(Default)]
pub struct Oldest(Mutex<HashMap<String, Shortcut>>);

impl Oldest {
    pub async fn find(&self, loan: &mut Loan<'_>, queue: &Queue) -> Result<Option<Micros>> {
        let scope = loan.enter(queue).await?.ok_or_else(Error::fenced)?;
        let began = Instant::now();
        let (start, until) = {
            let mut shortcuts = self.0.lock();
            shortcuts.retain(|_, shortcut| began < shortcut.until);
            shortcuts.get(&queue.resource).map(|it| (it.start, it.until)).unzip()
        };
        let sent_at = scope.cutoff.max(start.unwrap_or(Micros::MIN));
        let first = loan.following(scope, MessageKey { sent_at, id: Uuid::max() }, 1).await?;
        let oldest = first.first().map(|row| row.key.sent_at);
        if let Some(until) = until.or_else(|| rest_after(began)) {
            let start = oldest.unwrap_or(scope.now).min(scope.now) - LATE_COMMIT;
            self.0.lock().insert(queue.resource.clone(), Shortcut { start, until });
        }
        Ok(oldest)
    }
}
