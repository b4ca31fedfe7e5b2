//! Whether a shorter retention would expire messages that are stored now.

use qferry_contract::{Counts, Queue, seconds};
use qferry_engine::backends::BackendClient;
use qferry_rules::error::Result;

/// A backend that cannot say how old its messages are must count none at all.
pub async fn may_expire_some(backend: &BackendClient, queue: &Queue, period: u32) -> Result<bool> {
    if period >= queue.retention_seconds {
        return Ok(false);
    }
    let cutoff = backend.host.clock.now() - seconds(period);
    let none = Counts { visible: Some(0), in_flight: Some(0), delayed: Some(0) };
    let check = backend.call(true, |to| async move {
        Ok(match to.inspect() {
            Some(inspect) => inspect.oldest(queue).await?.is_some_and(|sent_at| sent_at <= cutoff),
            None => to.counts(queue).await? != none,
        })
    });
    Ok(check.await?)
}

pub fn refusal(attribute: &str) -> String {
    format!("a shorter {attribute} is not applied while it may expire messages")
}
