//! The contract, on a topic and a subscription for each placement.

use crate::client::{Client, Pulled};
use crate::proto::PubsubMessage;
use crate::puller::Puller;
use crate::resources::Wanted;
use crate::subscription_checks::SubscriptionChecks;
use crate::unclaimed;
use async_trait::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;
use qferry_contract::assignment::assign_fairly;
use qferry_contract::broker::{Fate, Fetched, Sorted, fate_of};
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, Disposal, Error, ErrorKind, Host, Ingested,
    Maintained, Outgoing, Queue, Receipt, Result, Settlement, Verdict, VisibilityChange, envelope,
    names,
};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use uuid::Uuid;

/// Queues that other replicas delete would otherwise stay in memory for good.
const FORGET_PULLER_AFTER: Duration = Duration::from_secs(2 * 86_400);

/// These name the queue that a message was sent to. The broker's dead-lettering keeps them.
const RESOURCE: &str = "qferry-resource";
const ARN: &str = "qferry-queue";

const SET_ASIDE_SECONDS: u32 = 31 * 86_400;

pub struct PubSub {
    client: Arc<Client>,
    host: Host,
    /// By resource, with the time of the last claim.
    pullers: Mutex<HashMap<String, (Arc<Puller>, Instant)>>,
    checks: SubscriptionChecks,
}

fn ack_id(receipt: &Receipt) -> String {
    String::from_utf8_lossy(&receipt.0).into_owned()
}

impl PubSub {
    pub fn new(client: Client, host: Host) -> Self {
        let (pullers, checks) = Default::default();
        Self { client: Arc::new(client), host, pullers, checks }
    }

    fn puller(&self, queue: &Queue) -> Arc<Puller> {
        let (now, mut pullers) = (Instant::now(), self.pullers.lock());
        let new = || (Puller::new(&self.client, &self.host, &queue.resource), now);
        let (puller, used_at) = pullers.entry(queue.resource.clone()).or_insert_with(new);
        *used_at = now;
        Arc::clone(puller)
    }

    fn judge(&self, queue: &Queue, claim: &Claim, pulled: Pulled) -> Fate {
        let mut native = pulled.message.unwrap_or_default();
        let fetched = Fetched {
            packed: native.data,
            // It is 0 unless the subscription has a dead-letter policy.
            deliveries: u32::try_from(pulled.delivery_attempt).ok().filter(|count| *count > 0),
            receipt: Receipt(pulled.ack_id.into()),
        };
        let mut fate = fate_of(fetched, queue, claim, self.host.clock.now());
        if let Fate::Deliver(delivery) = &mut fate
            && native.attributes.get(RESOURCE).is_some_and(|first| *first != queue.resource)
        {
            delivery.message.dead_letter_source = native.attributes.remove(ARN);
        }
        fate
    }

    async fn set_aside(&self, queue: &Queue, unreadable: &[Fetched]) -> Result<()> {
        let (name, owner) = (names::set_aside(&self.client.prefix), self.host.control_id);
        let place =
            Wanted { name, owner, retention_seconds: SET_ASIDE_SECONDS, ..Wanted::default() };
        self.client.ensure(&place).await?;
        let copies = unreadable.iter().map(|one| native(queue, one.packed.clone())).collect();
        self.client.publish(&place.name, copies).await?;
        let ack_ids: Vec<_> = unreadable.iter().map(|one| ack_id(&one.receipt)).collect();
        self.client.acknowledge(&queue.resource, &ack_ids).await
    }

    /// One call for each distinct timeout.
    async fn hide(&self, queue: &Queue, timeouts: Vec<(u32, &Receipt)>) -> Result<()> {
        let mut by_timeout = BTreeMap::<u32, Vec<String>>::new();
        for (seconds, receipt) in timeouts {
            by_timeout.entry(seconds).or_default().push(ack_id(receipt));
        }
        let calls = by_timeout
            .iter()
            .map(|(seconds, ids)| self.client.hide(&queue.resource, ids, *seconds));
        try_join_all(calls.collect::<Vec<_>>()).await.map(drop)
    }
}

fn native(queue: &Queue, data: bytes::Bytes) -> PubsubMessage {
    let attributes = [(RESOURCE.into(), queue.resource.clone()), (ARN.into(), queue.arn.clone())];
    PubsubMessage { data, attributes: attributes.into(), ..PubsubMessage::default() }
}

#[async_trait]
impl Backend for PubSub {
    async fn allot(&self, name: &str, placement: Uuid) -> Result<String> {
        Ok(names::for_placement(&self.client.prefix, name, placement))
    }

