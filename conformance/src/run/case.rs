//! A case, and the ways in which one can end.

use super::context::Context;
use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use qferry_profiles::{Card, QueueType};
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

type Body = Box<dyn Fn(Context) -> BoxFuture<'static, Result<Finding>> + Send + Sync>;

pub struct Case {
    /// `feature/case`. The same name means the same question on every card.
    pub name: &'static str,
    pub claim: &'static str,
    /// It mostly waits, so it does not count towards the limit on cases that run at once.
    pub lengthy: bool,
    only: Option<QueueType>,
    body: Body,
}

impl Case {
    pub fn new<F>(name: &'static str, body: fn(Context) -> F, claim: &'static str) -> Self
    where
        F: Future<Output = Result<Finding>> + Send + 'static,
    {
        let body: Body = Box::new(move |context| body(context).boxed());
        Self { name, claim, lengthy: false, only: None, body }
    }

    pub fn fifo(self) -> Self {
        Self { only: Some(QueueType::Fifo), ..self }
    }

    pub fn classic(self) -> Self {
        Self { only: Some(QueueType::Classic), ..self }
    }

    pub fn lengthy(self) -> Self {
        Self { lengthy: true, ..self }
    }

    pub fn applies_to(&self, card: &Card) -> bool {
        self.only.is_none_or(|only| only == card.queue_type)
    }

    pub fn start(&self, context: Context) -> BoxFuture<'static, Result<Finding>> {
        (self.body)(context)
    }
}
