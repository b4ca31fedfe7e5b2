//! What the clients saw, for the verdict.

use crate::scenario::{Removal, Role};
use qferry_checker::history::{Id, Receive, Sent, Time};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Records {
    pub next_id: Id,
    /// Each with the time from its first try to its last answer.
    pub sent: Vec<(Sent, Range<Time>)>,
    pub receives: BTreeMap<Role, Vec<Receive>>,
    pub removals: Vec<Removed>,
    /// From the request for each move to its end. One may take any of the queues along.
    pub moves: Vec<Range<Time>>,
}

/// A purge of the main queue, or its deletion.
pub struct Removed {
    pub how: Removal,
    /// It had its effect, if any, within this time. The end is `Time::MAX` until that is known.
    pub during: Range<Time>,
    /// When the operator was told that it had been done.
    pub confirmed_at: Option<Time>,
}

impl Records {
    /// Whether the main queue may have been missing at some time since then.
    pub fn may_have_been_deleted_since(&self, time: Time) -> bool {
        self.removals.iter().any(|it| it.how == Removal::DeleteAndCreate && it.during.end >= time)
    }
}
