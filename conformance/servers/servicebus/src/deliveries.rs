//! Credit, deliveries to the client, and their outcomes.

use crate::broker::Broker;
use crate::entity::{Disposal, Lock};
use crate::faults::{Operation, Refusal};
use crate::ids::{LinkId, SessionId};
use crate::link_state::Kind;
use crate::{after, now};
use fe2o3_amqp::types::definitions::{ErrorCondition, ReceiverSettleMode, Role, SenderSettleMode};
use fe2o3_amqp::types::messaging::{DeliveryState, Rejected};
use fe2o3_amqp::types::performatives::{Disposition, Flow};
use fe2o3_amqp::types::primitives::Value;
use uuid::Uuid;

impl Broker {
    pub fn take_flow(&mut self, on: SessionId, flow: &Flow) {
        if let Some(session) = self.sessions.get_mut(&on) {
            let seen = flow.next_incoming_id.unwrap_or_default();
            session.their_window_end = u64::from(seen) + u64::from(flow.incoming_window);
        }
        let Some(id) = flow.handle.as_ref().map(|handle| LinkId::of(on, handle)) else { return };
        let Some(link) = self.links.get_mut(&id).filter(|it| it.theirs.role == Role::Receiver)
        else {
            return;
        };
        let (count, credit) = (flow.delivery_count.unwrap_or(0), flow.link_credit.unwrap_or(0));
        (link.limit, link.drain) = (count.saturating_add(credit), flow.drain);
        link.used_at = now();
        link.drained_at = link.drained_at.or(flow.drain.then(|| after(self.switches.drain_delay)));
        if link.kind == Kind::TakesReplies { self.send_replies(id) } else { self.wait_in_line(id) }
    }

    pub fn wait_in_line(&mut self, id: LinkId) {
        let Some(queue) = self.links.get(&id).map(|link| link.queue().to_owned()) else { return };
        let line = self.waiting.entry(queue.clone()).or_default();
        if !line.contains(&id) {
            line.push(id);
        }
        self.serve(&queue);
    }

    /// Gives each waiting link what the queue has for it.
    pub fn serve(&mut self, queue: &str) {
        let Some((queue, mut line)) = self.waiting.remove_entry(queue) else { return };
        line.retain(|id| self.serve_link(&queue, *id).is_some_and(|wants_more| wants_more));
        self.waiting.extend((!line.is_empty()).then_some((queue, line)));
    }

    fn serve_link(&mut self, queue: &str, id: LinkId) -> Option<bool> {
        if let Kind::AwaitsSession { from, .. } = self.links.get(&id)?.kind {
            let free = self.entities.get(queue)?.free_session().filter(|_| from <= now());
            let Some(session) = free else { return Some(true) };
            self.lock_session(id, session);
        }
        while self.deliver(queue, id).is_some() {}
        let link = self.links.get_mut(&id)?;
        link.drained_at.take_if(|time| *time <= now());
        if !link.drain || link.drained_at.is_some() {
            return Some(link.credit() > 0 || link.drain);
        }
        link.delivery_count += link.credit();
        self.send_flow(id);
        Some(false)
    }

    fn deliver(&mut self, queue: &str, id: LinkId) -> Option<()> {
        let (link, entity) = (self.links.get(&id)?, self.entities.get_mut(queue)?);
        let session = self.sessions.get(&id.session())?;
        let has_room = u64::from(session.next_outgoing_id) < session.their_window_end;
        let Kind::Receives(subqueue) = &link.kind else { return None };
        let stored = (link.credit() > 0 && has_room).then(|| entity.take(subqueue))??;
        let locks = link.theirs.snd_settle_mode != SenderSettleMode::Settled;
        let (token, until) = (locks.then(Uuid::new_v4), now() + entity.settings.lock);
        let message = stored.encode(locks.then_some(until));
        entity.locks.extend(token.map(|token| (token, (Lock { link: id, until }, stored))));
        self.send_message(id, message, token);
        Some(())
    }

    /// A delivery takes one outcome. A second gets no answer.
    pub fn take_outcomes(&mut self, on: SessionId, theirs: &Disposition) {
        let Some(session) = self.sessions.get_mut(&on).filter(|_| theirs.role == Role::Receiver)
        else {
            return;
        };
        let span = theirs.first..=theirs.last.unwrap_or(0).max(theirs.first);
        let deliveries: Vec<_> = session.unsettled.extract_if(span, |_, _| true).collect();
        for (delivery, (id, token)) in deliveries {
            let Some(link) = self.links.get(&id) else { continue };
            let answers =
                !theirs.settled && link.theirs.rcv_settle_mode == ReceiverSettleMode::Second;
            let queue = link.queue().to_owned();
            self.attempt(Operation::Settle, id.peer, |broker, admitted| {
                let verdict = admitted.and_then(|()| {
                    let entity = broker.entities.get_mut(&queue).ok_or(Refusal::MISSING)?;
                    entity.dispose(token, disposal_of(theirs.state.as_ref())?)
                });
                if answers {
                    broker.send_verdict(id, Role::Sender, delivery, verdict);
                }
            });
            self.serve(&queue);
        }
    }
}

fn disposal_of(state: Option<&DeliveryState>) -> Result<Disposal, Refusal> {
    match state {
        Some(DeliveryState::Accepted(_)) => Ok(Disposal::Complete),
        Some(DeliveryState::Released(_)) => Ok(Disposal::Release),
        Some(DeliveryState::Modified(it)) if it.undeliverable_here != Some(true) => {
            Ok(Disposal::Abandon)
        }
        Some(DeliveryState::Rejected(Rejected { error: Some(error) }))
            if error.condition == ErrorCondition::Custom("com.microsoft:dead-letter".into()) =>
        {
            Ok(Disposal::DeadLetter(
                match error.info.as_ref().and_then(|it| it.get("DeadLetterReason")) {
                    Some(Value::String(reason)) => Some(reason.clone()),
                    _ => None,
                },
            ))
        }
        _ => Err(Refusal::invalid("The fake does not have this outcome.")),
    }
}
