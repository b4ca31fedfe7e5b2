//! The load's requests, put together from text that is made once.

use super::{Scenario, Workload};
use crate::lean::{BatchAnswer, Connection, Failure, Form, HandleBatch, Message, Received, append};
use qferry_profiles::QueueType;
use serde::de::IgnoredAny;
use serde_json::json;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many bodies take turns. A store can skip a write that changes nothing.
const BODIES: u64 = 65_521;

pub type Held = Message<IgnoredAny>;

pub struct QueueUrl {
    pub plain: String,
    /// A request's JSON, up to its second field.
    json_start: String,
}

pub struct Requests {
    queues: Vec<QueueUrl>,
    /// If there is one, each send is a publish to it, and reaches every queue.
    pub topic_arn: Option<String>,
    /// Each body is a different part of this.
    letters: String,
    body_bytes: usize,
    bodies: AtomicU64,
    fifo: bool,
    pub groups: u64,
    /// Numbers the cycles, so that queues and groups are taken in turn.
    turns: AtomicU64,
    dedup_ids: AtomicU64,
}

impl Requests {
    pub fn new(workload: &Workload, urls: Vec<String>) -> Self {
        let json_start = |url: &str| format!(r#"{{"QueueUrl":{},"#, json!(url));
        let queue = |plain: String| QueueUrl { json_start: json_start(&plain), plain };
        let groups = match workload.scenario {
            Scenario::Groups => workload.scale,
            _ => workload.groups,
        };
        // Random, so that a store gains nothing by compressing it.
        let letter = |_| char::from(rand::random_range(b'a'..=b'z'));
        Self {
            queues: urls.into_iter().map(queue).collect(),
            topic_arn: None,
            letters: (0..u64::from(workload.size) + BODIES).map(letter).collect(),
            body_bytes: workload.size as usize,
            bodies: AtomicU64::new(0),
            fifo: workload.queue_type == QueueType::Fifo,
            groups: groups.max(1).into(),
            turns: AtomicU64::new(0),
            dedup_ids: AtomicU64::new(0),
        }
    }

    /// The queue and the group of the next cycle.
    pub fn next_turn(&self) -> Option<(&QueueUrl, u64)> {
        let turn = self.turns.fetch_add(1, Relaxed);
        let queue = self.queues.get(turn.checked_rem(self.queues.len() as u64)? as usize)?;
        Some((queue, turn % self.groups))
    }

    fn next_body(&self) -> &str {
        let start = (self.bodies.fetch_add(1, Relaxed) % BODIES) as usize;
        &self.letters[start..start + self.body_bytes]
    }

    /// The queues that a send to `queue` reaches, beginning with that one.
    pub fn reached<'a>(&'a self, queue: &'a QueueUrl) -> impl Iterator<Item = &'a QueueUrl> {
        let reach = if self.topic_arn.is_some() { self.queues.len() } else { 0 };
        let first = self.queues[..reach].iter().position(|it| std::ptr::eq(it, queue));
        let (before, after) = self.queues[..reach].split_at(first.unwrap_or(0));
        std::iter::once(queue).chain(after.iter().skip(1)).chain(before)
    }

    /// Sends a message to each of `groups`, in one call.
    pub async fn send(
        &self,
        connection: &mut Connection,
        queue: &QueueUrl,
        groups: impl ExactSizeIterator<Item = u64>,
    ) -> Result<(), Failure> {
        let batched = groups.len() > 1;
        if let Some(arn) = &self.topic_arn {
            let action = if batched { "PublishBatch" } else { "Publish" };
            return whole(action, connection.call(action, &self.publish_form(arn, groups)).await?);
        }
        let action = if batched { "SendMessageBatch" } else { "SendMessage" };
        whole(action, connection.post(action, |json| self.send_json(json, queue, groups)).await?)
    }

    fn publish_form(&self, topic_arn: &str, groups: impl ExactSizeIterator<Item = u64>) -> Form {
        let (mut form, batched) = (Form::of_topic(topic_arn), groups.len() > 1);
        for (position, group) in groups.enumerate() {
            let mut add = |name, value: &str| match batched {
                true => form.add_to_entry(position, name, value),
                false => form.add(name, value),
            };
            if batched {
                add("Id", &position.to_string());
            }
            if self.fifo {
                add("MessageGroupId", &format!("g{group}"));
                add(
                    "MessageDeduplicationId",
                    &format!("d{}", self.dedup_ids.fetch_add(1, Relaxed)),
                );
            }
            add("Message", self.next_body());
        }
        form
    }

    fn send_json(
        &self,
        json: &mut Vec<u8>,
        queue: &QueueUrl,
        groups: impl ExactSizeIterator<Item = u64>,
    ) -> std::io::Result<()> {
        let batched = groups.len() > 1;
        json.write_all(queue.json_start.as_bytes())?;
        for (position, group) in groups.enumerate() {
            if batched {
                let before = if position == 0 { r#""Entries":["# } else { "}," };
                write!(json, r#"{before}{{"Id":"{position}","#)?;
            }
            if self.fifo {
                let id = self.dedup_ids.fetch_add(1, Relaxed);
                write!(json, r#""MessageGroupId":"g{group}","MessageDeduplicationId":"d{id}","#)?;
            }
            append(json, &[r#""MessageBody":""#, self.next_body(), "\""]);
        }
        json.write_all(if batched { b"}]}" } else { b"}" })
    }
}

impl QueueUrl {
    pub async fn receive(
        &self,
        connection: &mut Connection,
        most: usize,
    ) -> Result<Vec<Held>, Failure> {
        let start = &self.json_start;
        let write = |json: &mut Vec<u8>| {
            write!(json, r#"{start}"MaxNumberOfMessages":{most},"WaitTimeSeconds":1}}"#)
        };
        let found: Received<_> = connection.post("ReceiveMessage", write).await?;
        Ok(found.messages)
    }

    pub async fn delete(&self, connection: &mut Connection, held: &[Held]) -> Result<(), Failure> {
        if let [one] = held {
            let write = |json: &mut Vec<u8>| {
                append(json, &[&self.json_start, r#""ReceiptHandle":"#]);
                serde_json::to_writer(&mut *json, &one.receipt_handle)?;
                json.write_all(b"}")
            };
            return connection.post::<IgnoredAny>("DeleteMessage", write).await.map(drop);
        }
        const ACTION: &str = "DeleteMessageBatch";
        let handles = held.iter().map(|one| one.receipt_handle.as_str());
        whole(ACTION, connection.call(ACTION, &HandleBatch::new(&self.plain, handles, None)).await?)
    }
}

fn whole(action: &'static str, answer: BatchAnswer) -> Result<(), Failure> {
    answer.failed.first().map_or(Ok(()), |entry| {
        Err(Failure::Uncertain(action, format!("entry {} got {}", entry.id, entry.code)))
    })
}
