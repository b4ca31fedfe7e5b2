//! Creating a declared queue, and applying the changes to its declaration.

use super::changes::{Changes, Refusal, Unrecorded, as_refusal, overtaken, report};
use super::retention;
use super::settings::DeclaredQueue;
use qferry_control::records::{Applied, QueueRecord};
use qferry_engine::audit::Service;
use qferry_engine::catalog::Creation;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::attributes::{AttributeMap, QueueAttributes};
use qferry_rules::encryption::MANAGED;
use qferry_rules::error::{Code, Result};
use qferry_sqs::queues::{create, reconcile};
use qferry_sqs::{Sqs, settings};
use std::collections::HashMap;

const RETENTION: &str = "MessageRetentionPeriod";

pub async fn declare(
    sqs: &Sqs,
    declared: &DeclaredQueue,
    mut unrecorded: Unrecorded,
) -> Result<Refusal> {
    let (name, wanted) = (&declared.full_name(&sqs.catalog.accounts)?, declared.as_applied());
    let current = async || {
        let deleted = || Code::Unavailable.because("The queue has just been deleted.");
        sqs.catalog.fresh(name).await?.ok_or_else(deleted)
    };
    let creation = match sqs.catalog.fresh(name).await? {
        Some(existing) => Creation::Existed(existing),
        None => create(sqs, name, &wanted.attributes, &wanted.tags).await?,
    };
    let mut queue = match creation {
        Creation::Existed(existing) => existing,
        Creation::Created => {
            let arn = sqs.catalog.accounts.of(name).arn(name.short());
            report(&sqs.catalog, Service::Sqs, &arn, &["create it".into()]);
            unrecorded = Unrecorded::Keep;
            current().await?
        }
    };
    let mut refusal = None;
    if queue.record.declared.as_ref() != Some(&wanted) {
        refusal = as_refusal(apply(sqs, &queue, wanted.clone(), unrecorded).await)?;
        queue = current().await?;
    }
    let difference = reconcile(sqs, &queue, &wanted.attributes).await?;
    let mut tags = wanted.tags.iter();
    let tag = tags.find(|(key, value)| queue.record.tags.get(*key) != Some(value));
    let what = difference.or(tag.map(|(key, _)| format!("tag {key}")));
    if let Some(what) = what.filter(|_| refusal.is_none()) {
        tracing::warn!(queue = %name, "its {what} differs from its declaration; left as it is");
    }
    Ok(refusal)
}

async fn apply(
    sqs: &Sqs,
    queue: &LiveQueue,
    mut wanted: Applied,
    unrecorded: Unrecorded,
) -> Result<Refusal> {
    let (name, last) = (&queue.record.name, queue.record.declared.as_ref());
    let mut changes = Changes::between(last, &wanted, unrecorded);
    let as_created = QueueAttributes::requested(name.short(), &wanted.attributes)?;
    let mut refusal = None;
    if changes.attributes.contains_key(RETENTION)
        && may_expire_some(queue, as_created.retention_seconds).await?
    {
        changes.hold_back(RETENTION, last, &mut wanted);
        refusal = Some(retention::refusal(RETENTION));
    }
    if last == Some(&wanted) {
        return Ok(refusal);
    }
    let values = attribute_values(&changes, &as_created);
    settings::check_references(sqs, name, &queue.attributes.changed(&values)?, &values).await?;
    let change = |current: &LiveQueue, record: &mut QueueRecord, _| {
        match record.declared.replace(wanted.clone()) {
            found if found.as_ref() == Some(&wanted) => return Ok(()),
            found if found.as_ref() != last => return Err(overtaken()),
            _ => {}
        }
        if !values.is_empty() {
            settings::apply(current, record, &values)?;
        }
        changes.edit_tags(&mut record.tags)
    };
    sqs.catalog.update(queue, change).await?;
    report(&sqs.catalog, Service::Sqs, &queue.native.arn, &changes.in_words());
    Ok(refusal)
}

/// An attribute that is no longer declared gets the value that a new queue would have.
fn attribute_values(changes: &Changes, as_created: &QueueAttributes) -> AttributeMap {
    let default = |name: &str| as_created.values.get(name).map_or("", String::as_str);
    let mut values = changes.attribute_values(default);
    // Giving a key turned the managed encryption off, which must not leave the queue with neither.
    if changes.attributes.get("KmsMasterKeyId") == Some(&None) {
        values.insert(MANAGED.into(), default(MANAGED).into());
    }
    // This one cannot be removed, and means nothing without a key.
    values.retain(|name, value| name != "KmsDataKeyReusePeriodSeconds" || !value.is_empty());
    values
}

async fn may_expire_some(queue: &LiveQueue, period: u32) -> Result<bool> {
    for side in std::iter::once(queue).chain(queue.holder()) {
        if retention::may_expire_some(&side.client.backend, &side.native, period).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn dead_letter_queues_first<'a>(
    declared: &'a [DeclaredQueue],
    accounts: &Accounts,
) -> Vec<&'a DeclaredQueue> {
    let target_of = |queue: &DeclaredQueue| {
        let redrive = QueueAttributes::parse(&queue.name, &queue.attributes()).ok()?.redrive?;
        let name = queue.full_name(accounts).ok()?;
        name.sibling(&redrive.target).map(|target| (name, target))
    };
    let targets: HashMap<FullName, FullName> = declared.iter().filter_map(target_of).collect();
    let mut ordered: Vec<&DeclaredQueue> = declared.iter().collect();
    ordered.sort_by_cached_key(|queue| {
        let name = queue.full_name(accounts).ok();
        let chain = std::iter::successors(name.as_ref(), |name| targets.get(*name));
        chain.take(declared.len()).count()
    });
    ordered
}
