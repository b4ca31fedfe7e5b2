//! What gRPC's statuses mean at Google.

use qferry_contract::{Error, ErrorKind};
use std::error::Error as _;
use std::time::Duration;
use tonic::{Code, Status};

/// Quotas are counted by the minute, so there is no use in coming back at once.
const QUOTA_PAUSE: Duration = Duration::from_millis(500);

pub fn classify(operation: &str, status: &Status) -> Error {
    let message = format!("{operation}: {:?}: {}", status.code(), status.message());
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

fn never_connected(status: &Status) -> bool {
    let mut causes = std::iter::successors(status.source(), |cause| (*cause).source());
    causes.any(|cause| cause.is::<tonic::ConnectError>())
}
