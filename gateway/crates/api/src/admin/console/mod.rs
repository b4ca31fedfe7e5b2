//! The console: its page, and the part of the API that only it uses.

mod accounts;
mod actions;
mod connections;
mod history;
mod overview;
mod page;
mod queue;
mod queues;
mod topics;
mod triggers;

pub use page::page;

use super::guard::Permission;
use super::{Failure, Json, number, parameter, queue_named};
use crate::metrics::Metrics;
use axum::Extension;
use axum::Router;
use axum::routing::{get, post};
use http::{StatusCode, Uri};
use qferry_engine::queue::LiveQueue;
use qferry_engine::topics::LiveTopic;
use qferry_replica::Replica;
use qferry_rules::accounts::FullName;
use qferry_rules::error::ApiError;
use serde::Serialize;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

const PAGE_SIZE: usize = 50;

/// A slow backend leaves its counts unknown, and the rest of the page is still shown.
const TIMEOUT: Duration = Duration::from_secs(3);

/// How many rows of a page are read at once.
const AT_ONCE: usize = 8;

#[derive(Clone)]
struct Console {
    replica: Arc<Replica>,
    metrics: Arc<Metrics>,
}

pub fn api(replica: &Arc<Replica>, metrics: &Arc<Metrics>) -> Router {
    Router::new()
        .route("/api/access", get(access))
        .route("/api/accounts", get(accounts::list))
        .route("/api/overview", get(overview::show))
        .route("/api/topics", get(topics::list))
        .route("/api/topics/{topic}", get(topics::show))
        .route("/api/topics/{topic}/history", get(history::of_topic))
        .route("/api/triggers", get(triggers::list))
        .route("/api/queues", get(queues::list))
        .route("/api/queues/{queue}", get(queue::show))
        .route("/api/queues/{queue}/history", get(history::of_queue))
        .route("/api/queues/{queue}/purge", post(actions::purge))
        .route("/api/queues/{queue}/redrive", post(actions::redrive))
        .route("/api/queues/{queue}/cancel-redrive", post(actions::cancel_redrive))
        .with_state(Console { replica: Arc::clone(replica), metrics: Arc::clone(metrics) })
}

async fn access(Extension(permission): Extension<Permission>) -> Json<Value> {
    Json(json!({ "read_only": permission == Permission::ReadOnly }))
}

impl Console {
    async fn queue(&self, name: &str) -> Result<Arc<LiveQueue>, Failure> {
        queue_named(&self.replica, name).await
    }

    async fn topic(&self, name: &str) -> Result<Arc<LiveTopic>, Failure> {
        let missing = || Failure(StatusCode::NOT_FOUND, format!("There is no topic {name:?}."));
        let full_name = self.replica.catalog.accounts.topic(name).map_err(|_| missing())?;
        self.replica.topics.cached(&full_name).await?.ok_or_else(missing)
    }

    /// Whether a name is in the account and the region that the request asks for, if it asks.
    fn is_in_account(&self, uri: &Uri) -> impl Fn(&FullName) -> bool {
        let (id, region) = (parameter(uri, "account"), parameter(uri, "region"));
        move |name| {
            let of = || self.replica.catalog.accounts.of(name);
            id.as_ref().is_none_or(|id| of().id == *id)
                && region.as_ref().is_none_or(|it| of().region == *it)
        }
    }
}

async fn by<T>(
    deadline: Instant,
    read: impl Future<Output = qferry_contract::Result<T>>,
) -> Result<T, String> {
    let answer = timeout_at(deadline, read).await.map_err(|_| "The backend is slow to answer.")?;
    answer.map_err(|error| ApiError::from(error).message)
}

/// Where a page lies among everything whose name has the `search` parameter in it.
#[derive(Serialize)]
struct Paging {
    offset: usize,
    page_size: usize,
    matching: usize,
}

fn page_of<T>(
    uri: &Uri,
    mut all: Vec<T>,
    name_of: impl Fn(&T) -> &str,
) -> Result<(Paging, Vec<T>), Failure> {
    let offset = number(uri, "offset", 0..=u32::MAX as usize)?.unwrap_or(0);
    if let Some(search) = parameter(uri, "search") {
        let search = search.trim().to_ascii_lowercase();
        all.retain(|one| name_of(one).to_ascii_lowercase().contains(&search));
    }
    let paging = Paging { offset, page_size: PAGE_SIZE, matching: all.len() };
    Ok((paging, all.into_iter().skip(offset).take(PAGE_SIZE).collect()))
}
