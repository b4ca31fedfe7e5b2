//! Sends or publishes numbered messages, and repeats each until it is acknowledged.

use super::batch;
use crate::cluster::{Action, topic_arn, url_of};
use crate::coverage::Event;
use crate::draw::{between, one_of, percent, up_to};
use crate::scenario::{MAX_DELAY_SECONDS, QueuePlan};
use crate::world::World;
use anyhow::{Result, ensure};
use qferry_checker::history::{Id, Sent};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// No other producer sends to these, so the order of a group's sends is known.
const GROUPS_EACH: u32 = 3;

pub async fn produce(world: &World, queue: &QueuePlan, number: u32) -> Result<()> {
    let (scenario, mut last_of_group) = (&world.scenario, BTreeMap::new());
    while world.next_turn(up_to(scenario.longest_between_sends)).await {
        if scenario.falls_silent && world.has_taken_a_step.get() {
            break;
        }
        // One entry can fail alone, so a batch has at most one message of each group.
        let first = between(0..GROUPS_EACH);
        let group = |step| number * GROUPS_EACH + (first + step) % GROUPS_EACH;
        let messages: Vec<_> =
            (0..one_of([1, 1, 2, 3])).map(|it| (next_id(world), group(it))).collect();
        let asked = world.observer.now();
        tracing::info!("producer {number} sends {messages:?}, as (id, group)");
        let entries = send(world, queue, &messages).await?;
        tracing::info!("producer {number} is answered: {:?}", batch::outcomes(&entries));
        let mut records = world.records.borrow_mut();
        for ((id, group), entry) in messages.into_iter().zip(entries) {
            let may_fail = records.may_have_been_deleted_since(asked);
            ensure!(
                entry.confirmed || may_fail,
                "message {id} was rejected: {:?}",
                entry.rejection
            );
            let sent = Sent {
                id,
                group: if scenario.is_fifo() { group } else { 0 },
                follows: last_of_group.insert(group, id).filter(|_| scenario.is_fifo()),
                acknowledged: entry.confirmed,
                uncertain_tries: entry.uncertain_tries,
            };
            records.sent.push((sent, asked..world.observer.now()));
        }
    }
    Ok(())
}

fn next_id(world: &World) -> Id {
    let next_id = &mut world.records.borrow_mut().next_id;
    *next_id += 1;
    *next_id
}

async fn send(
    world: &World,
    queue: &QueuePlan,
    messages: &[(Id, u32)],
) -> Result<Vec<batch::Entry>> {
    let (has_topic, is_fifo) = (world.scenario.has_topic, world.scenario.is_fifo());
    let entry = |(id, group): &(Id, u32)| {
        let mut entry =
            json!({ (if has_topic { "Message" } else { "MessageBody" }): id.to_string() });
        if is_fifo {
            entry["MessageGroupId"] = json!(format!("g{group}"));
            entry["MessageDeduplicationId"] = json!(id.to_string());
        } else if !has_topic && percent(world.scenario.percent_unusual) {
            entry["DelaySeconds"] = json!(between(1..=MAX_DELAY_SECONDS));
        }
        entry
    };
    let event = match (has_topic, is_fifo) {
        (false, false) => Event::StandardSend,
        (false, true) => Event::FifoSend,
        (true, false) => Event::StandardPublish,
        (true, true) => Event::FifoPublish,
    };
    world.observer.count(event, messages.len());
    let entries = messages.iter().map(entry).collect();
    let request = |open: Vec<Value>| match has_topic {
        true => {
            json!({ "TopicArn": topic_arn(&world.scenario), "PublishBatchRequestEntries": open })
        }
        false => json!({ "QueueUrl": url_of(&queue.name), "Entries": open }),
    };
    let action = if has_topic { Action::PublishBatch } else { Action::SendMessageBatch };
    batch::call(world, action, entries, request).await
}
