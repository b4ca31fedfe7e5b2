//! The routes behind `qferry migrate --topic`.

use super::selection::rejected;
use super::{Answer, Failure, Json, read};
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use bytes::Bytes;
use http::StatusCode;
use qferry_engine::audit;
use qferry_engine::topics::LiveTopic;
use qferry_moves::PASSIVE;
use qferry_moves::topics::request::{self, TopicReports};
use qferry_replica::Replica;
use qferry_rules::accounts::Pattern;
use std::sync::Arc;

type Shared = State<Arc<Replica>>;

pub fn routes() -> Router<Arc<Replica>> {
    Router::new().route("/api/topic-moves/{topic}", get(show).post(begin))
}

/// The topics that a name, an ARN or a pattern stands for, in the order of their names.
async fn topics_matching(replica: &Replica, given: &str) -> Result<Vec<Arc<LiveTopic>>, Failure> {
    replica.topics.renew(true).await?;
    let (pattern, mut topics) = (Pattern::new(given), replica.topics.in_memory());
    topics.retain(|it| pattern.matches(&replica.catalog.accounts, "sns", &it.record.name));
    topics.sort_by(|a, b| a.record.name.cmp(&b.record.name));
    if topics.is_empty() {
        return Err(Failure(StatusCode::NOT_FOUND, format!("No topic matches {given:?}.")));
    }
    Ok(topics)
}

async fn show(State(replica): Shared, Path(given): Path<String>) -> Answer<TopicReports> {
    let topics = topics_matching(&replica, &given).await?;
    let topics = request::reports(&replica.moves, &topics).await.map_err(rejected)?;
    let notes = replica.catalog.passive.is_on().then(|| PASSIVE.into()).into_iter().collect();
    Ok(Json(TopicReports { topics, notes }))
}

async fn begin(
    State(replica): Shared,
    Path(given): Path<String>,
    body: Bytes,
) -> Answer<TopicReports> {
    let topics = topics_matching(&replica, &given).await?;
    topics.iter().for_each(|it| audit::note_topic(&it.record.name));
    Ok(Json(request::begin(&replica.moves, &topics, &read(&body)?).await.map_err(rejected)?))
}
