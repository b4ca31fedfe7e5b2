//! An answer that takes long: lines of JSON that tell of its progress, and then one with its result.

use super::Failure;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Line<T> {
    Progress { done: usize, of: usize },
    Result(T),
    Failure { status: u16, why: String },
}

pub type Progress = Box<dyn Fn(usize, usize) + Send + Sync>;

/// The work is dropped if the caller hangs up.
pub fn streamed<T: Serialize, F>(work: impl FnOnce(Progress) -> F) -> Response
where
    F: Future<Output = Result<T, Failure>> + Send + 'static,
{
    let latest = Arc::new(Mutex::new((0, 0)));
    let reported = Arc::clone(&latest);
    let work = Box::pin(work(Box::new(move |done, of| *reported.lock() = (done, of))));
    let lines = stream::unfold(Some((work, latest)), async |state| {
        let (mut work, latest) = state?;
        let line = match tokio::time::timeout(PERIOD, &mut work).await {
            Ok(Ok(result)) => Line::Result(result),
            Ok(Err(Failure(status, why))) => Line::Failure { status: status.as_u16(), why },
            Err(_) => {
                let (done, of) = *latest.lock();
                Line::Progress { done, of }
            }
        };
        let rest = matches!(line, Line::Progress { .. }).then_some((work, latest));
        Some((serde_json::to_string(&line).map(|text| text + "\n"), rest))
    });
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines.boxed())).into_response()
}
