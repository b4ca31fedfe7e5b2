//! What the routes for moves and for plans share.

use super::{Answer, Failure, Json, no_queue, queue_name};
use http::StatusCode;
use qferry_control::records::Move;
use qferry_moves::report::{self, Reports};
use qferry_moves::{PASSIVE, Rejection};
use qferry_replica::Replica;
use qferry_rules::accounts::{FullName, Pattern};

/// The queues that a name, an ARN or a pattern stands for. There is at least one.
pub async fn queues_matching(replica: &Replica, given: &str) -> Result<Vec<FullName>, Failure> {
    let (catalog, pattern) = (&replica.catalog, Pattern::new(given));
    if !pattern.is_wildcard() {
        let name = queue_name(replica, given)?;
        return catalog.fresh(&name).await?.map(|_| vec![name]).ok_or_else(|| no_queue(given));
    }
    let mut names = catalog.store.all_queue_names().await?;
    names.retain(|name| pattern.matches(&catalog.accounts, "sqs", name));
    if names.is_empty() {
        return Err(Failure(StatusCode::NOT_FOUND, format!("No queue matches {given:?}.")));
    }
    Ok(names)
}

pub async fn reports_of(replica: &Replica, moves: Vec<Move>) -> Answer<Reports> {
    let mut reports = report::reports(&replica.catalog.store, moves).await?;
    reports.notes.extend(replica.catalog.passive.is_on().then(|| PASSIVE.into()));
    Ok(Json(reports))
}

pub fn rejected(rejection: Rejection) -> Failure {
    match rejection {
        Rejection::Refused(why) => Failure(StatusCode::BAD_REQUEST, why),
        Rejection::Outage(why) => Failure(StatusCode::SERVICE_UNAVAILABLE, why),
    }
}
