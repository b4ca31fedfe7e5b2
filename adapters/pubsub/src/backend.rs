//! The contract, on a topic and a subscription for each placement.

use crate::client::{Client, Pulled};
use crate::proto::PubsubMessage;
use crate::resources::{ACK_DEADLINE_SECONDS, Wanted};
use async_trait::async_trait;
use futures::future::try_join_all;
use qferry_contract::assignment::assign_fairly;
use qferry_contract::broker::{Fate, Fetched, Sorted, fate_of};
use qferry_contract::{
    Accepted, Backend, Claim, Claimed, Counts, Disposal, Error, ErrorKind, Host, Ingested,
    Maintained, Outgoing, Queue, Receipt, Result, Settlement, Verdict, VisibilityChange, envelope,
    names,
};
use std::collections::BTreeMap;
use std::time::Duration;
use uuid::Uuid;

/// Google advises against pulls that return at once: they can come back empty from a backlog.
const SHORTEST_PULL: Duration = Duration::from_secs(1);

/// These name the queue that a message was sent to. The broker's dead-lettering keeps them.
const RESOURCE: &str = "qferry-resource";
const ARN: &str = "qferry-queue";

const SET_ASIDE_SECONDS: u32 = 31 * 86_400;

pub struct PubSub {
    pub client: Client,
    pub host: Host,
}

fn ack_id(receipt: &Receipt) -> String {
    String::from_utf8_lossy(&receipt.0).into_owned()
}

impl PubSub {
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
        self.client.ensure(&wanted).await
    }

    async fn retire(&self, queue: &Queue) -> Result<()> {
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
        self.client.publish(&queue.resource, packed.collect()).await
    }

    async fn claim(&self, queue: &Queue, claim: &Claim) -> Result<Claimed> {
        let wait = claim.max_wait.max(SHORTEST_PULL);
        let mut sorted = Sorted::default();
        for pulled in self.client.pull(&queue.resource, claim.wanted(), wait).await? {
            sorted.add(self.judge(queue, claim, pulled));
        }
        let assignments = assign_fairly(vec![std::mem::take(&mut sorted.ready)], &claim.receives);
        let mut timeouts = Vec::new();
        for (assignment, receive) in assignments.iter().zip(&claim.receives) {
            timeouts
                .extend(assignment.iter().map(|one| (receive.visibility_seconds, &one.receipt)));
        }
        timeouts.retain(|(seconds, _)| *seconds != ACK_DEADLINE_SECONDS);
        self.hide(queue, timeouts).await.map_err(Error::with_unknown_effect)?;
        // If this fails, they come back when their deadline ends.
        if !sorted.unreadable.is_empty() && self.set_aside(queue, &sorted.unreadable).await.is_err()
        {
            sorted.unreadable.clear();
        }
        // The pull did the waiting. Only one that came back at once needs a pause.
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
        self.client.seek(&queue.resource, self.host.clock.now()).await
    }

    async fn counts(&self, _: &Queue) -> Result<Counts> {
        Ok(Counts::default())
    }

    async fn maintain(&self) -> Result<Maintained> {
        Ok(Maintained::default())
    }

    async fn ping(&self) -> Result<()> {
        self.client.check_stamp(self.host.control_id).await
    }
}
