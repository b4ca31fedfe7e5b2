//! The routes for single messages, behind `qferry messages` and the console.

mod acting;
mod looking;
mod shown;

pub use acting::{LoadRequest, MOST_REQUEST_BYTES, Named, NewMessage, RemovalRequest};
pub use looking::Page;
pub use shown::Shown;

pub(super) use acting::queue_beside;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use qferry_replica::Replica;
use std::sync::Arc;

pub fn routes() -> Router<Arc<Replica>> {
    Router::new()
        .route("/api/messages", get(looking::find))
        .route("/api/queues/{queue}/messages", get(looking::list))
        .route("/api/queues/{queue}/messages/delete", post(acting::delete))
        .route("/api/queues/{queue}/messages/redrive", post(acting::redrive))
        .route("/api/queues/{queue}/messages/load", post(acting::load))
        .route("/api/queues/{queue}/send", post(acting::send))
        .layer(DefaultBodyLimit::max(MOST_REQUEST_BYTES))
}
