//! What the replies of SQS and SNS mean.

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::types::BatchResultErrorEntry;
use qferry_contract::{Error, ErrorKind};
use std::io;
use std::time::Duration;

/// AWS asks for a growing pause, and names no length.
const BUSY_PAUSE: Duration = Duration::from_millis(200);

/// Actions whose error text may quote a message or a receipt handle, so that only the code is kept.
const ON_MESSAGES: [&str; 3] =
    ["SendMessageBatch", "DeleteMessageBatch", "ChangeMessageVisibilityBatch"];

pub fn of_call<E>(action: &str, cause: &SdkError<E>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let Some(status) = cause.raw_response().map(|response| response.status().as_u16()) else {
        return unanswered(action, cause);
    };
    let detail = cause.message().filter(|_| !ON_MESSAGES.contains(&action)).unwrap_or_default();
    let code = bare(cause.code().unwrap_or_default());
    classify(status, code, format!("{action}: {status} {code} {detail:.300}").trim_end())
}

pub fn of_entry(action: &str, entry: &BatchResultErrorEntry) -> Error {
    let code = bare(entry.code());
    classify(if entry.sender_fault() { 400 } else { 500 }, code, &format!("{action}: {code}"))
}

/// For an entry that an answer lists neither as done nor as failed.
pub fn left_out(action: &str) -> Error {
    let message = format!("{action}: the answer leaves out an entry");
    Error::new(ErrorKind::Unavailable, message).with_unknown_effect()
}

/// For an answer that lacks what every true one has.
pub fn lacks(action: &str, what: &str) -> Error {
    Error::new(ErrorKind::Failed, format!("{action}: the answer has no {what}"))
}

/// Whether the server says that it does not have the action at all.
pub fn is_unknown_action<E: ProvideErrorMetadata>(cause: &SdkError<E>) -> bool {
    let Some(response) = cause.raw_response() else { return false };
    let (status, code) = (response.status().as_u16(), cause.code().unwrap_or_default());
    // moto gives the bare error page of its web framework.
    let is_moto = response.headers().get("server").is_some_and(|it| it.starts_with("Werkzeug"));
    status == 501
        || (status == 500 && code.is_empty() && is_moto)
        || ["InvalidAction", "NotImplemented", "UnknownOperation"]
            .iter()
            .any(|it| code.starts_with(it))
}

/// A code without the prefix that the Query protocol gives to some.
pub fn bare(code: &str) -> &str {
    code.trim_start_matches("AWS.SimpleQueueService.")
}

pub fn unanswered(action: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    let chain = || std::iter::successors(Some(cause), |error| error.source());
    let root = chain().last().unwrap_or(cause);
    let error = Error::new(ErrorKind::Unavailable, format!("{action}: no answer: {root}"));
    let mut of_io = chain().filter_map(|error| error.downcast_ref::<io::Error>());
    let was_not_sent = of_io.any(|error| error.kind() == io::ErrorKind::ConnectionRefused);
    if was_not_sent { error } else { error.with_unknown_effect() }
}

pub fn classify(status: u16, code: &str, message: &str) -> Error {
    let is_about = |words: &[&str]| words.iter().any(|word| code.contains(word));
    match status {
        _ if is_about(&["NonExistentQueue", "QueueDoesNotExist"]) => Error::fenced(),
        _ if status == 429 || is_about(&["Throttl", "OverLimit"]) => {
            Error::throttled(BUSY_PAUSE, message)
        }
        _ if is_about(&["QueueDeletedRecently"]) => Error::new(ErrorKind::Unavailable, message),
        _ if is_about(&["PurgeQueueInProgress"]) => Error::new(ErrorKind::Refused, message),
        // These are not `Refused`: a topic would give up its delivery, though the operator can
        // still put them right.
        _ if is_about(&["AccessDenied", "Kms", "KMS", "Token", "Signature", "Expired"]) => {
            Error::new(ErrorKind::Failed, message)
        }
        400 | 413 => Error::new(ErrorKind::Refused, message),
        // A success is an error only if it could not be read.
        ..300 | 408 | 500.. => Error::new(ErrorKind::Unavailable, message).with_unknown_effect(),
        _ => Error::new(ErrorKind::Failed, message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_had_no_effect_is_repeated_and_a_denial_is_no_refusal() {
        let judged = |status, code| {
            let error = classify(status, bare(code), "");
            (error.kind, error.is_retryable(false))
        };
        assert_eq!(judged(403, "RequestThrottled"), (ErrorKind::Unavailable, true));
        assert_eq!(judged(400, "KMS.ThrottlingException"), (ErrorKind::Unavailable, true));
        assert_eq!(judged(500, "InternalError"), (ErrorKind::Unavailable, false));
        assert_eq!(judged(200, ""), (ErrorKind::Unavailable, false));
        assert_eq!(judged(400, "AccessDeniedException"), (ErrorKind::Failed, false));
        assert_eq!(judged(400, "KMS.DisabledException"), (ErrorKind::Failed, false));
        assert_eq!(judged(400, "InvalidParameterValue"), (ErrorKind::Refused, false));
        assert_eq!(judged(400, "AWS.SimpleQueueService.NonExistentQueue").0, ErrorKind::Fenced);
    }
}
