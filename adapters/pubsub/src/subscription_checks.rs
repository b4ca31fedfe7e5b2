//! Noticing that a queue's subscription has gone.
//!
//! A topic with no subscription accepts messages and drops them. Only an administrator call shows
//! that, and a project has 6,000 of those a minute, so sends share one check every few seconds.

use parking_lot::Mutex;
use qferry_contract::{Error, ErrorKind, Meter, Result};
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::{Instant, timeout};

const PERIOD: Duration = Duration::from_secs(5);

/// With many busy queues the period grows, so that a replica makes at most 1,200 checks a minute.
const PERIOD_PER_QUEUE: Duration = Duration::from_millis(50);

/// The longest that a check holds up a send.
const CHECK_LIMIT: Duration = Duration::from_secs(2);

/// How long the metrics show a queue's trouble after its last check.
const REPORTED_FOR: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Subscribed,
    Lost,
    /// The check failed, as when the quota is spent. Sends go on.
    Unknown,
}

/// For each queue that was lately sent to, when its last check began and what is known.
#[derive(Default)]
pub struct SubscriptionChecks(Mutex<HashMap<String, (Instant, Finding)>>);

fn period_for(queues: usize) -> Duration {
    PERIOD.max(PERIOD_PER_QUEUE.saturating_mul(queues as u32))
}

impl SubscriptionChecks {
    /// Runs `publish`, and `is_subscribed` beside it if a check is due.
    pub async fn guard(
        &self,
        name: &str,
        publish: impl Future<Output = Result<()>>,
        is_subscribed: impl Future<Output = Result<bool>>,
    ) -> Result<()> {
        let check = async {
            self.take_turn(name).then_some(())?;
            Some(timeout(CHECK_LIMIT, is_subscribed).await.ok().and_then(Result::ok))
        };
        let (published, checked) = tokio::join!(publish, check);
        // If the topic has gone too, the queue was deleted or moved, and nothing is amiss.
        published?;
        let mut checks = self.0.lock();
        let Some((_, finding)) = checks.get_mut(name) else { return Ok(()) };
        *finding = match (checked, *finding) {
            (Some(Some(true)), _) => Finding::Subscribed,
            (Some(Some(false)), _) | (_, Finding::Lost) => Finding::Lost,
            (Some(None), _) => Finding::Unknown,
            (None, known) => known,
        };
        if *finding != Finding::Lost {
            return Ok(());
        }
        let message = format!(
            "the subscription {name} was deleted or cut off from its topic, so Pub/Sub drops what \
             is sent"
        );
        // The subscription may have been made again since the check.
        Err(Error::new(ErrorKind::Failed, message).with_unknown_effect())
    }

    fn take_turn(&self, name: &str) -> bool {
        let (mut checks, now) = (self.0.lock(), Instant::now());
        let last = checks.get(name).copied();
        let is_due = last.is_none_or(|(at, _)| now - at >= period_for(checks.len()));
        if is_due {
            checks.insert(name.into(), (now, last.map_or(Finding::Subscribed, |(_, it)| it)));
        }
        is_due
    }

    /// The next send to this queue makes a check.
    pub fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }

    /// Forgets idle queues, and sets the levels that the alerts read.
    pub fn report(&self, meter: &Meter) {
        let mut checks = self.0.lock();
        let period = period_for(checks.len());
        checks.retain(|_, (at, finding)| {
            at.elapsed() < if *finding == Finding::Subscribed { period } else { REPORTED_FOR }
        });
        let count = |wanted| checks.values().filter(|(_, finding)| *finding == wanted).count();
        meter.set_level("lost_subscriptions", count(Finding::Lost) as f64);
        meter.set_level("unchecked_subscriptions", count(Finding::Unknown) as f64);
    }
}
