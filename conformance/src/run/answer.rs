//! A call's failure, and whether it is the failure that a case expects.

use super::finding::Finding;
use anyhow::{Result, bail, ensure};
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::types::BatchResultErrorEntry;
use qferry_profiles::{Card, Library};
use std::error::Error;
use std::ops::RangeInclusive;

pub const INVALID_PARAMETER: &str = "InvalidParameterValue";
pub const INVALID_ATTRIBUTE: &str = "InvalidAttributeValue";
pub const INVALID_HANDLE: &str = "ReceiptHandleIsInvalid";
pub const NO_SUCH_QUEUE: &str = "NonExistentQueue";
const UNSUPPORTED: &str = "UnsupportedOperation";
const NO_ANSWER: &str = "no answer";

pub type Answer<T> = Result<T, CallError>;

#[derive(Debug, thiserror::Error)]
#[error("{action} failed with {code}: {message}")]
pub struct CallError {
    action: &'static str,
    /// The Query protocol's code, without its service prefix.
    pub code: String,
    message: String,
    /// The endpoint blames the request, so a client will not retry it.
    pub sender_fault: bool,
}

impl CallError {
    fn new(action: &'static str, code: &str, message: &str, sender_fault: bool) -> Self {
        // A server that sends no Query code is known by its JSON type, as it is to the SDKs.
        let code = match code.trim_start_matches("AWS.SimpleQueueService.") {
            "QueueDoesNotExist" => NO_SUCH_QUEUE,
            "QueueNameExists" => "QueueAlreadyExists",
            other => other.trim_end_matches("Exception"),
        };
        Self { action, code: code.into(), message: message.into(), sender_fault }
    }

    pub fn got_no_answer(&self) -> bool {
        self.code == NO_ANSWER
    }

    /// The endpoint asks to be called again later, which says nothing about the call.
    pub fn is_overload(&self) -> bool {
        ["ServiceUnavailable", "RequestThrottled", "HTTP 503"].contains(&self.code.as_str())
    }
}

/// A batch's first failed entry, as if it had been a call of its own.
pub fn first_failure(action: &'static str, failed: &[BatchResultErrorEntry]) -> Answer<()> {
    failed.first().map_or(Ok(()), |entry| {
        let message = entry.message().unwrap_or_default();
        Err(CallError::new(action, entry.code(), message, entry.sender_fault()))
    })
}

/// Awaits an SDK call, and names the action in its failure.
pub async fn call<T, E>(
    action: &'static str,
    sent: impl Future<Output = Result<T, SdkError<E>>>,
) -> Answer<T>
where
    E: ProvideErrorMetadata + Error + 'static,
{
    // The SDK's futures are large, and a case holds many of them.
    Box::pin(sent).await.map_err(|error| {
        let status = error.raw_response().map(|response| response.status());
        let sender_fault = status.is_some_and(|status| status.is_client_error());
        if let Some(code) = error.code() {
            return CallError::new(action, code, error.message().unwrap_or_default(), sender_fault);
        }
        let code = status.map_or(NO_ANSWER.into(), |status| format!("HTTP {}", status.as_u16()));
        let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        let causes: Vec<String> = causes.map(ToString::to_string).collect();
        CallError::new(action, &code, &causes.join(": "), sender_fault)
    })
}

/// The call must fail as it does on SQS.
pub fn rejected<T>(answer: Answer<T>, code: &str, what: &str) -> Result<Finding> {
    let Err(error) = answer else { bail!("{what} was accepted; SQS answers {code}") };
    ensure!(!error.is_overload(), error);
    ensure!(error.code == code && error.sender_fault, "{what}: SQS answers {code}, but {error}");
    Ok(Finding::AsSqs)
}

/// The call must be refused in the profile's name, and the message must hold each of `figures`.
pub fn refused<T>(card: &Card, answer: Answer<T>, what: &str, figures: &[i64]) -> Result<Finding> {
    let Err(error) = answer else { bail!("{what} was accepted, though the card leaves it out") };
    ensure!(!error.is_overload(), error);
    ensure!(error.sender_fault, "{what} should be refused for good, but {error}");
    // Any other card describes some other server, which has its own words for a refusal.
    if card.narrows.is_some() || Library::built_in().get(&card.name).is_some() {
        ensure!(error.code == UNSUPPORTED, "{what} should get {UNSUPPORTED}, but {error}");
        ensure!(error.message.contains(&card.name), "the refusal names no {}: {error}", card.name);
        let words: Vec<&str> = error.message.split(|c: char| !c.is_ascii_digit()).collect();
        for figure in figures.iter().map(i64::to_string) {
            ensure!(words.contains(&figure.as_str()), "the refusal leaves out {figure}: {error}");
        }
    }
    Ok(Finding::Refused(error.message))
}

/// A range on a card, beside SQS's own.
pub struct Limit {
    pub what: &'static str,
    pub card: RangeInclusive<i64>,
    pub sqs: RangeInclusive<i64>,
    /// SQS's answer outside its own range.
    pub sqs_code: &'static str,
}

impl Limit {
    pub fn edges(&self) -> [i64; 2] {
        [*self.card.start(), *self.card.end()]
    }

    pub fn one_past(&self) -> [i64; 2] {
        [self.card.start() - 1, self.card.end() + 1]
    }

    /// Judges the answer to a value outside the card's range.
    pub fn turned_down<T>(&self, card: &Card, value: i64, answer: Answer<T>) -> Result<Finding> {
        let what = format!("{} of {value}", self.what);
        if !self.sqs.contains(&value) {
            return rejected(answer, self.sqs_code, &what);
        }
        let [min, max] = self.edges();
        refused(card, answer, &what, &[if value < min { min } else { max }, value])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(value: i64, code: &str, message: &str) -> Result<Finding> {
        let limit =
            Limit { what: "a delay", card: 0..=60, sqs: 0..=900, sqs_code: INVALID_PARAMETER };
        let library = Library::built_in();
        let answer: Answer<()> = Err(CallError::new("SendMessage", code, message, true));
        limit.turned_down(library.get("sqlite-classic").unwrap(), value, answer)
    }

    #[test]
    fn a_refusal_names_the_profile_the_limit_and_the_value() {
        let whole = "profile sqlite-classic allows 0 to 60 s; requested 61 s";
        assert!(matches!(judge(61, UNSUPPORTED, whole), Ok(Finding::Refused(_))));
        assert!(judge(61, INVALID_PARAMETER, whole).is_err());
        for (part, other) in [("sqlite-classic", "x"), ("60", "600"), ("61", "more")] {
            assert!(judge(61, UNSUPPORTED, &whole.replace(part, other)).is_err(), "{part}");
        }
    }

    #[test]
    fn an_overload_is_no_refusal_and_stays_recognisable() {
        for value in [-1, 61] {
            let error = judge(value, "ServiceUnavailable", "").unwrap_err().context("a step");
            assert!(error.downcast_ref().is_some_and(CallError::is_overload));
        }
    }

    #[test]
    fn outside_its_own_range_sqs_has_the_word() {
        assert!(matches!(judge(-1, INVALID_PARAMETER, ""), Ok(Finding::AsSqs)));
        assert!(judge(-1, UNSUPPORTED, "sqlite-classic 0 1").is_err());
    }
}
