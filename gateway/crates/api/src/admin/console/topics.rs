//! Topics and their subscriptions.

use super::triggers::describe_error;
use super::{AT_ONCE, Console, TIMEOUT, by, page_of};
use crate::admin::{Answer, Failure, Json};
use axum::extract::{Path, State};
use futures::{StreamExt, stream};
use http::Uri;
use qferry_contract::Counts;
use qferry_delivery::last_error;
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::time::Instant;

/// How many of its subscriptions a topic has in the list. Its own page has them all.
const LISTED_SUBSCRIPTIONS: usize = 20;

pub async fn list(State(console): State<Console>, uri: Uri) -> Answer<Value> {
    let (mut all, is_wanted) = (console.replica.topics.all().await?, console.is_in_account(&uri));
    all.retain(|topic| is_wanted(&topic.record.name));
    all.sort_by(|a, b| a.record.name.cmp(&b.record.name));
    let (paging, page) = page_of(&uri, all, |topic| topic.record.name.as_str())?;
    let mut topics = Vec::new();
    for topic in page {
        let first = topic.subscriptions.get(..LISTED_SUBSCRIPTIONS).unwrap_or(&topic.subscriptions);
        topics.push(describe(&topic, describe_subscriptions(&console, first).await?));
    }
    Ok(Json(json!({ "paging": paging, "topics": topics })))
}

/// One topic, with a page of its subscriptions. They are searched by their protocol and endpoint.
pub async fn show(
    State(console): State<Console>,
    Path(name): Path<String>,
    uri: Uri,
) -> Answer<Value> {
    let (topic, deadline) = (console.topic(&name).await?, Instant::now() + TIMEOUT);
    let labelled = |it: &Arc<LiveSubscription>| {
        (format!("{} {}", it.record.protocol, endpoint_of(it)), Arc::clone(it))
    };
    let mut all: Vec<_> = topic.subscriptions.iter().map(labelled).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let (paging, page) = page_of(&uri, all, |(label, _)| label)?;
    let page: Vec<_> = page.into_iter().map(|(_, subscription)| subscription).collect();
    let mut subscriptions = describe_subscriptions(&console, &page).await?;
    let backlogs =
        stream::iter(page).map(|subscription| waiting_for(&topic, subscription, deadline));
    let backlogs: Vec<_> = backlogs.buffered(AT_ONCE).collect().await;
    subscriptions.iter_mut().zip(backlogs).for_each(|(it, waiting)| it["waiting"] = waiting.into());
    let mut described = describe(&topic, subscriptions);
    described["paging"] = json!(paging);
    Ok(Json(described))
}

fn describe(topic: &LiveTopic, subscriptions: Vec<Value>) -> Value {
    let mut events = BTreeMap::<_, u64>::new();
    for ((_, event), count) in topic.state.counters.lock().iter() {
        *events.entry(*event).or_default() += count;
    }
    json!({
        "name": topic.record.name,
        "arn": topic.arn,
        "account": topic.account.id,
        "region": topic.account.region,
        "backend": topic.record.placement.backend,
        "moving_to": topic.record.moving.as_ref().map(|moving| &moving.to),
        "events": events,
        "subscription_count": topic.subscriptions.len(),
        "subscriptions": subscriptions,
    })
}

async fn describe_subscriptions(
    console: &Console,
    all: &[Arc<LiveSubscription>],
) -> Result<Vec<Value>, Failure> {
    let ids: Vec<_> = all.iter().map(|it| it.record.outbox.id).collect();
    let errors = last_error::of_subscriptions(&console.replica.catalog.store, &ids).await?;
    let now = console.replica.clock.now();
    let described = all.iter().zip(errors).map(|(it, error)| {
        let filter =
            it.record.attributes.get("FilterPolicy").filter(|_| it.settings.filter.is_some());
        json!({
            "id": it.record.outbox.id,
            "protocol": it.record.protocol,
            "endpoint": endpoint_of(it),
            "confirmed": it.record.confirmed,
            "filtered": filter.is_some(),
            "filter": filter,
            "filters_body": it.settings.filters_body,
            "queue": it.queue,
            "dead_letter_queue": it.dead_letter_queue,
            "last_error": error.map(|error| describe_error(&error, now)),
        })
    });
    Ok(described.collect())
}

/// Of a URL only the origin is shown, since the rest may hold a password or a token.
fn endpoint_of(subscription: &LiveSubscription) -> String {
    let endpoint = &subscription.record.endpoint;
    let url = url::Url::parse(endpoint).ok().filter(url::Url::has_host);
    url.map_or_else(|| endpoint.clone(), |url| url.origin().ascii_serialization())
}

/// How many notifications the subscriber is yet to get.
async fn waiting_for(
    topic: &LiveTopic,
    subscription: Arc<LiveSubscription>,
    deadline: Instant,
) -> Option<u64> {
    let counting = topic.state.client.backend.call(true, |to| to.counts(&subscription.outbox));
    let Counts { visible, in_flight, delayed } = by(deadline, counting).await.ok()?;
    Some(visible? + in_flight? + delayed?)
}
