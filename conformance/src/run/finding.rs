//! The ways in which a case can end, other than by failing.

use anyhow::Result;
use std::time::Duration;
use tokio::time::Instant;

/// What a case found when nothing was wrong.
#[derive(Debug)]
pub enum Finding {
    /// The endpoint did what SQS does.
    AsSqs,
    /// The endpoint did less, just as the card says. Holds what it answered.
    Refused(String),
}

impl Finding {
    /// Two findings of one case: a refusal in either is worth reporting.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Refused(first), Self::Refused(second)) if first != second => {
                Self::Refused(format!("{first}; {second}"))
            }
            (Self::AsSqs, finding) | (finding, _) => finding,
        }
    }
}

/// A case ended without a verdict on the endpoint. This is an error type so that `?` can return it.
#[derive(Debug, thiserror::Error)]
pub enum Undecided {
    #[error("{0}")]
    Skip(String),
    /// The case is tried again with longer timeouts.
    #[error("a timer ran out between two steps: the machine or the link is too slow")]
    TooSlow,
    /// Each call and each wait has a limit of its own, so only many slow steps can add up to this.
    #[error("the case did not end in {0:?}")]
    TooLong(Duration),
}

/// Skips the case unless it can be run.
pub fn needs(condition: bool, otherwise: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Undecided::Skip(otherwise.into()).into()) }
}

/// Skips a case about a promise that the card does not make. There is no call to refuse.
pub fn promised(declared: bool, key: &str) -> Result<()> {
    needs(declared, &format!("the card does not declare {key}"))
}

/// Gives up the attempt if a timer may have run out, since then any answer could be right.
pub fn in_time(deadline: Instant) -> Result<()> {
    if Instant::now() < deadline { Ok(()) } else { Err(Undecided::TooSlow.into()) }
}
