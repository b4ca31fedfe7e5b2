//! Transfers from the client.

use crate::broker::Broker;
use crate::faults::{Operation, Refusal};
use crate::frames::{WINDOW, decode};
use crate::ids::{LinkId, SessionId};
use crate::link_state::Kind;
use crate::links::SEND_CREDIT;
use crate::now;
use fe2o3_amqp::types::definitions::Role;
use fe2o3_amqp::types::messaging::Body;
use fe2o3_amqp::types::performatives::Transfer;

const BATCH_FORMAT: u32 = 0x8001_3700;
/// A queue that takes larger messages takes no larger batch.
const MAX_BATCH_BYTES: usize = 1 << 20;
const MAX_TRANSFER_BYTES: usize = 101 << 20;

impl Broker {
    pub fn take_transfer(
        &mut self,
        on: SessionId,
        part: Transfer,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        let id = LinkId::of(on, &part.handle);
        let session = self.sessions.get_mut(&on).ok_or(Refusal::BROKEN)?;
        session.next_incoming_id = session.next_incoming_id.wrapping_add(1);
        session.our_window =
            session.our_window.checked_sub(1).ok_or(Refusal::invalid("The window is closed."))?;
        // The client may have sent it before our detach reached it.
        let Some(link) = self.links.get_mut(&id) else { return Ok(()) };
        let (more, is_to_cbs) = (part.more, link.path == "$cbs");
        link.used_at = now();
        let (_, message) = link.partial.get_or_insert((part, Vec::new()));
        message.extend_from_slice(payload);
        if message.len() > MAX_TRANSFER_BYTES || link.credit() == 0 {
            return Err(Refusal::invalid("The link has no credit for this transfer."));
        }
        let (whole, kind) = (link.partial.take_if(|_| !more), link.kind.clone());
        link.delivery_count += u32::from(whole.is_some());
        if link.credit() < SEND_CREDIT / 2 || session.our_window < WINDOW / 2 {
            link.limit = link.delivery_count + SEND_CREDIT;
            self.send_flow(id);
        }
        let Some((first, message)) = whole else { return Ok(()) };
        let answer = |broker: &Self, verdict| {
            if let Some(delivery) = first.delivery_id.filter(|_| first.settled != Some(true)) {
                broker.send_verdict(id, Role::Receiver, delivery, verdict);
            }
        };
        match kind {
            Kind::Sends => self.attempt(Operation::Send, id.peer, |broker, admitted| {
                let verdict =
                    admitted.and_then(|()| broker.store(id, first.message_format, &message));
                answer(broker, verdict);
            }),
            Kind::Requests if is_to_cbs && self.switches.unanswered_tokens > 0 => {
                self.switches.unanswered_tokens -= 1;
            }
            Kind::Requests => {
                answer(self, Ok(()));
                self.take_request(id, decode(&message)?)?;
            }
            _ => return Err(Refusal::invalid("A receiver cannot transfer.")),
        }
        Ok(())
    }

    fn store(&mut self, id: LinkId, format: Option<u32>, encoded: &[u8]) -> Result<(), Refusal> {
        let queue = self.links.get(&id).ok_or(Refusal::BROKEN)?.queue().to_owned();
        let entity = self.entities.get_mut(&queue).ok_or(Refusal::MISSING)?;
        let is_batch = format == Some(BATCH_FORMAT);
        if encoded.len() > entity.settings.max_message_bytes
            || (is_batch && encoded.len() > MAX_BATCH_BYTES)
        {
            return Err(Refusal::TOO_LARGE);
        }
        let outer = decode(encoded)?;
        let messages = match &outer.body {
            Body::Data(all) if is_batch => {
                all.iter().map(|it| decode(&it.0)).collect::<Result<_, _>>()?
            }
            _ if format == Some(0) => vec![outer],
            _ => return Err(Refusal::invalid("The message format is unknown.")),
        };
        entity.enqueue(messages)?;
        self.serve(&queue);
        Ok(())
    }
}
