//! One backend with one queue, on a fake of its own.

use qferry_contract::clock::SystemClock;
use qferry_contract::envelope::{self, Content};
use qferry_contract::*;
use qferry_servicebus::Settings as BusSettings;
use qferry_servicebus::client::Namespace;
use qferry_servicebus_fake::{Census, FakeServiceBus, Tier};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

pub const MAX_WAIT: Duration = Duration::from_secs(30);
pub const SESSIONS: Fifo =
    Fifo { dedup_scope: DedupScope::Queue, group_batches: true, mixed_groups: false };

pub struct Rig {
    pub fake: FakeServiceBus,
    pub settings: BusSettings,
    pub host: Host,
    pub backend: Box<dyn Backend>,
    pub queue: Queue,
}

pub fn fake() -> (FakeServiceBus, BusSettings) {
    let fake = FakeServiceBus::start(Tier::Standard).unwrap();
    let settings = BusSettings::with_connection_string(&fake.connection_string());
    (fake, settings)
}

pub fn host() -> Host {
    Host::detached(Uuid::new_v4(), Arc::new(SystemClock))
}

pub fn queue(resource: String, fifo: Option<Fifo>, visibility_seconds: u32) -> Queue {
    Queue {
        resource,
        fifo,
        visibility_seconds,
        epoch: 1,
        retention_seconds: 3600,
        ..Queue::default()
    }
}

/// In the group that is named by the body's first letter, with the body as its dedup id.
pub fn outgoing(body: &str) -> Outgoing {
    let envelope = envelope::seal(&Content { body: body.into(), ..Content::default() });
    let (group, dedup_id) = (Some(body[..1].into()), Some(body.chars().take(128).collect()));
    Outgoing { id: Uuid::new_v4(), envelope, group, dedup_id, delay_seconds: 0 }
}

pub fn claim(max_messages: usize, visibility_seconds: u32) -> Claim {
    let receives = vec![Receive { max_messages, visibility_seconds, attempt_id: None }];
    Claim { receives, ..Claim::default() }
}

pub fn bodies(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(|it| envelope::open(&it.message.envelope).unwrap().body).collect()
}

pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    timeout(MAX_WAIT, found).await.expect("it did not happen in time")
}

impl Rig {
    pub async fn classic() -> Self {
        Self::start(None, 60, |_| ()).await
    }

    pub async fn fifo() -> Self {
        Self::start(Some(SESSIONS), 60, |_| ()).await
    }

    pub async fn both() -> [Self; 2] {
        [Self::classic().await, Self::fifo().await]
    }

    pub async fn start(fifo: Option<Fifo>, visibility: u32, adjust: fn(&mut BusSettings)) -> Self {
        let ((fake, mut settings), host) = (fake(), host());
        adjust(&mut settings);
        let backend = settings.open(host.clone()).await.unwrap();
        let queue = queue(backend.allot("Jobs_1", Uuid::new_v4()).await.unwrap(), fifo, visibility);
        backend.provision(&queue).await.unwrap();
        Self { fake, settings, host, backend, queue }
    }

    /// Someone else's client of the namespace.
    pub fn client(&self) -> Namespace {
        self.settings.client(Arc::default()).unwrap()
    }

    pub fn census(&self) -> Census {
        self.fake.census(&self.queue.resource).unwrap()
    }

    pub fn calls(&self, operation: &str) -> u64 {
        self.host.meter.read().calls.get(operation).copied().unwrap_or_default()
    }

    pub async fn try_send(&self, bodies: &[&str]) -> Vec<Result<Accepted>> {
        let messages: Vec<_> = bodies.iter().map(|body| outgoing(body)).collect();
        self.backend.send(&self.queue, &messages).await.unwrap()
    }

    pub async fn send(&self, bodies: &[&str]) {
        self.try_send(bodies).await.into_iter().collect::<Result<Vec<_>>>().unwrap();
    }

    /// One claim, which may find nothing.
    pub async fn look(&self) -> Vec<Delivery> {
        self.backend.claim(&self.queue, &claim(10, 60)).await.unwrap().deliveries.concat()
    }

    pub async fn take(&self, most: usize) -> Vec<Delivery> {
        self.take_for(most, self.queue.visibility_seconds).await
    }

    pub async fn take_for(&self, most: usize, seconds: u32) -> Vec<Delivery> {
        eventually(async || {
            let claimed = self.backend.claim(&self.queue, &claim(most, seconds)).await;
            Some(claimed.ok()?.deliveries.concat()).filter(|found| !found.is_empty())
        })
        .await
    }

    pub async fn delete(&self, delivery: &Delivery) -> Result<Verdict> {
        let settlement =
            Settlement { receipt: delivery.receipt.clone(), disposal: Disposal::Delete };
        Ok(self.backend.settle(&self.queue, &[settlement]).await?[0])
    }

    pub async fn change(&self, delivery: &Delivery, change: Change) -> Result<Verdict> {
        let change = VisibilityChange { receipt: delivery.receipt.clone(), change };
        Ok(self.backend.change_visibility(&self.queue, &[change]).await?[0])
    }
}
