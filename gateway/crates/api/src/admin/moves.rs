//! The routes behind `qferry migrate`, `qferry observe` and `qferry activate`.

use super::{Answer, Failure, Json, read};
use super::{no_queue, queue_name};
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use bytes::Bytes;
use http::StatusCode;
use qferry_contract::tasks;
use qferry_control::records::Move;
use qferry_engine::queue::LiveQueue;
use qferry_moves::report::{self, Reports};
use qferry_moves::request::{self, PASSIVE, Rejection, Request};
use qferry_moves::usage::{self, Observation};
use qferry_replica::Replica;
use std::sync::Arc;

type Shared = State<Arc<Replica>>;

pub fn routes() -> Router<Arc<Replica>> {
    Router::new()
        .route("/api/activate", post(super::activation::activate))
        .route("/api/moves", get(list))
        .route("/api/moves/{queue}", get(show).post(begin))
        .route("/api/moves/{queue}/finish", post(finish))
        .route("/api/usage/{queue}", get(observe))
        .route("/api/usage/{queue}/reset", post(reset))
}

async fn find(replica: &Replica, name: &str) -> Result<Arc<LiveQueue>, Failure> {
    replica.catalog.fresh(&queue_name(replica, name)?).await?.ok_or_else(|| no_queue(name))
}

async fn reports_of(replica: &Replica, moves: Vec<Move>) -> Answer<Reports> {
    let mut reports = report::reports(&replica.catalog.store, moves).await?;
    reports.notes.extend(replica.catalog.passive.is_on().then(|| PASSIVE.into()));
    Ok(Json(reports))
}

async fn list(State(replica): Shared) -> Answer<Reports> {
    reports_of(&replica, report::all_moves(&replica.catalog.store).await?).await
}

async fn show(State(replica): Shared, Path(name): Path<String>) -> Answer<Reports> {
    let queue = find(&replica, &name).await?;
    reports_of(&replica, report::family_moves(&replica.catalog.store, &queue.record.name).await?)
        .await
}

async fn begin(State(replica): Shared, Path(name): Path<String>, body: Bytes) -> Answer<Reports> {
    let request: Request = read(&body)?;
    let (shared, queue, dry_run) =
        (Arc::clone(&replica.moves), queue_name(&replica, &name)?, request.dry_run);
    // This runs in its own task, so that a caller who hangs up does not leave a queue moving
    // without its dead-letter queue.
    let begun =
        tasks::run_to_completion(async move { request::begin(&shared, &queue, &request).await })
            .await;
    let notes = match begun
        .unwrap_or_else(|| Err(Rejection::Outage("the gateway is stopping".into())))
    {
        Ok(notes) => notes,
        Err(Rejection::Refused(why)) => return Err(Failure(StatusCode::BAD_REQUEST, why)),
        Err(Rejection::Outage(why)) => return Err(Failure(StatusCode::SERVICE_UNAVAILABLE, why)),
    };
    let moves = if dry_run { Vec::new() } else { show(State(replica), Path(name)).await?.0.moves };
    Ok(Json(Reports { moves, notes }))
}

async fn finish(State(replica): Shared, Path(name): Path<String>) -> Answer<Reports> {
    let queue = find(&replica, &name).await?;
    if replica.catalog.passive.is_on() {
        return Err(Failure(StatusCode::BAD_REQUEST, PASSIVE.into()));
    }
    let moves = report::family_moves(&replica.catalog.store, &queue.record.name).await?;
    request::finish(&replica.moves, &moves).await?;
    show(State(replica), Path(name)).await
}

async fn observe(State(replica): Shared, Path(name): Path<String>) -> Answer<Observation> {
    Ok(Json(usage::observe(&replica.catalog, &*find(&replica, &name).await?).await?))
}

async fn reset(State(replica): Shared, Path(name): Path<String>) -> Answer<()> {
    Ok(Json(usage::reset(&replica.catalog, &*find(&replica, &name).await?).await?))
}
