//! The broker's refusals, and the faults that a test can ask for.

use fe2o3_amqp::types::definitions::{Error, ErrorCondition};
use std::collections::{HashMap, VecDeque};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Of a link to a queue.
    Attach,
    Send,
    /// An outcome on a link.
    Settle,
    /// To a queue's node, such as a renewal.
    Request,
    Rest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Refused with error 50009, and not applied.
    Throttle,
    /// Refused as over the quota.
    Full,
    /// Refused with `amqp:not-found`, for a reason that has nothing to do with the queue.
    NotFound,
    /// Not applied, and the connection is cut. The REST API answers 500.
    DropConnection,
    /// As `DropConnection`, but applied first.
    LoseReply,
}

#[derive(Default)]
pub struct Faults(HashMap<Operation, VecDeque<Fault>>);

impl Faults {
    pub fn add(&mut self, operation: Operation, fault: Fault) {
        self.0.entry(operation).or_default().push_back(fault);
    }

    pub fn take(&mut self, operation: Operation) -> Option<Fault> {
        self.0.get_mut(&operation)?.pop_front()
    }
}

impl Fault {
    /// Whether the operation is applied.
    pub(crate) fn admits(fault: Option<Self>) -> Result<(), Refusal> {
        match fault {
            None | Some(Self::LoseReply) => Ok(()),
            Some(Self::Throttle) => Err(Refusal::THROTTLED),
            Some(Self::Full) => Err(Refusal::FULL),
            Some(Self::NotFound) => Err(Refusal::SESSION_CLOSING),
            Some(Self::DropConnection) => Err(Refusal::BROKEN),
        }
    }
}

/// An HTTP status, an AMQP condition, and a description.
#[derive(Clone, Copy, Debug)]
pub struct Refusal(pub u16, pub &'static str, pub &'static str);

impl Refusal {
    pub const THROTTLED: Self =
        Self(503, "com.microsoft:server-busy", "Throttled. Error code : 50009. Wait 2 seconds.");
    pub const FULL: Self = Self(403, "amqp:resource-limit-exceeded", "The entity is full.");
    pub const BROKEN: Self = Self(500, "amqp:internal-error", "The service failed.");
    /// Microsoft's client recognizes an error by this text.
    pub const MISSING: Self =
        Self(404, "amqp:not-found", "The messaging entity 'it' could not be found.");
    pub const SESSION_CLOSING: Self =
        Self(500, "amqp:not-found", "The session channel '1' cannot be found in connection '7'.");
    pub const DETACHED: Self = Self(500, "amqp:link:detach-forced", "The link is force detached.");
    pub const DENIED: Self = Self(401, "amqp:unauthorized-access", "No valid token has the right.");
    pub const TOO_LARGE: Self = Self(403, "amqp:link:message-size-exceeded", "It is too large.");
    pub const LOCK_LOST: Self =
        Self(410, "com.microsoft:message-lock-lost", "The lock is invalid.");
    pub const SESSION_LOST: Self = Self(410, "com.microsoft:session-lock-lost", "The lock ended.");
    pub const SESSION_TAKEN: Self =
        Self(410, "com.microsoft:session-cannot-be-locked", "Another receiver has the session.");
    pub const NO_SESSION: Self = Self(408, "com.microsoft:timeout", "No session became free.");

    pub fn invalid(why: &'static str) -> Self {
        Self(400, "amqp:not-allowed", why)
    }
}

impl From<Refusal> for Error {
    fn from(Refusal(_, condition, description): Refusal) -> Self {
        let condition = ErrorCondition::Custom(condition.into());
        Self { condition, description: Some(description.into()), info: None }
    }
}
