//! Ending a subscription that is no longer declared. It takes no new message, and delivers the rest.

use super::changes::{report, subscription_in_words};
use super::settings::DeclaredSubscription;
use qferry_contract::timing::{STALE_WRITES, micros};
use qferry_control::records::{GRACE, SubscriptionRecord, TopicRecord};
use qferry_engine::audit::Service;
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::accounts::Accounts;
use qferry_rules::error::Result;
use qferry_sns::Sns;

/// The topic's subscriptions that were declared, are not among `declared`, and are not draining yet.
pub fn undeclared<'a>(
    accounts: &Accounts,
    topic: &'a TopicRecord,
    declared: &[DeclaredSubscription],
) -> Vec<&'a SubscriptionRecord> {
    let account = accounts.of(&topic.name);
    let is_declared = |record: &SubscriptionRecord| {
        let mut all = declared.iter();
        all.any(|it| record.delivers_to(accounts, &it.protocol, &it.full_endpoint(&account)))
    };
    let all = topic.subscriptions.iter();
    all.filter(|it| it.declared.is_some() && it.draining_since.is_none() && !is_declared(it))
        .collect()
}

pub fn in_words(subscription: &SubscriptionRecord) -> String {
    subscription_in_words(&subscription.protocol, &subscription.endpoint)
}

pub async fn begin(sns: &Sns, topic: &LiveTopic, declared: &[DeclaredSubscription]) -> Result<()> {
    let catalog = &sns.context.catalog;
    let removed = undeclared(&catalog.accounts, &topic.record, declared);
    if removed.is_empty() {
        return Ok(());
    }
    let now = catalog.store.now().await?;
    let change = |_: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        for one in record.iter_mut().flat_map(|record| &mut record.subscriptions) {
            if removed.iter().any(|it| it.outbox.id == one.outbox.id) {
                one.draining_since.get_or_insert(now);
            }
        }
        Ok(())
    };
    sns.change_topic(&topic.record.name, change).await?;
    let done: Vec<_> = removed.iter().map(|it| format!("drain {}", in_words(it))).collect();
    report(catalog, Service::Sns, &topic.arn, &done);
    Ok(())
}

pub async fn remove_drained(sns: &Sns) {
    for topic in sns.context.topics.in_memory() {
        for subscription in &topic.subscriptions {
            // The stores' failures are logged, and the next round tries again.
            let _ = remove_if_drained(sns, &topic, subscription).await;
        }
    }
}

async fn remove_if_drained(sns: &Sns, topic: &LiveTopic, one: &LiveSubscription) -> Result<()> {
    // During a move, the outbox may be empty while the former backend still has messages.
    let Some(since) = one.record.draining_since.filter(|_| topic.record.moving.is_none()) else {
        return Ok(());
    };
    let (catalog, backend) = (&sns.context.catalog, &topic.state.client.backend);
    // A publish that began before the draining may still reach the outbox until then.
    if catalog.store.now().await? < since + GRACE + micros(STALE_WRITES)
        || backend.call(true, |to| to.oldest(&one.outbox)).await?.is_some()
    {
        return Ok(());
    }
    let change = |_: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        // Any other version of the topic may have other messages, or want the subscription again.
        let unchanged = record.as_mut().filter(|it| it.version == topic.record.version);
        let remove = |record: &mut TopicRecord| record.subscriptions.retain(|it| *it != one.record);
        Ok(unchanged.map(remove).is_some())
    };
    if sns.change_topic(&topic.record.name, change).await? {
        report(catalog, Service::Sns, &topic.arn, &[format!("remove {}", in_words(&one.record))]);
    }
    Ok(())
}
