//! What the three batch actions share.

use crate::error::{ApiError, Code, Result};
use crate::names::is_plain_name;
use crate::params::List;
use serde::{Deserialize, Serialize};

pub const MAX_ENTRIES: usize = 10;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", bound = "E: Deserialize<'de>")]
pub struct BatchRequest<E> {
    pub queue_url: Option<String>,
    #[serde(default)]
    pub entries: List<E>,
}

pub fn check_ids<'a>(ids: impl Iterator<Item = &'a str>) -> Result<()> {
    let ids: Vec<&str> = ids.collect();
    if ids.is_empty() {
        return Err(Code::EmptyBatch.because("A batch needs at least one entry."));
    }
    if ids.len() > MAX_ENTRIES {
        let message = format!("A batch may have {MAX_ENTRIES} entries; got {}.", ids.len());
        return Err(Code::TooManyEntries.because(message));
    }
    for (position, id) in ids.iter().enumerate() {
        if !is_plain_name(id) {
            return Err(Code::InvalidEntryId.because(format!(
                "An entry's Id must be 1 to 80 letters, digits, hyphens or underscores; got {id:?}."
            )));
        }
        if ids.iter().take(position).any(|earlier| earlier == id) {
            return Err(Code::EntryIdsNotDistinct.because(format!("Two entries have the Id {id}.")));
        }
    }
    Ok(())
}

/// Makes one call with the entries that passed their checks, and gives each entry its outcome.
pub async fn call_with_valid<
    In,
    Kept,
    Out,
    F: Future<Output = qferry_contract::Result<Vec<Out>>>,
>(
    checked: Vec<Result<(In, Kept)>>,
    call: impl FnOnce(Vec<In>) -> F,
) -> Result<Vec<Result<(Out, Kept)>>> {
    let mut valid = Vec::with_capacity(checked.len());
    let mut set_apart = |(entry, kept)| {
        valid.push(entry);
        kept
    };
    let kept: Vec<Result<Kept>> =
        checked.into_iter().map(|entry| entry.map(&mut set_apart)).collect();
    let mut outcomes = call(valid).await?.into_iter();
    let mut pair = |kept| Ok((outcomes.next().ok_or_else(unanswered)?, kept));
    Ok(kept.into_iter().map(|entry| entry.and_then(&mut pair)).collect())
}

/// The outcome of an action that is a batch of one.
pub fn only<T>(mut outcomes: Vec<Result<T>>) -> Result<T> {
    outcomes.pop().unwrap_or_else(|| Err(unanswered()))
}

fn unanswered() -> ApiError {
    Code::Internal.because("The store gave no answer for this entry.")
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct BatchResult<T> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    successful: Vec<Successful<T>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed: Vec<Failed>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Successful<T> {
    id: String,
    #[serde(flatten)]
    result: T,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failed {
    id: String,
    code: &'static str,
    message: String,
    sender_fault: bool,
}

impl<T> BatchResult<T> {
    pub fn of(ids: impl Iterator<Item = String>, outcomes: Vec<Result<T>>) -> Self {
        let mut batch = Self { successful: Vec::new(), failed: Vec::new() };
        for (id, outcome) in ids.zip(outcomes) {
            match outcome {
                Ok(result) => batch.successful.push(Successful { id, result }),
                Err(error) => batch.failed.push(Failed {
                    id,
                    code: error.code.query_code(),
                    message: error.message,
                    sender_fault: error.code.is_senders_fault(),
                }),
            }
        }
        batch
    }
}
