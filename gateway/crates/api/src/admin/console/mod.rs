//! The console: its page, and the part of the API that only it uses.

mod actions;
mod messages;
mod overview;
mod page;
mod queues;
mod topics;
mod triggers;

pub use page::page;

use super::Failure;
use super::{no_queue, queue_name};
use crate::metrics::Metrics;
use axum::Router;
use axum::routing::{get, post};
use http::{StatusCode, Uri};
use qferry_engine::queue::LiveQueue;
use qferry_replica::Replica;
use serde::Serialize;
use std::sync::Arc;

const PAGE_SIZE: usize = 50;

#[derive(Clone)]
struct Console {
    replica: Arc<Replica>,
    metrics: Arc<Metrics>,
}

pub fn api(replica: &Arc<Replica>, metrics: &Arc<Metrics>) -> Router {
    Router::new()
        .route("/api/overview", get(overview::show))
        .route("/api/topics", get(topics::list))
        .route("/api/triggers", get(triggers::list))
        .route("/api/queues", get(queues::list))
        .route("/api/queues/{queue}", get(queues::show))
        .route("/api/queues/{queue}/messages", get(messages::list))
        .route("/api/queues/{queue}/send", post(actions::send))
        .route("/api/queues/{queue}/purge", post(actions::purge))
        .route("/api/queues/{queue}/redrive", post(actions::redrive))
        .route("/api/queues/{queue}/cancel-redrive", post(actions::cancel_redrive))
        .with_state(Console { replica: Arc::clone(replica), metrics: Arc::clone(metrics) })
}

impl Console {
    async fn queue(&self, name: &str) -> Result<Arc<LiveQueue>, Failure> {
        self.replica
            .catalog
            .cached(&queue_name(&self.replica, name)?)
            .await?
            .ok_or_else(|| no_queue(name))
    }
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut all = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    all.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn bad_request(message: impl Into<String>) -> Failure {
    Failure(StatusCode::BAD_REQUEST, message.into())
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
    let offset = parameter(uri, "offset").map_or(Ok(0), |text| text.parse());
    let offset = offset.map_err(|_| bad_request("offset must be a whole number."))?;
    if let Some(search) = parameter(uri, "search").filter(|search| !search.is_empty()) {
        let search = search.trim().to_ascii_lowercase();
        all.retain(|one| name_of(one).to_ascii_lowercase().contains(&search));
    }
    let paging = Paging { offset, page_size: PAGE_SIZE, matching: all.len() };
    Ok((paging, all.into_iter().skip(offset).take(PAGE_SIZE).collect()))
}
