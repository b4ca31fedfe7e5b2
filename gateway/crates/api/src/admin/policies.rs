//! Removing a policy through the admin listener. It is the way out of a policy that denies every
//! key the permission to change it.

use super::queue_name;
use super::{Answer, Json};
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::post;
use qferry_replica::Replica;
use qferry_rules::params::Done;
use qferry_sns::topics;
use qferry_sqs::settings;
use std::sync::Arc;

pub fn routes() -> Router<Arc<Replica>> {
    Router::new()
        .route("/api/queues/{queue}/remove-policy", post(remove_from_queue))
        .route("/api/topics/{topic}/remove-policy", post(remove_from_topic))
}

async fn remove_from_queue(
    State(replica): State<Arc<Replica>>,
    Path(name): Path<String>,
) -> Answer<Done> {
    let queue = qferry_sqs::Call::by_operator(&replica.sqs, "SetQueueAttributes")
        .queue_named(&queue_name(&replica, &name)?)
        .await?;
    let none = [("Policy".into(), String::new())].into();
    replica
        .catalog
        .update(&queue, |current, record, _| settings::apply(current, record, &none))
        .await?;
    tracing::warn!(queue = name, "the operator removed a policy");
    Ok(Json(Done {}))
}

async fn remove_from_topic(
    State(replica): State<Arc<Replica>>,
    Path(name): Path<String>,
) -> Answer<Done> {
    topics::remove_policy(
        &qferry_sns::Call::by_operator(&replica.sns, "sns:SetTopicAttributes"),
        &replica.catalog.accounts.topic(&name)?,
    )
    .await?;
    tracing::warn!(topic = name, "the operator removed a policy");
    Ok(Json(Done {}))
}
