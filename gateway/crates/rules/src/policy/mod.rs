//! Queue and topic policies: their limits, and what they say about a call.

pub mod actions;
mod condition;
mod context;
mod edit;
mod flaws;
mod principal;
mod resource;
mod senders;
mod statement;

pub use context::Request;
pub use edit::Edit;
pub use resource::Target;
pub use senders::Sender;
pub use statement::Effect;

use crate::error::{ApiError, Code, Result};
use serde::Deserialize;
use statement::{OneOrMany, Statement};

const MAX_BYTES: usize = 8192;
const MAX_TOPIC_BYTES: usize = 30 << 10;
const MAX_STATEMENTS: usize = 20;
const MAX_PRINCIPALS: usize = 50;
const MAX_CONDITIONS: usize = 10;
pub const MAX_ACTIONS: usize = 7;

#[derive(Clone, Debug)]
pub struct Policy {
    statements: Vec<Statement>,
}

/// A statement that would not do here what it says.
pub struct Flaw {
    /// Counted from 0.
    pub position: usize,
    pub denies: bool,
    /// Names the statement and the cause.
    pub description: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Written {
    statement: OneOrMany<serde_json::Value>,
}

fn refusal(why: impl std::fmt::Display) -> ApiError {
    Code::InvalidAttributeValue.because(format!("Policy: {why}."))
}

impl Policy {
    /// Reads a queue's policy, new or stored. A new one must also pass [`Self::check`].
    pub fn parse(text: &str) -> Result<Self> {
        let policy = Self::read(text, MAX_BYTES)?;
        let statements = || policy.statements.iter();
        let most = |count: fn(&Statement) -> usize| statements().map(count).max().unwrap_or(0);
        let principals = statements().map(|one| one.principals.listed.len()).sum();
        let limits = [
            ("statements", policy.statements.len(), MAX_STATEMENTS),
            ("principals", principals, MAX_PRINCIPALS),
            ("conditions in a statement", most(|one| one.conditions.len()), MAX_CONDITIONS),
            ("actions in a statement", most(|one| one.actions.listed.len()), MAX_ACTIONS),
        ];
        match limits.into_iter().find(|(_, count, limit)| count > limit) {
            Some((what, count, limit)) => Err(Code::OverLimit
                .because(format!("A policy may have {limit} {what}; this one has {count}."))),
            None => Ok(policy),
        }
    }

    pub fn parse_for_topic(text: &str) -> Result<Self> {
        Self::read(text, MAX_TOPIC_BYTES)
    }

    fn read(text: &str, max_bytes: usize) -> Result<Self> {
        if text.len() > max_bytes {
            return Err(refusal(format!("it may have {max_bytes} bytes, and has {}", text.len())));
        }
        let written: Written = serde_json::from_str(text).map_err(refusal)?;
        let statements = Vec::from(written.statement).into_iter().map(Statement::read);
        Ok(Self { statements: statements.collect::<std::result::Result<_, _>>().map_err(refusal)? })
    }

    pub fn flaws(&self, target: Target) -> Vec<Flaw> {
        let flaw = |(position, statement): (usize, &Statement)| {
            let why = statement.flaw(target)?;
            let label = statement.sid.as_ref().map(|sid| format!(" ({sid:?})")).unwrap_or_default();
            let description = format!("in statement {}{label}, {why}", position + 1);
            Some(Flaw { position, denies: statement.effect == Effect::Deny, description })
        };
        self.statements.iter().enumerate().filter_map(flaw).collect()
    }

    /// Whether it may become the policy of `target`.
    pub fn check(&self, target: Target) -> Result<()> {
        self.flaws(target).first().map_or(Ok(()), |flaw| Err(refusal(&flaw.description)))
    }

    /// As [`Self::check`], for a policy that is being set. Logs the keys that count as absent.
    pub fn admit(&self, target: Target) -> Result<()> {
        self.check(target)?;
        for key in self.unknown_keys(target.service) {
            let Target { service, name, .. } = target;
            tracing::warn!(
                service,
                name,
                key,
                "no request here has this condition key: it counts as absent"
            );
        }
        Ok(())
    }

    /// Condition keys that no call on this service has here.
    pub fn unknown_keys<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a str> {
        let conditions = self.statements.iter().flat_map(|one| &one.conditions);
        conditions.filter_map(move |condition| condition.unknown_key(service))
    }

    /// Who the policy of a queue at AWS lets send to it. Denials are not taken off.
    pub fn senders(text: &str) -> Result<Vec<Sender>> {
        Ok(Self::read(text, MAX_TOPIC_BYTES)?.statements.iter().flat_map(senders::of).collect())
    }

    pub fn effect_on(&self, request: &Request) -> Option<Effect> {
        let applying = self.statements.iter().filter(|one| one.applies(request));
        applying.map(|statement| statement.effect).max()
    }
}