    async fn provision(&self, queue: &Queue) -> Result<()> {
        let wanted = Wanted {
            name: queue.resource.clone(),
            owner: self.host.control_id,
            revision: queue.revision,
            retention_seconds: queue.retention_seconds,
            redrive: queue.native_redrive.clone(),
            ordered: false,
        };
        self.client.ensure(&wanted).await.inspect(|()| self.checks.forget(&queue.resource))
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
        self.checks.forget(&queue.resource);
        self.pullers.lock().remove(&queue.resource);
        self.client.remove(&queue.resource).await
    }

    async fn send(&self, queue: &Queue, messages: &[Outgoing]) -> Result<Vec<Result<Accepted>>> {
        let now = self.host.clock.now();
        let stored: Vec<_> = messages.iter().map(|message| message.sent_at(now)).collect();
        self.ingest(queue, &stored).await?;
        Ok(messages.iter().map(|message| Ok(Accepted { id: message.id, sequence: None })).collect())
    }

    async fn ingest(&self, queue: &Queue, messages: &[Ingested]) -> Result<()> {
        let now = self.host.clock.now();
        if messages.iter().any(|entry| entry.not_before.is_some_and(|time| time > now)) {
            return Err(Error::new(ErrorKind::Refused, "Pub/Sub cannot delay a message"));
        }
        let packed = messages.iter().map(|entry| native(queue, envelope::pack(&entry.message)));
        let (client, name) = (&self.client, &queue.resource);
        let publish = client.publish(name, packed.collect());
        self.checks.guard(name, publish, client.is_subscribed(name)).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let (puller, mut sorted) = (self.puller(queue), Sorted::default());
        let found = puller.take(claim.wanted(), claim.max_wait).await?;
        if found.is_empty() && claim.uncounted {
            puller.check_that_pulls_deliver().await?;
        }
        found.into_iter().for_each(|pulled| sorted.add(self.judge(queue, claim, pulled)));
        let assignments = assign_fairly(vec![std::mem::take(&mut sorted.ready)], &claim.receives);
        let mut timeouts = Vec::new();
        for (assignment, receive) in assignments.iter().zip(&claim.receives) {
            timeouts
                .extend(assignment.iter().map(|one| (receive.visibility_seconds, &one.receipt)));
        }
        // Even a timeout that equals the ack deadline is set, since part of that may have passed.
        self.hide(queue, timeouts).await.map_err(Error::with_unknown_effect)?;
        // If this fails, they come back when their deadline ends.
        if !sorted.unreadable.is_empty() && self.set_aside(queue, &sorted.unreadable).await.is_err()
        {
            sorted.unreadable.clear();
        }
        // The claim did the waiting, so the next one can follow soon.
        let claimed = sorted.into_claimed(assignments, claim);
        Ok(Claimed { next_due: Some(Duration::from_millis(10)), ..claimed })
    }

    async fn settle(&self, queue: &Queue, settlements: &[Settlement]) -> Result<Vec<Verdict>> {
        // Claims set aside what they cannot read. What else the gateway cannot open stays.
        let is_delete = |one: &Settlement| one.disposal != Disposal::SetAside;
        let deletes = settlements.iter().filter(|one| is_delete(one));
        let ack_ids: Vec<_> = deletes.map(|one| ack_id(&one.receipt)).collect();
        self.client.acknowledge(&queue.resource, &ack_ids).await?;
        let verdict = |one| if is_delete(one) { Verdict::Done } else { Verdict::Lapsed };
        Ok(settlements.iter().map(verdict).collect())
    }

    async fn change_visibility(
        &self,
        queue: &Queue,
        changes: &[VisibilityChange],
    ) -> Result<Vec<Verdict>> {
        let timeouts = changes.iter().map(|entry| (entry.change.seconds(), &entry.receipt));
        self.hide(queue, timeouts.collect()).await?;
        Ok(vec![Verdict::Done; changes.len()])
    }

    async fn purge(&self, queue: &Queue) -> Result<()> {
        unclaimed::record_purge(&self.host, &queue.resource).await?;
        self.client.seek(&queue.resource, self.host.clock.now()).await?;
        self.puller(queue).forget_ready();
        Ok(())
    }

    async fn counts(&self, _: &Queue) -> Result<Counts> {
        Ok(Counts::default())
    }

    async fn maintain(&self) -> Result<Maintained> {
        self.pullers.lock().retain(|_, (_, used_at)| used_at.elapsed() < FORGET_PULLER_AFTER);
        self.checks.report(&self.host.meter);
        Ok(Maintained::default())
    }

    async fn ping(&self) -> Result<()> {
        self.client.check_stamp(self.host.control_id).await
    }
}
