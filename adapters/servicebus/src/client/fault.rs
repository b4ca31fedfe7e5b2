//! Every failure of the broker is classified here.

use fe2o3_amqp::types::definitions;
use fe2o3_amqp::types::primitives::Symbol;
use qferry_contract::{Error, ErrorKind};
use std::fmt::{self, Display};
use std::time::Duration;

/// What error 50009 asks for. It also says that nothing was applied (`service-bus-throttling`).
const THROTTLING_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_QUOTE: usize = 300;

pub type Answer<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub may_have_happened: bool,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Missing,
    Denied,
    Throttled,
    Full,
    TooLarge,
    LockLost,
    /// The namespace is partitioned, and the queue that was asked for is not.
    NeedsPartitions,
    /// The broker's own wait ran out, as when no session is free.
    TimedOut,
    Conflict,
    Unavailable,
    Other,
}

impl Fault {
    pub(crate) fn new(cause: Cause, message: impl Display) -> Self {
        let message = message.to_string().chars().take(LONGEST_QUOTE).collect();
        Self { cause, may_have_happened: false, message }
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(Cause::Unavailable, message)
    }

    pub(crate) fn silence() -> Self {
        Self::unavailable("no answer in time")
    }

    pub(crate) fn with_unknown_effect(self) -> Self {
        Self { may_have_happened: true, ..self }
    }

    /// For a step that comes before the operation itself.
    pub(crate) fn without_effect(self) -> Self {
        Self { may_have_happened: false, ..self }
    }

    /// `otherwise` says what happened, if the broker gave no reason.
    pub(crate) fn of_amqp(error: Option<definitions::Error>, otherwise: &str) -> Self {
        let Some(error) = error else { return Self::unavailable(otherwise) };
        let encoded = serde_amqp::to_vec(&error.condition).unwrap_or_default();
        let condition = serde_amqp::from_slice::<Symbol>(&encoded).map(Symbol::into_inner);
        Self::of_condition(&condition.unwrap_or_default(), &error.description.unwrap_or_default())
    }

    pub(crate) fn of_condition(condition: &str, description: &str) -> Self {
        let fault = |cause| Self::new(cause, format!("{condition}: {description}"));
        match condition.split_once(':').map_or(condition, |(_, name)| name) {
            "not-found" if names_missing_entity(description) => fault(Cause::Missing),
            "not-found" => fault(Cause::Unavailable),
            "unauthorized-access" | "auth-failed" => fault(Cause::Denied),
            "server-busy" => fault(Cause::Throttled),
            "resource-limit-exceeded" => fault(Cause::Full),
            "link:message-size-exceeded" => fault(Cause::TooLarge),
            "message-lock-lost" | "session-lock-lost" => fault(Cause::LockLost),
            "timeout" => fault(Cause::TimedOut).with_unknown_effect(),
            "internal-error" | "operation-cancelled" | "store-lock-lost" => {
                fault(Cause::Unavailable).with_unknown_effect()
            }
            "connection:forced" | "link:detach-forced" | "session-cannot-be-locked" => {
                fault(Cause::Unavailable)
            }
            _ => fault(Cause::Other),
        }
    }

    /// For the REST API, and for a reply over AMQP that names no condition.
    pub(crate) fn of_status(status: i32, detail: &str) -> Self {
        let fault = |cause| Self::new(cause, format!("status {status}: {detail}"));
        match status {
            400 if detail.contains("partitioned namespace") => fault(Cause::NeedsPartitions),
            401 => fault(Cause::Denied),
            403 => fault(Cause::Full),
            404 => fault(Cause::Missing),
            409 => fault(Cause::Conflict),
            410 => fault(Cause::LockLost),
            429 | 503 => fault(Cause::Throttled),
            408 | 500.. => fault(Cause::Unavailable).with_unknown_effect(),
            _ => fault(Cause::Other),
        }
    }
}

/// The broker also says `amqp:not-found` of a session or a link that is closing. Microsoft's
/// JavaScript client tells a missing queue from those by these words.
fn names_missing_entity(description: &str) -> bool {
    let text = description.to_ascii_lowercase();
    text.contains("status-code: 404")
        || (text.contains("the messaging entity") && text.contains("could not be found"))
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Service Bus: {}", self.message)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let kind = match fault.cause {
            Cause::Throttled => return Self::throttled(THROTTLING_PAUSE, fault),
            Cause::Missing => ErrorKind::Fenced,
            Cause::NeedsPartitions => ErrorKind::Unusable,
            Cause::Full => ErrorKind::Full,
            Cause::TooLarge => ErrorKind::Refused,
            Cause::Conflict | Cause::LockLost => ErrorKind::Conflict,
            Cause::TimedOut | Cause::Unavailable => ErrorKind::Unavailable,
            Cause::Denied | Cause::Other => ErrorKind::Failed,
        };
        Self { may_have_happened: fault.may_have_happened, ..Self::new(kind, fault) }
    }
}

/// An error with its causes, since an HTTP or TLS client's own words say little.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
