//! The trait that each kind of subscriber implements.

use crate::kind::Kind;
use crate::notification::{Notification, PendingDelivery, Recipient};
use async_trait::async_trait;
use futures::future::join_all;
use qferry_contract::Objection;
use qferry_rules::error::ApiError;
use std::time::Duration;

/// Making one does no I/O, since `qferry validate` makes them too.
#[async_trait]
pub trait Destination: Send + Sync {
    fn kind(&self) -> &Kind;

    /// What is wrong in its settings. Each key starts within `[sns]`, as `email.from` does.
    fn objections(&self) -> Vec<Objection> {
        Vec::new()
    }

    /// Whether a subscription may have this endpoint. An error continues the sentence "Endpoint ...".
    fn check_endpoint(&self, endpoint: &str) -> Result<(), String>;

    /// How long an attempt at this endpoint may take.
    fn time_limit(&self, _endpoint: &str) -> Duration {
        ATTEMPT_TIMEOUT
    }

    /// Makes one attempt at each message, and gives the outcomes in the same order.
    ///
    /// It must end within its time limit, and never retries. A message may come again after a
    /// crash, even if its attempt succeeded.
    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered>;

    /// Says that these messages have left the outbox, and so will not come again.
    async fn confirm(&self, _to: Recipient<'_>, _batch: &[&PendingDelivery]) {}
}

pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);

pub type Delivered = Result<(), DeliveryError>;

/// Why a message did not reach its subscriber. The text is logged, so it must not quote the message,
/// the endpoint or the subscriber's answer.
#[derive(Clone, Debug)]
pub enum DeliveryError {
    /// The message is tried again, for as long as the kind's retries last.
    Temporary(String),
    /// The message goes to the subscription's dead-letter queue, or is dropped if there is none.
    Permanent(String),
}

impl From<ApiError> for DeliveryError {
    fn from(error: ApiError) -> Self {
        let why = error.code.query_code().into();
        if error.code.is_senders_fault() { Self::Permanent(why) } else { Self::Temporary(why) }
    }
}

/// Implements [`Destination::deliver`] for a kind that takes one message in each request.
pub async fn each_at_once<'a, F: Future<Output = Delivered>>(
    to: Recipient<'a>,
    batch: &'a [&'a PendingDelivery],
    send: impl Fn(Notification<'a>) -> F,
) -> Vec<Delivered> {
    let mut attempts = Vec::with_capacity(batch.len());
    for pending in batch {
        attempts.push(send(pending.notification(to)));
    }
    join_all(attempts).await
}

/// For [`Destination::check_endpoint`]: fails unless the kind's table in `[sns]` is there.
pub fn require_table<T>(settings: &Option<T>, kind: &Kind, table: &str) -> Result<(), String> {
    let missing =
        || format!("cannot be reached by {}: this gateway has no [sns.{table}]", kind.protocol);
    settings.as_ref().map(drop).ok_or_else(missing)
}

/// For [`Destination::check_endpoint`]: fails unless the endpoint has the form that is described.
pub fn require_form(has_form: bool, description: &str) -> Result<(), String> {
    has_form.then_some(()).ok_or_else(|| format!("must be {description}"))
}

/// For [`Destination::deliver`]. Settings that were removed may be put back, so the message waits.
pub fn configured<T>(settings: &Option<T>) -> Result<&T, DeliveryError> {
    let why = "this kind of subscriber is no longer configured";
    settings.as_ref().ok_or_else(|| DeliveryError::Temporary(why.into()))
}
