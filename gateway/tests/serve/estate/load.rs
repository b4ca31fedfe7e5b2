//! Producers and consumers on every queue of an estate, and the record of what they saw.

use aws_sdk_sqs::types::Message;
use parking_lot::Mutex;
use qferry_conformance::{Credentials, sns_client_with, sqs_client_with};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::sleep;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The clients of one account and region, one pair for each replica.
pub struct Clients(Vec<(aws_sdk_sqs::Client, aws_sdk_sns::Client)>);

impl Clients {
    pub fn new(urls: &[&str], account: &str, region: &str) -> Self {
        let key = Credentials { region: region.into(), ..Credentials::new(account, "any") };
        Self(
            urls.iter()
                .map(|url| (sqs_client_with(url, &key), sns_client_with(url, &key)))
                .collect(),
        )
    }

    pub fn sqs(&self, turn: usize) -> &aws_sdk_sqs::Client {
        &self.0[turn % self.0.len()].0
    }

    pub fn sns(&self, turn: usize) -> &aws_sdk_sns::Client {
        &self.0[turn % self.0.len()].1
    }
}

#[derive(Clone)]
pub struct Queue {
    /// The position of its account and region.
    pub namespace: usize,
    pub name: String,
    pub arn: String,
    /// The ARN of the queue whose dead letters it takes.
    pub source: Option<String>,
    pub has_dead_letter_queue: bool,
}

impl Queue {
    /// The gateway finds a queue by the path of its URL.
    pub fn url(&self) -> String {
        format!("http://gateway/{}/{}", self.arn.split(':').nth(4).unwrap(), self.name)
    }

    fn is_fifo(&self) -> bool {
        self.name.ends_with(".fifo")
    }
}

/// A body is its queue's ARN, its group, and its number in that group.
#[derive(Default)]
pub struct Record {
    numbers: BTreeMap<(String, String), u64>,
    pub acknowledged: BTreeSet<String>,
    pub received: BTreeSet<String>,
    pub repeats: usize,
    pub dead_letters: usize,
    /// For each FIFO group, how many of its messages have been received, and how many deleted.
    progress: BTreeMap<(String, String), (u64, u64)>,
    pub faults: Vec<String>,
}

#[derive(Default)]
pub struct Load(pub Mutex<Record>);

impl Load {
    fn next_body(&self, queue: &Queue, group: &str) -> String {
        let mut record = self.0.lock();
        let number = record.numbers.entry((queue.arn.clone(), group.into())).or_default();
        *number += 1;
        format!("{} {group} {number}", queue.arn)
    }

    /// Tries each replica in turn until one acknowledges it.
    pub async fn send(&self, clients: &Clients, queue: &Queue, turn: usize) {
        let is_poison = queue.has_dead_letter_queue && turn.is_multiple_of(3);
        let group = if is_poison { "poison".into() } else { format!("g{}", turn % 2) };
        let body = self.next_body(queue, &group);
        for attempt in turn.. {
            let request =
                clients.sqs(attempt).send_message().queue_url(queue.url()).message_body(&body);
            if request
                .set_message_group_id(queue.is_fifo().then(|| group.clone()))
                .send()
                .await
                .is_ok()
            {
                break;
            }
            sleep(RETRY_PAUSE).await;
        }
        self.0.lock().acknowledged.insert(body);
    }

    /// `subscriber` is the topic's only one.
    pub async fn publish(&self, clients: &Clients, topic: &str, subscriber: &Queue, turn: usize) {
        let body = self.next_body(subscriber, "topic");
        for attempt in turn.. {
            if clients.sns(attempt).publish().topic_arn(topic).message(&body).send().await.is_ok() {
                break;
            }
            sleep(RETRY_PAUSE).await;
        }
        self.0.lock().acknowledged.insert(body);
    }

    /// Receives once, and deletes all but the poison, which it gives back.
    pub async fn consume(&self, clients: &Clients, queue: &Queue, turn: usize) {
        let (sqs, url) = (clients.sqs(turn), queue.url());
        let Ok(answer) =
            sqs.receive_message().queue_url(&url).max_number_of_messages(10).send().await
        else {
            return;
        };
        for Message { body, receipt_handle, .. } in answer.messages.unwrap_or_default() {
            let (body, handle) = (body.unwrap(), receipt_handle.unwrap());
            if body.contains(" poison ") && queue.has_dead_letter_queue {
                let release =
                    sqs.change_message_visibility().queue_url(&url).receipt_handle(handle);
                let _ = release.visibility_timeout(0).send().await;
                continue;
            }
            let (group, number) = self.note_received(queue, body);
            // After a failed delete, the rest of a FIFO batch must wait for that message.
            if sqs.delete_message().queue_url(&url).receipt_handle(handle).send().await.is_err() {
                return;
            }
            self.0.lock().progress.entry(group).and_modify(|(_, deleted)| *deleted = number);
        }
    }

    fn note_received(&self, queue: &Queue, body: String) -> ((String, String), u64) {
        let [arn, group, number] = body.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{body}")
        };
        let (mut record, number) = (self.0.lock(), number.parse().unwrap());
        let key = (arn.to_owned(), group.to_owned());
        if arn != queue.source.as_ref().unwrap_or(&queue.arn) {
            record.faults.push(format!("{} was given {body}", queue.arn));
        }
        if queue.is_fifo() {
            let (received, deleted) = *record.progress.entry(key.clone()).or_default();
            if number > received + 1 || number <= deleted {
                record.faults.push(format!(
                    "{body} came after {received} were received and {deleted} deleted"
                ));
            }
            record.progress.insert(key.clone(), (received.max(number), deleted));
        }
        record.dead_letters += usize::from(queue.source.is_some());
        record.repeats += usize::from(!record.received.insert(body));
        (key, number)
    }

    pub fn missing(&self) -> Vec<String> {
        let record = self.0.lock();
        record.acknowledged.difference(&record.received).cloned().collect()
    }
}
