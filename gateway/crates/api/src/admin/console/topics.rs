//! Topics and their subscriptions.

use super::{Console, page_of};
use crate::admin::{Answer, Json};
use axum::extract::State;
use http::Uri;
use qferry_engine::topics::LiveSubscription;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const LISTED_SUBSCRIPTIONS: usize = 20;

pub async fn list(State(console): State<Console>, uri: Uri) -> Answer<Value> {
    let mut all = console.replica.topics.all().await?;
    all.sort_by(|a, b| a.record.name.cmp(&b.record.name));
    let (paging, topics) = page_of(&uri, all, |topic| topic.record.name.as_str())?;
    let topics = topics.iter().map(|topic| {
        let mut events = BTreeMap::<_, u64>::new();
        for ((_, event), count) in topic.state.counters.lock().iter() {
            *events.entry(*event).or_default() += count;
        }
        let subscriptions = &topic.subscriptions;
        let first = subscriptions.iter().take(LISTED_SUBSCRIPTIONS);
        let listed: Vec<_> = first.map(|it| show(it)).collect();
        json!({
            "name": topic.record.name,
            "account": topic.account.id,
            "region": topic.account.region,
            "events": events,
            "subscription_count": subscriptions.len(),
            "subscriptions": listed,
        })
    });
    Ok(Json(json!({ "paging": paging, "topics": topics.collect::<Vec<_>>() })))
}

/// Of a URL only the origin is shown, since the rest may hold a password or a token.
fn show(
    LiveSubscription { record: subscription, settings, queue, .. }: &LiveSubscription,
) -> Value {
    let url = url::Url::parse(&subscription.endpoint).ok().filter(url::Url::has_host);
    let origin = url.map(|url| url.origin().ascii_serialization());
    json!({
        "protocol": subscription.protocol,
        "endpoint": origin.as_ref().unwrap_or(&subscription.endpoint),
        "confirmed": subscription.confirmed,
        "filtered": settings.filter.is_some(),
        "queue": queue,
    })
}
