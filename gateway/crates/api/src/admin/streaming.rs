//! An answer that takes long: lines of JSON that tell of its progress, and then one with its result.

use super::Failure;
use axum::Extension;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use qferry_engine::audit::Subjects;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

const PERIOD: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Line<T> {
    Progress { done: usize, of: usize },
    Result(T),
    Failure { status: u16, why: String },
}

pub type Progress = Box<dyn Fn(usize, usize) + Send + Sync>;

/// A streamed answer starts with a 200, whatever follows. This extension of it tells how it ended.
#[derive(Clone)]
pub struct Ending(watch::Receiver<Option<StatusCode>>);

impl Ending {
    /// `None` if the caller hung up first.
    pub async fn status(mut self) -> Option<StatusCode> {
        *self.0.wait_for(Option::is_some).await.ok()?
    }
}

/// The work is dropped if the caller hangs up. `status_of` says what a result stands for.
pub fn streamed<T: Serialize + 'static, F>(
    work: impl FnOnce(Progress) -> F,
    status_of: fn(&T) -> StatusCode,
) -> Response
where
    F: Future<Output = Result<T, Failure>> + Send + 'static,
{
    let latest = Arc::new(Mutex::new((0, 0)));
    let reported = Arc::clone(&latest);
    let work = work(Box::new(move |done, of| *reported.lock() = (done, of)));
    let (work, (ended, ending)) = (Subjects::current().collect(work), watch::channel(None));
    let work = Box::pin(async move {
        let outcome = work.await;
        ended.send_replace(Some(outcome.as_ref().map_or_else(|failure| failure.0, status_of)));
        outcome
    });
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
    let head = ([(CONTENT_TYPE, "application/x-ndjson")], Extension(Ending(ending)));
    (head, Body::from_stream(lines.boxed())).into_response()
}
