//! The routes behind `qferry migrate`, `qferry observe` and `qferry activate`.

use super::selection::{queues_matching, rejected, reports_of};
use super::{Answer, Failure, Json, read};
use super::{no_queue, queue_name};
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::{get, post};
use bytes::Bytes;
use qferry_contract::tasks;
use qferry_control::records::Move;
use qferry_engine::queue::LiveQueue;
use qferry_moves::report::{self, Reports};
use qferry_moves::request::{self, Request};
use qferry_moves::usage::{self, Observation};
use qferry_moves::{Rejection, finish};
use qferry_replica::Replica;
use qferry_rules::accounts::Pattern;
use std::sync::Arc;

type Shared = State<Arc<Replica>>;

pub fn routes() -> Router<Arc<Replica>> {
    Router::new()
        .route("/api/activate", post(super::activation::activate))
        .route("/api/moves", get(list))
        .route("/api/moves/{queue}", get(show).post(begin))
        .route("/api/moves/{queue}/finish", post(finish))
        .route("/api/moves/{queue}/close-inlet", post(close_inlet))
        .route("/api/finishes", post(renew_finish))
        .route("/api/usage/{queue}", get(observe))
        .route("/api/usage/{queue}/reset", post(reset))
}

async fn find(replica: &Replica, name: &str) -> Result<Arc<LiveQueue>, Failure> {
    replica.catalog.fresh(&queue_name(replica, name)?).await?.ok_or_else(|| no_queue(name))
}

async fn list(State(replica): Shared) -> Answer<Reports> {
    reports_of(&replica, report::all_moves(&replica.catalog.store).await?).await
}

async fn show(State(replica): Shared, Path(given): Path<String>) -> Answer<Reports> {
    reports_of(&replica, moves_of(&replica, &given).await?).await
}

async fn moves_of(replica: &Replica, given: &str) -> Result<Vec<Move>, Failure> {
    Ok(report::family_moves(&replica.catalog.store, &queues_matching(replica, given).await?)
        .await?)
}

async fn begin(State(replica): Shared, Path(given): Path<String>, body: Bytes) -> Answer<Reports> {
    let request: Request = read(&body)?;
    let names = match Pattern::new(&given).is_wildcard() {
        true => queues_matching(&replica, &given).await?,
        false => vec![queue_name(&replica, &given)?],
    };
    let (shared, dry_run) = (Arc::clone(&replica.moves), request.dry_run);
    // This runs in its own task, so that a caller who hangs up does not leave a queue moving
    // without its dead-letter queue.
    let begun =
        tasks::run_to_completion(async move { request::begin(&shared, &names, &request).await })
            .await;
    let notes = begun
        .unwrap_or_else(|| Err(Rejection::Outage("the gateway is stopping".into())))
        .map_err(rejected)?;
    let reports =
        if dry_run { Reports::default() } else { show(State(replica), Path(given)).await?.0 };
    Ok(Json(Reports { notes, ..reports }))
}

/// A finish's body may be left out.
fn finish_request(body: &Bytes) -> Result<finish::Request, Failure> {
    Ok(if body.is_empty() { None } else { read(body)? }.unwrap_or_default())
}

async fn finish(State(replica): Shared, Path(given): Path<String>, body: Bytes) -> Answer<Reports> {
    let (moves, named) = (moves_of(&replica, &given).await?, queue_name(&replica, &given).ok());
    finish::ask(&replica.moves, &moves, named.as_ref(), &finish_request(&body)?)
        .await
        .map_err(rejected)?;
    show(State(replica), Path(given)).await
}

async fn close_inlet(
    State(replica): Shared,
    Path(given): Path<String>,
    body: Bytes,
) -> Answer<Reports> {
    let (names, request) = (queues_matching(&replica, &given).await?, finish_request(&body)?);
    let closing = finish::close_inlets(&replica.moves, &names, &request).await.map_err(rejected)?;
    reports_of(&replica, closing).await
}

async fn renew_finish(State(replica): Shared, body: Bytes) -> Answer<()> {
    Ok(Json(finish::renew(&replica.catalog.store, &read(&body)?).await?))
}

async fn observe(State(replica): Shared, Path(name): Path<String>) -> Answer<Observation> {
    Ok(Json(usage::observe(&replica.catalog, &*find(&replica, &name).await?).await?))
}

async fn reset(State(replica): Shared, Path(name): Path<String>) -> Answer<()> {
    Ok(Json(usage::reset(&replica.catalog, &*find(&replica, &name).await?).await?))
}
