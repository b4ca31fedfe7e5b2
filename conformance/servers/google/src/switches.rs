//! What a test asks of the relay.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use tonic::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mishap {
    /// The request has no effect.
    Aborted,
    /// The commit is applied, and answered with `UNKNOWN`.
    AppliedButUnknown,
    /// The commit is not applied, and answered with `UNKNOWN`.
    DroppedAndUnknown,
    /// Spanner forgets every session that has been used.
    SessionsExpire,
    /// Spanner answers with a precommit token, and does not commit.
    PrecommitToken,
}

#[derive(Default)]
pub struct Switches {
    pub latency: Duration,
    /// One for each of the next commits.
    pub next_commits: VecDeque<Mishap>,
    /// Each of these strikes one commit in so many.
    pub every: Vec<(u64, Mishap)>,
    /// Methods, such as `Commit`, that are answered with this code.
    pub refused: Vec<(&'static str, Code)>,
    /// What `TestIamPermissions` leaves out.
    pub lacking_permissions: Vec<&'static str>,
    /// Firestore's new indexes stay in the state `CREATING` while this is set.
    pub holds_index_builds: bool,
    /// How often each mishap has struck.
    pub struck: BTreeMap<Mishap, u64>,
    commits: u64,
}

impl Switches {
    pub(crate) fn mishap_of_commit(&mut self) -> Option<Mishap> {
        self.commits += 1;
        let regular = self.every.iter().find(|(period, _)| self.commits.is_multiple_of(*period));
        let mishap = self.next_commits.pop_front().or(regular.map(|(_, mishap)| *mishap))?;
        *self.struck.entry(mishap).or_default() += 1;
        Some(mishap)
    }
}
