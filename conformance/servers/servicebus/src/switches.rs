//! Ways in which a real namespace may behave, and which a test can turn on.

use std::time::Duration;

#[derive(Debug, Default)]
pub struct Switches {
    /// How long locking a free session takes. A request that allows less time gets a timeout.
    pub session_delay: Duration,
    /// How long a drain takes to end.
    pub drain_delay: Duration,
    /// This many of the next requests to `$cbs` get no answer at all.
    pub unanswered_tokens: u32,
    /// Links to `$cbs`, and receivers without a session, are detached after a second of silence.
    pub detaches_idle_links: bool,
    /// As in a partitioned Premium namespace, a queue without partitions cannot be created.
    pub partitioned: bool,
    /// Added to each count of scheduled messages, which Microsoft's tracker shows can be negative.
    pub scheduled_count_error: i64,
}
