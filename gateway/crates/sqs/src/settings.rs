//! `GetQueueAttributes`, `SetQueueAttributes` and `PurgeQueue`.

use crate::call::Call;
use crate::state::Sqs;
use qferry_contract::{Counts, Micros, seconds};
use qferry_control::records::{COOLDOWN, QueueRecord};
use qferry_engine::queue::LiveQueue;
use qferry_engine::{encryption, moving};
use qferry_profiles::Demand;
use qferry_profiles::card::DeadLetterMode;
use qferry_profiles::explain::Need;
use qferry_rules::accounts::FullName;
use qferry_rules::attributes::{AttributeMap, QueueAttributes, SETTABLE, unknown_attribute};
use qferry_rules::error::{Code, Result, missing};
use qferry_rules::params::{Done, List, Map, OnlyQueue};
use qferry_rules::policy::Target;
use qferry_rules::redrive::{RedrivePolicy, check_pair};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Our own attribute. `All` leaves it out, since some clients refuse a name that they do not know.
const PROFILE: &str = "QferryProfile";

type Count = (&'static str, Demand, fn(&Counts) -> Option<u64>);

const COUNTS: [Count; 3] = [
    ("ApproximateNumberOfMessages", Demand::VisibleCount, |counts| counts.visible),
    ("ApproximateNumberOfMessagesNotVisible", Demand::InFlightCount, |counts| counts.in_flight),
    ("ApproximateNumberOfMessagesDelayed", Demand::DelayedCount, |counts| counts.delayed),
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct GetQueueAttributes {
    queue_url: Option<String>,
    attribute_names: List<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Attributes {
    #[serde(skip_serializing_if = "AttributeMap::is_empty")]
    attributes: AttributeMap,
}

pub async fn get_queue_attributes(
    call: &Call<'_>,
    request: GetQueueAttributes,
) -> Result<Attributes> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    let names = request.attribute_names.0;
    let is_named = |name: &str| names.iter().any(|asked| asked == name);
    let is_wanted = |name: &str| is_named(name) || is_named("All");

    let mut attributes = call.sqs.keys.attributes_of(&queue);
    let timestamp = |time: Micros| (time / seconds(1)).to_string();
    attributes.insert("QueueArn".into(), queue.native.arn.clone());
    attributes.insert("CreatedTimestamp".into(), timestamp(queue.record.created_at));
    attributes.insert("LastModifiedTimestamp".into(), timestamp(queue.record.modified_at));
    if is_named(PROFILE) {
        attributes.insert(PROFILE.into(), queue.card.name.clone());
    }
    let exists = |name: &str| {
        let counts = COUNTS.iter().map(|(name, ..)| name);
        attributes.contains_key(name) || counts.chain(&SETTABLE).chain(&["All"]).any(|n| *n == name)
    };
    if let Some(unknown) = names.iter().find(|name| !exists(name)) {
        return Err(unknown_attribute(unknown));
    }
    attributes.retain(|name, _| is_wanted(name));

    let mut offered = Vec::new();
    for count @ (name, demand, _) in COUNTS.into_iter().filter(|(name, ..)| is_wanted(name)) {
        match queue.admit(demand) {
            Ok(()) => offered.push(count),
            Err(refusal) if is_named(name) => return Err(queue.refuse(&refusal)),
            Err(_) => {}
        }
    }
    if !offered.is_empty() {
        let counts = queue.counts().await?;
        if let named @ 1.. = COUNTS.iter().filter(|(name, ..)| is_named(name)).count() {
            queue.observe(|usage| usage.counted(named > 1 || !is_named(COUNTS[0].0)));
        }
        let known = |(name, _, read): Count| Some((name.into(), read(&counts)?.to_string()));
        attributes.extend(offered.into_iter().filter_map(known));
    }
    Ok(Attributes { attributes })
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct SetQueueAttributes {
    queue_url: Option<String>,
    attributes: Map<String>,
}

pub async fn set_queue_attributes(call: &Call<'_>, request: SetQueueAttributes) -> Result<Done> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    let changes = request.attributes.0;
    if changes.is_empty() {
        return Err(missing("Attributes"));
    }
    let changed = queue.attributes.changed(&changes)?;
    authorize_redrive(call, &queue.record.name, &changes).await?;
    check_references(call.sqs, &queue.record.name, &changed, &changes).await?;
    let change = |current: &LiveQueue, record: &mut _, _| apply(current, record, &changes);
    call.sqs.catalog.update(&queue, change).await.map(|()| Done {})
}

pub fn apply(current: &LiveQueue, record: &mut QueueRecord, changes: &AttributeMap) -> Result<()> {
    let attributes = current.attributes.changed(changes)?;
    current.sides().try_for_each(|side| {
        attributes.fit(&side.card, &side.tolerate).map_err(|refusal| side.refuse(&refusal))
    })?;
    encryption::check_change(current, &attributes)?;
    record.dead_letter_queue =
        attributes.redrive.and_then(|policy| record.name.sibling(&policy.target));
    record.attributes = attributes.values;
    Ok(())
}

pub async fn authorize_redrive(
    call: &Call<'_>,
    source: &FullName,
    given: &AttributeMap,
) -> Result<()> {
    let Some(text) = given.get("RedrivePolicy").filter(|text| !text.is_empty()) else {
        return Ok(());
    };
    let name = RedrivePolicy::parse(text)?.target;
    let target = dead_letter_queue(call.sqs, source, &name).await?;
    let policy = target.as_ref().and_then(|queue| queue.attributes.policy.as_ref());
    let account = call.sqs.catalog.accounts.of(source);
    call.sqs.access.load().authorize_dead_letters(
        &call.caller,
        Target::queue(&account, &name),
        policy,
    )
}

/// As on AWS, a dead-letter queue is in its source's account and region.
async fn dead_letter_queue(
    sqs: &Sqs,
    source: &FullName,
    name: &str,
) -> Result<Option<Arc<LiveQueue>>> {
    let Some(name) = source.sibling(name) else { return Ok(None) };
    Ok(sqs.catalog.fresh(&name).await?)
}

/// Checks what the `given` attributes refer to outside the queue.
pub async fn check_references(
    sqs: &Sqs,
    queue: &FullName,
    attributes: &QueueAttributes,
    given: &AttributeMap,
) -> Result<()> {
    let account = sqs.catalog.accounts.of(queue);
    if let Some(policy) =
        attributes.redrive.as_ref().filter(|_| given.contains_key("RedrivePolicy"))
    {
        let target = dead_letter_queue(sqs, queue, &policy.target).await?;
        check_pair(
            &account,
            queue.short(),
            policy,
            target.as_ref().map(|one| &one.attributes.redrive_allow),
        )?;
        let theirs = target.map(|target| target.placement.backend.clone());
        let ours = sqs.catalog.mapping_of(queue).await?;
        match ours.filter(|(backend, _)| Some(backend) != theirs.as_ref()) {
            Some((backend, DeadLetterMode::Native)) => {
                return Err(Code::Unsupported.because(format!(
                    "This queue's broker does its dead-lettering, so {} must also be on backend \
                     {backend}.",
                    policy.target
                )));
            }
            Some(_) => {
                let why =
                    "the queues are on different backends, so a crash may repeat a dead letter";
                tracing::warn!(%queue,
                    target = policy.target,
                    "dead-lettering is not atomic: {why}"
                );
            }
            None => {}
        }
    }
    let policy = attributes.policy.as_ref().filter(|_| given.contains_key("Policy"));
    policy.map_or(Ok(()), |policy| policy.admit(Target::queue(&account, queue.short())))
}

pub async fn purge_queue(call: &Call<'_>, request: OnlyQueue) -> Result<Done> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    std::iter::once(&*queue).chain(queue.holder()).try_for_each(|it| it.require(Demand::Purge))?;
    queue.observe(|usage| usage.needed(Need::Purge));
    let (catalog, barred) = (&call.sqs.catalog, call.sqs.catalog.cooldowns);
    if barred {
        catalog.update(&queue, |_, record, now| start_cooldown(record, now)).await?;
    }
    let purged = moving::purge(&catalog.store, &queue).await;
    if barred && purged.is_err() {
        // A purge that failed must not start the cooldown, or the caller could not retry it.
        let lift = |_: &LiveQueue, record: &mut QueueRecord, _| {
            record.purged_at = None;
            Ok(())
        };
        catalog.update(&queue, lift).await?;
    }
    Ok(purged.map(|()| Done {})?)
}

fn start_cooldown(record: &mut QueueRecord, now: Micros) -> Result<()> {
    if record.purged_at.replace(now).is_some_and(|earlier| now < earlier + COOLDOWN) {
        let message = format!("{} was purged less than 60 seconds ago.", record.name);
        return Err(Code::PurgeInProgress.because(message));
    }
    Ok(())
}
