//! The operator's calls on whole queues and on the topic.

use crate::cluster::{Action, Failure, LONGEST_DELAY, arn_of, topic_arn, url_of};
use crate::coverage::Event;
use crate::draw::millis;
use crate::observer::span;
use crate::records::Removed;
use crate::scenario::{QueuePlan, Removal, Role, name_for};
use crate::world::World;
use anyhow::{Context, Result, bail};
use qferry_checker::history::Time;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::sleep;
use tracing::info;

/// Longer than any pause. So a replica does not act on a call after the operator has given it up.
const CALL_LIMIT: Duration = Duration::from_secs(600);
const RETRY_LIMIT: Duration = Duration::from_secs(600);

/// Repeats a call through any outage. The inner error is a refusal.
pub async fn ask(world: &World, action: Action, request: Value) -> Result<Result<Value, Failure>> {
    let give_up = world.observer.now() + span(RETRY_LIMIT);
    loop {
        match world.cluster.call(action, request.clone(), CALL_LIMIT).await {
            Err(Failure::NotSent | Failure::Uncertain(_)) if world.observer.now() < give_up => {}
            Err(Failure::Uncertain(why)) => bail!("{action:?} failed for {RETRY_LIMIT:?}: {why}"),
            Err(Failure::NotSent) => bail!("no replica has started in {RETRY_LIMIT:?}"),
            answer => return Ok(answer),
        }
        sleep(millis(200..=2_000)).await;
    }
}

pub async fn set_up(world: &World) -> Result<()> {
    let scenario = &world.scenario;
    for queue in scenario.queues.iter().rev() {
        create(world, queue, true).await??;
    }
    if scenario.has_topic {
        let attributes =
            if scenario.is_fifo() { json!({ "FifoTopic": "true" }) } else { json!({}) };
        let request =
            json!({ "Name": name_for("topic", scenario.queue_type), "Attributes": attributes });
        ask(world, Action::CreateTopic, request).await??;
        for queue in scenario.queues.iter().filter(|queue| queue.role != Role::DeadLetters) {
            let request = json!({
                "TopicArn": topic_arn(scenario),
                "Protocol": "sqs",
                "Endpoint": arn_of(&queue.name),
                "Attributes": { "RawMessageDelivery": "true" },
            });
            ask(world, Action::Subscribe, request).await??;
        }
    }
    Ok(())
}

async fn create(
    world: &World,
    queue: &QueuePlan,
    with_redrive: bool,
) -> Result<Result<Value, Failure>> {
    let scenario = &world.scenario;
    let mut attributes = json!({ "VisibilityTimeout": scenario.visibility_seconds.to_string() });
    if scenario.is_fifo() {
        attributes["FifoQueue"] = json!("true");
    }
    if scenario.has_topic {
        let statement = json!({
            "Effect": "Allow",
            "Principal": { "Service": "sns.amazonaws.com" },
            "Action": "sqs:SendMessage",
            "Resource": "*",
            "Condition": { "ArnEquals": { "aws:SourceArn": topic_arn(scenario) } },
        });
        attributes["Policy"] = json!(json!({ "Statement": [statement] }).to_string());
    }
    let redrive = scenario.queue(Role::DeadLetters).zip(scenario.max_receives);
    if let Some((dead, count)) = redrive.filter(|_| queue.role == Role::Main && with_redrive) {
        let policy = json!({ "deadLetterTargetArn": arn_of(&dead.name), "maxReceiveCount": count });
        attributes["RedrivePolicy"] = json!(policy.to_string());
    }
    let request = json!({ "QueueName": queue.name, "Attributes": attributes });
    loop {
        match ask(world, Action::CreateQueue, request.clone()).await? {
            Err(Failure::Rejected(why)) if why.starts_with("QueueDeletedRecently") => {
                sleep(millis(100..=1_000)).await;
            }
            answer => return Ok(answer),
        }
    }
}

/// Does so only after a deletion, since no move may wait for the operator otherwise.
pub async fn remove_redrive_policy(world: &World) -> Result<()> {
    let queue = world.scenario.queue(Role::Main).context("there is no main queue")?;
    if world.records.borrow().may_have_been_deleted_since(0) {
        let request =
            json!({ "QueueUrl": url_of(&queue.name), "Attributes": { "RedrivePolicy": "" } });
        ask(world, Action::SetQueueAttributes, request).await??;
    }
    Ok(())
}

/// Purges the main queue, or deletes it and creates it again.
pub async fn remove_all(world: &World, how: Removal) -> Result<()> {
    let queue = world.scenario.queue(Role::Main).context("there is no main queue")?;
    let removed = Removed { how, during: world.observer.now()..Time::MAX, confirmed_at: None };
    world.records.borrow_mut().removals.push(removed);
    info!("OPERATOR: {how:?}");
    let (confirmed_at, end) = match how {
        Removal::Purge => purge(world, queue).await?,
        Removal::DeleteAndCreate => delete_and_create(world, queue).await?,
    };
    info!("OPERATOR: {how:?} has ended");
    if let Some(removed) = world.records.borrow_mut().removals.last_mut() {
        (removed.confirmed_at, removed.during.end) = (confirmed_at, end);
    }
    Ok(())
}

/// When it was confirmed, and by when it has had its effect.
type Ended = (Option<Time>, Time);

async fn purge(world: &World, queue: &QueuePlan) -> Result<Ended> {
    let request = json!({ "QueueUrl": url_of(&queue.name) });
    let answer = world.cluster.call(Action::PurgeQueue, request, CALL_LIMIT).await;
    let now = world.observer.now();
    match answer {
        Ok(_) => {
            world.observer.note(Event::Purge);
            Ok((Some(now), now))
        }
        Err(Failure::NotSent | Failure::Uncertain(_)) => Ok((None, now + span(LONGEST_DELAY))),
        Err(refusal) => bail!("the purge was refused: {refusal}"),
    }
}

async fn delete_and_create(world: &World, queue: &QueuePlan) -> Result<Ended> {
    match ask(world, Action::DeleteQueue, json!({ "QueueUrl": url_of(&queue.name) })).await? {
        // An earlier try has deleted it.
        Ok(_) | Err(Failure::NoSuchQueue(_)) => {}
        Err(refusal) => bail!("the deletion was refused: {refusal}"),
    }
    sleep(millis(0..=1_500)).await;
    // Its dead-letter queue may have moved to where the backend's own redrive cannot reach.
    if create(world, queue, true).await?.is_err() {
        create(world, queue, false).await??;
    }
    world.observer.note(Event::Recreation);
    Ok((Some(world.observer.now()), world.observer.now()))
}
