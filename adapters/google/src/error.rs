//! What gRPC's statuses mean at Google.

use qferry_contract::{Error, ErrorKind};
use std::error::Error as _;
use std::time::Duration;
use tonic::{Code, Status};

/// Quotas are counted by the minute, so there is no use in coming back at once.
const QUOTA_PAUSE: Duration = Duration::from_millis(500);

pub fn classify(operation: &str, status: &Status) -> Error {
    let mut message = format!("{operation}: {:?}: {}", status.code(), status.message());
    // Only a status that the client made itself has a cause.
    if let Some(cause) = causes(status).last() {
        message +=
            &format!(" ({cause}); if `endpoint` is set, it must be the service's gRPC address");
    }
    let unavailable = Error::new(ErrorKind::Unavailable, &message);
    match status.code() {
        _ if never_connected(status) => unavailable,
        Code::NotFound => Error { message, ..Error::fenced() },
        Code::AlreadyExists => Error::new(ErrorKind::Conflict, message),
        Code::ResourceExhausted => Error::throttled(QUOTA_PAUSE, message),
        Code::Unavailable
        | Code::DeadlineExceeded
        | Code::Cancelled
        | Code::Aborted
        | Code::Internal
        | Code::Unknown => unavailable.with_unknown_effect(),
        Code::PermissionDenied => Error::new(
            ErrorKind::Failed,
            format!("{message}; `qferry validate --online` says more"),
        ),
        _ => Error::new(ErrorKind::Failed, message),
    }
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(status.source(), |cause| (*cause).source())
}

fn never_connected(status: &Status) -> bool {
    causes(status).any(|cause| cause.is::<tonic::ConnectError>())
}
