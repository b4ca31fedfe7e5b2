//! What `validate --online` asks of the project.

use crate::client::Client;
use crate::proto::{self, Subscription, Topic};
use crate::resources::{ACK_DEADLINE_SECONDS, MAX_RECEIVES, RETENTION, is_attached, number};
use crate::settings::Settings;
use qferry_contract::{Result, names};
use qferry_google::{PROJECT_PERMISSIONS, lacking_permissions};
use std::sync::Arc;

const LISTING: [&str; 2] = ["pubsub.topics.list", "pubsub.subscriptions.list"];
const SERVING: [&str; 10] = [
    "pubsub.topics.attachSubscription",
    "pubsub.topics.create",
    "pubsub.topics.delete",
    "pubsub.topics.get",
    "pubsub.topics.publish",
    "pubsub.subscriptions.consume",
    "pubsub.subscriptions.create",
    "pubsub.subscriptions.delete",
    "pubsub.subscriptions.get",
    "pubsub.subscriptions.update",
];

/// A project holds 10,000 of each, and a page up to 1,000.
const MOST_PAGES: usize = 200;
const PAGE_SIZE: i32 = 1000;

pub async fn audit(settings: &Settings) -> Result<Vec<String>> {
    let client = settings.client(Arc::default())?;
    let (mut findings, can_list) = missing_permissions(settings, &client).await?;
    if can_list {
        let (topics, subscriptions) = client.list().await?;
        let is_ours = |path: &str| names::is_placement(&client.prefix, last_part(path));
        for subscription in subscriptions.iter().filter(|one| is_ours(&one.name)) {
            let name = last_part(&subscription.name);
            findings.extend(
                drift(subscription, &client.topic(name))
                    .map(|it| format!("subscription {name} {it}")),
            );
        }
        let subscribed: std::collections::HashSet<_> =
            subscriptions.iter().map(|one| last_part(&one.name)).collect();
        let unsubscribed =
            topics.iter().filter(|one| is_ours(&one.name)).map(|one| last_part(&one.name));
        let unsubscribed = unsubscribed.filter(|name| !subscribed.contains(name));
        findings.extend(
            unsubscribed
                .map(|name| format!("topic {name} has no subscription, so it drops what is sent")),
        );
    }
    Ok(findings)
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Also says whether listing is worth a try.
async fn missing_permissions(settings: &Settings, client: &Client) -> Result<(Vec<String>, bool)> {
    let connection = settings.access().connect_to_resource_manager()?;
    let needed = [&SERVING[..], &LISTING].concat();
    let lacking = lacking_permissions(&connection, PROJECT_PERMISSIONS, &client.project, &needed);
    Ok(match lacking.await {
        Ok(lacking) => {
            let findings = lacking.iter().map(|name| format!("the permission {name} is missing"));
            (findings.collect(), !LISTING.iter().any(|name| lacking.contains(name)))
        }
        Err(error) => (vec![format!("its permissions could not be checked: {error}")], true),
    })
}

fn drift(it: &Subscription, topic: &str) -> impl Iterator<Item = &'static str> + use<> {
    let retention = it.message_retention_duration.map(|duration| duration.seconds);
    let max_receives =
        it.dead_letter_policy.as_ref().map_or(0, |policy| policy.max_delivery_attempts);
    let pushes = it.push_config.as_ref().is_some_and(|push| !push.push_endpoint.is_empty());
    let exports = it.bigquery_config.is_some() || it.cloud_storage_config.is_some();
    let checks = [
        (!is_attached(it, topic), "is cut off from its topic"),
        (
            it.expiration_policy.is_none_or(|policy| policy.ttl.is_some()),
            "has an expiration policy, and will be deleted when idle",
        ),
        (
            it.ack_deadline_seconds != ACK_DEADLINE_SECONDS as i32,
            "has another ack deadline than 10 s",
        ),
        (
            retention != Some(number(&it.labels, RETENTION)),
            "has another message retention than its queue",
        ),
        (
            i64::from(max_receives) != number(&it.labels, MAX_RECEIVES),
            "has another dead-letter policy than its queue",
        ),
        (it.retry_policy.is_some(), "has a retry policy, which delays released messages"),
        (pushes || exports, "delivers its messages elsewhere"),
        (
            !it.filter.is_empty() || !it.message_transforms.is_empty(),
            "filters or transforms messages",
        ),
        (
            it.enable_exactly_once_delivery,
            "has exactly-once delivery, under which one late receipt fails others",
        ),
    ];
    checks.into_iter().filter(|(drifted, _)| *drifted).map(|(_, finding)| finding)
}

impl Client {
    /// All of the project's, whoever owns them.
    pub async fn list(&self) -> Result<(Vec<Topic>, Vec<Subscription>)> {
        let (project, route) = (&self.project, &format!("project={}", self.project));
        let topics = all_pages(|page_token| async move {
            let request = proto::ListTopicsRequest {
                project: project.clone(),
                page_size: PAGE_SIZE,
                page_token,
            };
            let page: proto::ListTopicsResponse = self
                .connection
                .call("/google.pubsub.v1.Publisher/ListTopics", route, request)
                .await?;
            Ok((page.topics, page.next_page_token))
        });
        let subscriptions = all_pages(|page_token| async move {
            let request = proto::ListSubscriptionsRequest {
                project: project.clone(),
                page_size: PAGE_SIZE,
                page_token,
            };
            let page: proto::ListSubscriptionsResponse = self
                .connection
                .call("/google.pubsub.v1.Subscriber/ListSubscriptions", route, request)
                .await?;
            Ok((page.subscriptions, page.next_page_token))
        });
        Ok((topics.await?, subscriptions.await?))
    }
}

async fn all_pages<T, F: Future<Output = Result<(Vec<T>, String)>>>(
    page: impl Fn(String) -> F,
) -> Result<Vec<T>> {
    let (mut all, mut token) = (Vec::new(), String::new());
    for _ in 0..MOST_PAGES {
        let (some, next) = page(token).await?;
        all.extend(some);
        if next.is_empty() {
            break;
        }
        token = next;
    }
    Ok(all)
}
