//! Where the last claim on each standard queue with a backlog stopped.
//!
//! What was claimed stays at the front of the index until a vacuum, and a large table's vacuums are
//! far apart. A claim that starts at the cursor does not step over all that.

use parking_lot::Mutex;
use qferry_contract::{Micros, seconds};
use std::collections::HashMap;

pub const FROM_THE_START: Micros = Micros::MIN;

/// No cursor is kept unless the last claimed message was due at least this long ago. Otherwise a
/// send could still commit behind the cursor.
const LEAST_LAG: Micros = seconds(1);

/// A message can still end up behind a cursor, as when another replica's claim is rolled back.
/// So all are forgotten this often, and a queue's own as soon as a claim goes unfilled.
const LIFETIME: Micros = seconds(1);

/// A claim's last message.
#[derive(Clone, Copy)]
pub struct ClaimCursor {
    pub due_at: Micros,
    /// By the database's clock.
    pub now: Micros,
}

#[derive(Default)]
pub struct ClaimCursors(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    since: Micros,
    starts: HashMap<String, Micros>,
}

/// Where a claim begins.
pub struct Start {
    pub at: Micros,
    kept_since: Micros,
}

impl ClaimCursors {
    pub fn take(&self, resource: &str) -> Start {
        let mut kept = self.0.lock();
        Start { at: kept.starts.remove(resource).unwrap_or(FROM_THE_START), kept_since: kept.since }
    }

    pub fn put(&self, resource: &str, start: &Start, ClaimCursor { due_at, now }: ClaimCursor) {
        let mut kept = self.0.lock();
        if now.abs_diff(kept.since) >= LIFETIME.unsigned_abs() {
            *kept = Kept { since: now, starts: HashMap::new() };
        } else if start.kept_since == kept.since && now.saturating_sub(due_at) >= LEAST_LAG {
            kept.starts.insert(resource.into(), due_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_is_forgotten_even_while_a_claim_has_it() {
        let claim_cursors = ClaimCursors::default();
        let claim = |resource, now| {
            let start = claim_cursors.take(resource);
            claim_cursors.put(resource, &start, ClaimCursor { due_at: 7, now: seconds(now) });
            start.at
        };
        assert_eq!([0; 3].map(|_| claim("a", 5)), [FROM_THE_START, FROM_THE_START, 7]);
        let out = claim_cursors.take("a");
        claim("b", 6);
        claim_cursors.put("a", &out, ClaimCursor { due_at: 8, now: seconds(6) });
        assert_eq!(claim("a", 6), FROM_THE_START);
    }
}
