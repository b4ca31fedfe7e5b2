//! What applying the declarations would do to a control store, for `validate --online`.

use super::changes::{Changes, Unrecorded, subscription_in_words};
use super::settings::{Declared, DeclaredTopic};
use super::{draining, rollout};
use qferry_control::Preview;
use qferry_control::records::{SubscriptionRecord, TopicRecord};
use qferry_rules::accounts::Accounts;
use qferry_rules::error::Result;
use std::collections::BTreeMap;

/// Lines such as "queue orders: set attribute DelaySeconds".
pub async fn preview(
    stored: &Preview,
    accounts: &Accounts,
    declared: &Declared,
) -> Result<Vec<String>> {
    let is_recorded = !stored.entries_with_prefix(rollout::RECORDED).await?.is_empty();
    let unrecorded = if is_recorded { Unrecorded::Apply } else { Unrecorded::Keep };
    let mut lines = Vec::new();

    let queues = stored.queues().await?;
    let queues: BTreeMap<_, _> = queues.iter().map(|it| (&it.name, &it.declared)).collect();
    for queue in &declared.queues {
        let name = queue.full_name(accounts)?;
        let changes = queues.get(&name).map_or(vec!["create it".into()], |last| {
            Changes::between(last.as_ref(), &queue.as_applied(), unrecorded).in_words()
        });
        lines.extend(changes.iter().map(|change| format!("queue {name}: {change}")));
    }

    let topics = stored.topics().await?.into_iter();
    let mut topics: BTreeMap<_, _> = topics.map(|it| (it.name.clone(), it)).collect();
    let mut note = |name: &str, changes: Vec<String>| {
        lines.extend(changes.iter().map(|change| format!("topic {name}: {change}")));
    };
    for topic in &declared.topics {
        let name = topic.full_name(accounts)?;
        match topics.remove(&name) {
            Some(record) => note(name.as_str(), of_topic(accounts, &record, topic, unrecorded)),
            None => note(name.as_str(), vec!["create it".into()]),
        }
    }
    for (name, record) in &topics {
        note(
            name.as_str(),
            draining::undeclared(accounts, record, &[]).into_iter().map(drain).collect(),
        );
    }
    Ok(lines)
}

fn of_topic(
    accounts: &Accounts,
    record: &TopicRecord,
    declared: &DeclaredTopic,
    unrecorded: Unrecorded,
) -> Vec<String> {
    let mut changes =
        Changes::between(record.declared.as_ref(), &declared.as_applied(), unrecorded).in_words();
    for wanted in &declared.subscriptions {
        let (protocol, endpoint) =
            (&wanted.protocol, wanted.full_endpoint(&accounts.of(&record.name)));
        let words = subscription_in_words(protocol, &endpoint);
        match record.subscriptions.iter().find(|it| it.delivers_to(accounts, protocol, &endpoint)) {
            None => changes.push(format!("add {words}")),
            Some(existing) => {
                let last = existing.declared.as_ref();
                let own = Changes::of_subscription(last, &wanted.attributes(), unrecorded);
                changes.extend(own.in_words_for(&words));
                changes.extend(existing.draining_since.map(|_| format!("keep {words}")));
            }
        }
    }
    let removed = draining::undeclared(accounts, record, &declared.subscriptions);
    changes.into_iter().chain(removed.into_iter().map(drain)).collect()
}

fn drain(subscription: &SubscriptionRecord) -> String {
    format!("drain {}", draining::in_words(subscription))
}
