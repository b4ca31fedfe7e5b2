//! Creating a declared topic and its subscriptions, and applying the changes to their declaration.

use super::changes::{
    Changes, Refusal, Unrecorded, as_refusal, overtaken, report, subscription_in_words,
};
use super::settings::{DeclaredSubscription, DeclaredTopic};
use super::{draining, retention};
use qferry_control::records::{Applied, TopicRecord};
use qferry_engine::audit::Service;
use qferry_engine::topics::LiveTopic;
use qferry_rules::accounts::FullName;
use qferry_rules::error::Result;
use qferry_rules::sns::attributes::unset;
use qferry_rules::sns::topic::{TopicSettings, no_topic};
use qferry_sns::subscriptions::{self, Wanted};
use qferry_sns::{Sns, topics};
use std::sync::Arc;

const ARCHIVE: &str = "ArchivePolicy";

pub async fn declare(
    sns: &Sns,
    declared: &DeclaredTopic,
    mut unrecorded: Unrecorded,
) -> Result<Refusal> {
    let catalog = &sns.context.catalog;
    let (name, wanted) = (&declared.full_name(&catalog.accounts)?, declared.as_applied());
    let is_new = sns.context.topics.fresh(name).await?.is_none();
    let difference = topics::create(sns, name, &wanted.attributes, &wanted.tags).await?;
    let topic = current(sns, name).await?;
    if is_new {
        report(catalog, Service::Sns, &topic.arn, &["create it".into()]);
        unrecorded = Unrecorded::Keep;
    }
    let last = topic.record.declared.as_ref();
    let changes = Changes::between(last, &wanted, unrecorded);
    if let Some(what) = difference.filter(|_| changes.in_words().is_empty()) {
        tracing::warn!(topic = %name, "its {what} differ from its declaration; left as they are");
    }
    let mut refusal = None;
    if last != Some(&wanted) {
        refusal = as_refusal(apply(sns, &topic, wanted, changes).await)?;
    }
    // New subscriptions come first, so that one which replaces another misses no message.
    for subscription in &declared.subscriptions {
        refusal = refusal.or(subscribe(sns, name, subscription, unrecorded).await?);
    }
    draining::begin(sns, &*current(sns, name).await?, &declared.subscriptions).await?;
    Ok(refusal)
}

async fn current(sns: &Sns, name: &FullName) -> Result<Arc<LiveTopic>> {
    sns.context.topics.fresh(name).await?.ok_or_else(no_topic)
}

async fn apply(
    sns: &Sns,
    topic: &LiveTopic,
    mut wanted: Applied,
    mut changes: Changes,
) -> Result<Refusal> {
    let (name, last) = (&topic.record.name, topic.record.declared.as_ref());
    let days = TopicSettings::parse(name.short(), &wanted.attributes)?.archive_days;
    let (backend, period) = (&topic.state.client.backend, days.unwrap_or(0) * 86_400);
    let mut refusal = None;
    if changes.attributes.contains_key(ARCHIVE)
        && retention::may_expire_some(backend, &topic.native, period).await?
    {
        changes.hold_back(ARCHIVE, last, &mut wanted);
        refusal = Some(retention::refusal(ARCHIVE));
    }
    let values = changes.attribute_values(unset);
    for (name, value) in &values {
        topic.settings.check_change(topic.target(), name, value)?;
    }
    let change = |_: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        let record = record.as_mut().ok_or_else(no_topic)?;
        match record.declared.replace(wanted.clone()) {
            found if found.as_ref() == Some(&wanted) => Ok(()),
            found if found.as_ref() != last => Err(overtaken()),
            _ => topics::apply(sns, record, &values).and(changes.edit_tags(&mut record.tags)),
        }
    };
    sns.change_topic(name, change).await?;
    report(&sns.context.catalog, Service::Sns, &topic.arn, &changes.in_words());
    Ok(refusal)
}

async fn subscribe(
    sns: &Sns,
    name: &FullName,
    declared: &DeclaredSubscription,
    unrecorded: Unrecorded,
) -> Result<Refusal> {
    let (catalog, topic) = (&sns.context.catalog, current(sns, name).await?);
    let (protocol, endpoint) = (declared.protocol.clone(), declared.full_endpoint(&topic.account));
    let words = subscription_in_words(&protocol, &endpoint);
    let wanted =
        Wanted::by_operator(sns, &topic.account, protocol, endpoint, declared.attributes());
    let wanted = Wanted { is_declared: true, ..wanted };
    let mut all = topic.record.subscriptions.iter();
    let Some(existing) = all.find(|it| wanted.is(&catalog.accounts, it)) else {
        subscriptions::add(sns, &topic, &wanted).await?;
        report(catalog, Service::Sns, &topic.arn, &[format!("add {words}")]);
        return Ok(None);
    };
    let (id, last) = (existing.outbox.id, existing.declared.as_ref());
    let changes = Changes::of_subscription(last, &wanted.attributes, unrecorded);
    if changes.attributes.is_empty() && subscriptions::differs(existing, &wanted.attributes) {
        tracing::warn!(topic = %name, %id, "a subscription differs from its declaration; left as it is");
    }
    if last == Some(&wanted.attributes) && existing.draining_since.is_none() {
        return Ok(None);
    }
    let change = |topic: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        let mut all = record.iter_mut().flat_map(|record| &mut record.subscriptions);
        let (topic, found) = topic.zip(all.find(|it| it.outbox.id == id)).ok_or_else(overtaken)?;
        (found.declared, found.draining_since) = (Some(wanted.attributes.clone()), None);
        match changes.attributes.is_empty() {
            true => Ok(None),
            false => subscriptions::apply(sns, topic, found, &changes.attribute_values(unset))
                .map(|()| None),
        }
    };
    let refusal = as_refusal(sns.change_topic(name, change).await)?;
    if refusal.is_none() {
        let mut done = changes.in_words_for(&words);
        done.extend(existing.draining_since.map(|_| format!("keep {words}")));
        report(catalog, Service::Sns, &topic.arn, &done);
    }
    Ok(refusal)
}
