//! Why an operator's request was not carried out.

use crate::state::Moves;
use qferry_contract::Error;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::FullName;
use std::sync::Arc;

pub const PASSIVE: &str = "This gateway is passive, and moves nothing until `qferry activate`.";

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    /// Nothing was changed, and asking again will not help.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Outage(String),
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Outage(error.message)
    }
}

pub(crate) type Result<T> = std::result::Result<T, Rejection>;

/// Keeps a refusal as a value, and passes an outage on.
pub(crate) fn or_refusal<T>(outcome: Result<T>) -> Result<std::result::Result<T, String>> {
    match outcome {
        Err(Rejection::Refused(why)) => Ok(Err(why)),
        outcome => outcome.map(Ok),
    }
}

pub(crate) fn refuse_if_any(refusals: &[String]) -> Result<()> {
    if refusals.is_empty() { Ok(()) } else { Err(Rejection::Refused(refusals.join("\n"))) }
}

impl Moves {
    pub(crate) fn refuse_if_passive(&self) -> Result<()> {
        if self.catalog.passive.is_on() { Err(Rejection::Refused(PASSIVE.into())) } else { Ok(()) }
    }

    pub(crate) async fn find(&self, name: &FullName) -> Result<Arc<LiveQueue>> {
        let found = self.catalog.fresh(name).await?;
        found.ok_or_else(|| Rejection::Refused(format!("There is no queue {:?}.", name.as_str())))
    }
}
