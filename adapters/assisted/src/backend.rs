//! The contract: PostgreSQL's own calls, and the background work that each starts at the broker.

use crate::broker::Broker;
use crate::copies::Copies;
use crate::workers::Workers;
use crate::{Settings, hints};
use async_trait::async_trait;
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, Error, ErrorKind, Handover, Host, Ingested, Inspect,
    Maintained, Outgoing, Queue, Result, Settlement, Verdict, VisibilityChange, names, seconds,
};
use qferry_postgres::Postgres;
use qferry_sql::publication::UNTIL_PUBLISHED;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

pub const FULL_BODY: &str = "pubsub-fifo-full-body";

/// The queues are served without the broker, so opening waits for it only this long.
const STAMP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Assisted {
    database: Arc<Postgres>,
    broker: Broker,
    prefix: String,
    host: Host,
    hint_senders: Workers,
    listeners: Workers,
    publishers: Workers,
}

fn is_full_body(queue: &Queue) -> bool {
    queue.mapping == FULL_BODY
}

impl Assisted {
    pub async fn open(settings: &Settings, host: Host) -> Result<Self> {
        let broker = Broker::new(&settings.broker, &host)?;
        if let Ok(Err(error)) =
            tokio::time::timeout(STAMP_TIMEOUT, broker.stamp(host.control_id)).await
            && error.kind == ErrorKind::Unusable
        {
            return Err(error);
        }
        let mut database = Postgres::open(&settings.database, &host).await?;
        database.notifies = is_full_body;
        let (hint_senders, listeners, publishers) = Default::default();
        let prefix = settings.broker.prefix().into();
        Ok(Self {
            database: database.into(),
            broker,
            prefix,
            host,
            hint_senders,
            listeners,
            publishers,
        })
    }

    /// Tells other replicas that a message may be ready.
    fn with_hint<T>(&self, queue: &Queue, outcome: Result<T>) -> Result<T> {
        if outcome.is_ok() && !is_full_body(queue) {
            let resource = &queue.resource;
            self.hint_senders.wake(resource, |wake_signal| {
                hints::announce(self.broker.hint_channel(resource), self.host.clone(), wake_signal)
            });
        }
        outcome
    }

    fn publish_copies(&self, queue: &Queue) -> Result<()> {
        let Broker::PubSub(client) = &self.broker else {
            return Err(Error::new(ErrorKind::Unusable, format!("{FULL_BODY} needs Pub/Sub")));
        };
        self.publishers.wake(&queue.resource, |wake_signal| {
            let (database, client) = (Arc::clone(&self.database), Arc::clone(client));
            let queue = Queue { mapping: FULL_BODY.into(), ..queue.clone() };
            Copies { database, client, host: self.host.clone(), queue }.run(wake_signal)
        });
        Ok(())
    }
}

#[async_trait]
impl Backend for Assisted {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        Ok(names::for_placement(&self.prefix, name, placement))
    }

    /// No setting of a queue reaches the broker, so only the first revision needs it to be up.
    async fn provision(&self, queue: &Queue) -> Result<()> {
        if queue.revision <= 1 {
            self.broker.stamp(self.host.control_id).await?;
            self.broker.ensure(&queue.resource, self.host.control_id).await?;
        }
        self.database.provision(queue).await
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        self.database.retire(queue).await?;
        self.broker.remove(&queue.resource).await
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        if !is_full_body(queue) {
            return self.with_hint(queue, self.database.send(queue, messages).await);
        }
        let hold =
            |message: &Outgoing| Outgoing { delay_seconds: UNTIL_PUBLISHED, ..message.clone() };
        let accepted =
            self.database.send(queue, &messages.iter().map(hold).collect::<Vec<_>>()).await?;
        self.publish_copies(queue).map_err(Error::with_unknown_effect).map(|()| accepted)
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        self.with_hint(queue, self.database.ingest(queue, messages).await)
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let claimed = self.database.claim(queue, claim).await?;
        if claimed.deliveries.iter().any(Vec::is_empty) && !is_full_body(queue) {
            let (resource, host) = (&queue.resource, self.host.clone());
            self.listeners.wake(resource, |wake_signal| {
                hints::listen(
                    self.broker.hint_channel(resource),
                    host,
                    resource.clone(),
                    wake_signal,
                )
            });
        }
        Ok(claimed)
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        self.with_hint(queue, self.database.settle(queue, settlements).await)
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let verdicts = self.database.change_visibility(queue, changes).await;
        let releases = changes.iter().any(|entry| entry.change.seconds() == 0);
        if releases { self.with_hint(queue, verdicts) } else { verdicts }
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        self.database.purge(queue).await
    }

    async fn counts(&self, queue: &Queue) -> Result<Counts> {
        self.database.counts(queue).await
    }

    fn inspect(&self) -> Option<&dyn Inspect> {
        self.database.inspect()
    }

    fn handover(&self) -> Option<&dyn Handover> {
        self.database.handover()
    }

    /// Also takes up the publications that a replica left when it died.
    async fn maintain(&self) -> Result<Maintained> {
        if matches!(self.broker, Broker::PubSub(_)) {
            let waiting = self.database.unpublished().await?;
            let oldest = waiting.iter().map(|it| it.oldest_age).max().unwrap_or_default();
            let meter = &self.host.meter;
            meter.set_level(
                "unpublished_messages",
                waiting.iter().map(|it| it.messages as f64).sum(),
            );
            meter.set_level("oldest_unpublished_seconds", (oldest / seconds(1)) as f64);
            waiting.iter().try_for_each(|it| self.publish_copies(&it.queue))?;
        }
        self.database.maintain().await
    }

    async fn ping(&self) -> Result<()> {
        self.database.ping().await
    }
}
