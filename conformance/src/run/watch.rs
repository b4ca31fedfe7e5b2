//! Waiting on a queue. What must happen gets a generous wait; what must not happen yet is judged
//! by the times that were measured. So a busy machine makes a case slow, never wrong.

use super::queue::{Delivery, Queue, Receiving, parameter, seconds};
use anyhow::{Context, Result, bail, ensure};
use std::convert::identity;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};

/// How far the endpoint's timers may be from ours.
pub const CLOCK_SLACK: Duration = Duration::from_millis(250);
/// How long a queue is watched for a message that must not come.
const QUIET_SECONDS: u32 = 2;

pub fn bodies(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(Delivery::body).collect()
}

/// `stem-0`, `stem-1` and so on.
pub fn numbered(stem: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{stem}-{number}")).collect()
}

/// Waits until a delivery's visibility timeout has certainly run out.
pub async fn lapse(delivery: &Delivery) {
    sleep_until(delivery.answered + delivery.visibility + CLOCK_SLACK).await;
}

/// Each of `expected` must have been delivered once, in any order, and nothing else.
pub fn same_messages(deliveries: &[Delivery], expected: &[impl AsRef<str>]) -> Result<()> {
    let mut surplus = bodies(deliveries);
    for body in expected.iter().map(AsRef::as_ref) {
        let position = surplus.iter().position(|found| *found == body);
        let position = position.with_context(|| {
            format!("{} was not delivered; instead came {}", quoted(body), quoted_all(&surplus))
        })?;
        surplus.swap_remove(position);
    }
    ensure!(surplus.is_empty(), "also delivered: {}", quoted_all(&surplus));
    Ok(())
}

fn quoted(body: &str) -> String {
    if body.len() > 60 { format!("a body of {} bytes", body.len()) } else { format!("'{body}'") }
}

fn quoted_all(bodies: &[&str]) -> String {
    let more = (bodies.len() > 10).then(|| format!("and {} more", bodies.len() - 10));
    bodies.iter().take(10).map(|body| quoted(body)).chain(more).collect::<Vec<_>>().join(", ")
}

impl Queue {
    fn timeout(&self) -> Duration {
        self.cx.options.timeout
    }

    /// The first answer that is not empty, for messages that are due by `due`.
    async fn next_due(
        &self,
        due: Instant,
        most: usize,
        adjust: impl Fn(Receiving) -> Receiving,
    ) -> Result<Option<Vec<Delivery>>> {
        let most = most.min(10);
        loop {
            let last_try = Instant::now() > due + self.timeout();
            let limit = parameter(u32::try_from(most)?);
            let found = self.receive_with(|ask| adjust(ask.max_number_of_messages(limit))).await?;
            ensure!(found.len() <= most, "a receive for {most} messages gave {}", found.len());
            if !found.is_empty() {
                return Ok(Some(found));
            }
            if last_try {
                return Ok(None);
            }
            // An endpoint that ignores long polls is not flooded.
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// What one receive hands out, up to `most`.
    pub async fn next_batch(&self, most: usize) -> Result<Vec<Delivery>> {
        let found = self.next_due(Instant::now(), most, identity).await?;
        found.with_context(|| format!("no message arrived in {:?}", self.timeout()))
    }

    /// Receives the one message that is due.
    pub async fn take(&self, body: &str) -> Result<Delivery> {
        self.take_with(body, identity).await
    }

    pub async fn take_with(
        &self,
        body: &str,
        adjust: impl Fn(Receiving) -> Receiving,
    ) -> Result<Delivery> {
        self.take_at(body, None, adjust).await
    }

    /// Receives a message that must come, though not before `due`.
    pub async fn take_after(&self, body: &str, due: Instant) -> Result<Delivery> {
        self.take_at(body, Some(due), identity).await
    }

    async fn take_at(
        &self,
        body: &str,
        due: Option<Instant>,
        adjust: impl Fn(Receiving) -> Receiving,
    ) -> Result<Delivery> {
        let now = Instant::now();
        let found = self.next_due(due.map_or(now, |due| due.max(now)), 1, adjust).await?;
        let found = found.and_then(|mut found| found.pop());
        let found = found.with_context(|| {
            format!("{} did not arrive within {:?} of its time", quoted(body), self.timeout())
        })?;
        ensure!(found.body() == body, "expected {}, got {}", quoted(body), quoted(found.body()));
        let early = due.map_or(Duration::ZERO, |due| due.saturating_duration_since(found.answered));
        ensure!(early <= CLOCK_SLACK, "{} was delivered {early:.1?} early", quoted(body));
        Ok(found)
    }

    /// Receives a message that no earlier call may have claimed.
    pub async fn take_untouched(&self, body: &str) -> Result<Delivery> {
        let delivery = self.take(body).await?;
        delivery.is_first()?;
        Ok(delivery)
    }

    /// Receives `count` messages, and keeps them in flight.
    pub async fn hold(&self, count: usize) -> Result<Vec<Delivery>> {
        self.collect(count, false).await
    }

    /// Receives and deletes `count` messages.
    pub async fn drain(&self, count: usize) -> Result<Vec<Delivery>> {
        self.collect(count, true).await
    }

    async fn collect(&self, count: usize, delete: bool) -> Result<Vec<Delivery>> {
        let mut found = Vec::new();
        while found.len() < count {
            let Some(batch) = self.next_due(Instant::now(), count - found.len(), identity).await?
            else {
                bail!("only {} of {count} messages arrived", found.len());
            };
            for delivery in batch.iter().filter(|_| delete) {
                self.settle(delivery).await?;
            }
            found.extend(batch);
        }
        Ok(found)
    }

    /// Nothing may be delivered now. `because` completes "... was delivered, though".
    pub async fn stays_empty(&self, because: &str) -> Result<()> {
        let wait = parameter(QUIET_SECONDS);
        let found = self.receive_with(|receive| receive.wait_time_seconds(wait)).await?;
        ensure!(
            found.is_empty(),
            "{} was delivered, though {because}",
            quoted_all(&bodies(&found))
        );
        Ok(())
    }

    /// Nothing may be delivered while the case holds a message.
    pub async fn stays_behind(&self, held: &Delivery, because: &str) -> Result<()> {
        self.stays_empty(because).await.or_else(|error| held.still_held().and(Err(error)))
    }

    /// Drains the queue, which must hold these messages and no other.
    pub async fn holds_only(&self, expected: &[impl AsRef<str>]) -> Result<Vec<Delivery>> {
        let found = self.drain(expected.len()).await?;
        same_messages(&found, expected)?;
        self.stays_empty("every message that it should hold was deleted").await?;
        Ok(found)
    }

    /// Waits until `count` messages can be received, where the card can tell. A send may be
    /// answered before that, so a case that judges a single receive calls this first.
    pub async fn until_visible(&self, count: usize) -> Result<()> {
        if self.cx.card().counts.visible {
            self.comes_to("ApproximateNumberOfMessages", &count.to_string()).await?;
        }
        Ok(())
    }

    /// Waits for an attribute, which replicas and counts may report late.
    pub async fn comes_to(&self, name: &str, expected: &str) -> Result<()> {
        let give_up = Instant::now() + self.timeout();
        loop {
            let last_try = Instant::now() > give_up;
            let found = self.attribute(name).await?;
            if found == expected {
                return Ok(());
            }
            ensure!(!last_try, "{name} is {found}, not {expected}");
            sleep(seconds(1) / 2).await;
        }
    }
}
