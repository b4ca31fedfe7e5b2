//! An emulator, and a backend on it.

use qferry_contract::clock::ManualClock;
use qferry_contract::{
    Accepted, Backend, Claim, DedupScope, Delivery, Disposal, Fifo, Host, Outgoing, Queue, Receive,
    Result, Settings as _, Settlement, Verdict, seconds,
};
use qferry_cosmos::Settings;
use qferry_cosmos_emulator::{DATABASE, Emulator, KEY, Mishap};
use serde_json::{Value, json};
use std::sync::Arc;
use uuid::Uuid;

pub const QUEUE_SCOPE: Option<Fifo> =
    Some(Fifo { dedup_scope: DedupScope::Queue, group_batches: true, mixed_groups: true });
pub const GROUP_SCOPE: Option<Fifo> =
    Some(Fifo { dedup_scope: DedupScope::Group, group_batches: true, mixed_groups: false });
pub const FIFO_KINDS: [Option<Fifo>; 2] = [QUEUE_SCOPE, GROUP_SCOPE];
pub const KINDS: [Option<Fifo>; 3] = [None, QUEUE_SCOPE, GROUP_SCOPE];

pub struct Rig {
    pub emulator: Arc<Emulator>,
    pub clock: Arc<ManualClock>,
    pub host: Host,
    pub backend: Box<dyn Backend>,
    pub queue: Queue,
}

/// Settings with a key, changed by these keys. A null takes one away.
pub fn settings(url: &str, changes: Value) -> Settings {
    let capacity = json!({ "kind": "serverless" });
    let mut all =
        json!({ "account_url": url, "key": KEY, "database": DATABASE, "capacity": capacity });
    all.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(all).unwrap()
}

pub fn host() -> Host {
    Host::detached(Uuid::nil(), Arc::new(ManualClock::starting_at(0)))
}

pub async fn placement(backend: &dyn Backend, fifo: Option<Fifo>) -> Queue {
    let resource = backend.allot("q", Uuid::new_v4()).await.unwrap();
    let arn = "arn:q".into();
    Queue {
        resource,
        arn,
        epoch: 1,
        revision: 1,
        retention_seconds: 3600,
        fifo,
        ..Queue::default()
    }
}

impl Rig {
    pub async fn new(fifo: Option<Fifo>) -> Self {
        let emulator = Arc::new(Emulator::start().unwrap());
        let clock = Arc::new(ManualClock::starting_at(1_800_000_000_000_000));
        let host = Host::detached(Uuid::nil(), clock.clone());
        let backend = settings(&emulator.url, json!({})).open(host.clone()).await.unwrap();
        let queue = placement(&*backend, fifo).await;
        backend.provision(&queue).await.unwrap();
        Self { emulator, clock, host, backend, queue }
    }

    /// Another replica, on the same queue.
    pub async fn replica(&self) -> Self {
        let (emulator, clock, host) =
            (self.emulator.clone(), self.clock.clone(), self.host.clone());
        let backend = settings(&emulator.url, json!({})).open(host.clone()).await.unwrap();
        Self { emulator, clock, host, backend, queue: self.queue.clone() }
    }

    pub fn at_next_write(&self, mishap: Mishap) {
        self.emulator.switch(|switches| switches.after_writes = Some((0, mishap)));
    }

    /// The body doubles as the deduplication id.
    pub fn message(&self, group: &str, body: &str) -> Outgoing {
        Outgoing {
            id: Uuid::new_v4(),
            envelope: body.to_owned().into(),
            group: self.queue.fifo.map(|_| group.into()),
            dedup_id: self.queue.fifo.map(|_| body.chars().take(100).collect()),
            delay_seconds: 0,
        }
    }

    /// Sends `group:body` for each word, in one call.
    pub async fn try_send(&self, words: &str) -> Result<Vec<Accepted>> {
        let words = words.split(' ').map(|word| word.split_once(':').unwrap());
        let messages: Vec<_> = words.map(|(group, body)| self.message(group, body)).collect();
        let outcomes = self.backend.send(&self.queue, &messages).await;
        self.clock.advance(1000);
        outcomes?.into_iter().collect()
    }

    pub async fn send(&self, words: &str) -> Vec<Accepted> {
        self.try_send(words).await.unwrap()
    }

    pub async fn try_receive(&self, most: usize, attempt: Option<&str>) -> Result<Vec<Delivery>> {
        let attempt_id = attempt.map(str::to_owned);
        let receives = vec![Receive { max_messages: most, visibility_seconds: 30, attempt_id }];
        let claimed =
            self.backend.claim(&self.queue, &Claim { receives, ..Claim::default() }).await;
        Ok(claimed?.deliveries.concat())
    }

    pub async fn receive(&self, most: usize) -> Vec<Delivery> {
        self.try_receive(most, None).await.unwrap()
    }

    pub async fn settle(&self, deliveries: &[Delivery], disposal: Disposal) -> Vec<Verdict> {
        let settle = |one: &Delivery| Settlement { receipt: one.receipt.clone(), disposal };
        let all: Vec<_> = deliveries.iter().map(settle).collect();
        self.backend.settle(&self.queue, &all).await.unwrap()
    }

    pub async fn delete(&self, deliveries: &[Delivery]) {
        let verdicts = self.settle(deliveries, Disposal::Delete).await;
        assert_eq!(verdicts, vec![Verdict::Done; deliveries.len()]);
    }

    /// Receives and deletes until nothing is ready.
    pub async fn drain(&self) -> Vec<String> {
        let mut all = Vec::new();
        loop {
            let found = self.receive(10).await;
            if found.is_empty() {
                return all;
            }
            self.delete(&found).await;
            all.extend(bodies(&found));
        }
    }

    pub async fn sweep_after(&self, wait: u32) {
        self.clock.advance(seconds(wait));
        while self.backend.maintain().await.unwrap().more {}
    }

    /// All but the control document.
    pub async fn documents(&self) -> Vec<Value> {
        let all = self.emulator.documents(&self.queue.resource).await.unwrap();
        all.into_iter().filter(|document| document["id"] != "control").collect()
    }
}

pub fn bodies(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(|one| String::from_utf8_lossy(&one.message.envelope).into()).collect()
}

/// `count` words for `send`, with a group for each number.
pub fn numbered(count: usize, group: impl Fn(usize) -> usize) -> String {
    (0..count).map(|at| format!("g{}:{at:03}", group(at))).collect::<Vec<_>>().join(" ")
}
