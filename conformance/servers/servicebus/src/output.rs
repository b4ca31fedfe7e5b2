//! The frames that the broker sends.

use crate::broker::Broker;
use crate::entity::Stored;
use crate::faults::Refusal;
use crate::frames::{WINDOW, encode};
use crate::ids::LinkId;
use crate::now;
use bytes::Bytes;
use fe2o3_amqp::frames::amqp::FrameBody;
use fe2o3_amqp::types::definitions::Role;
use fe2o3_amqp::types::messaging::{Accepted, DeliveryState, Rejected};
use fe2o3_amqp::types::performatives::{Disposition, Flow, Transfer};
use fe2o3_amqp::types::primitives::Value;
use uuid::Uuid;

impl Stored {
    /// With what the broker adds on the way out.
    pub fn encode(&self, locked_until: Option<i64>) -> Vec<u8> {
        let mut message = self.message.clone();
        message.header.get_or_insert_default().delivery_count = self.failed_deliveries;
        let annotations = &mut message.message_annotations.get_or_insert_default().0;
        annotations.insert("x-opt-sequence-number".into(), Value::Long(self.sequence));
        annotations.insert("x-opt-enqueued-time".into(), Value::Timestamp(self.enqueued_at.into()));
        if let Some(until) = locked_until {
            annotations.insert("x-opt-locked-until".into(), Value::Timestamp(until.into()));
        }
        encode(message)
    }
}

impl Broker {
    /// Tells the client the link's state, and opens the session's window anew.
    pub fn send_flow(&mut self, id: LinkId) {
        let (Some(session), Some(link)) =
            (self.sessions.get_mut(&id.session()), self.links.get(&id))
        else {
            return;
        };
        session.our_window = WINDOW;
        let flow = Flow {
            next_incoming_id: Some(session.next_incoming_id),
            incoming_window: WINDOW,
            next_outgoing_id: session.next_outgoing_id,
            outgoing_window: WINDOW,
            handle: Some(id.our_handle()),
            delivery_count: Some(link.delivery_count),
            link_credit: Some(link.credit()),
            available: None,
            drain: link.drain,
            echo: false,
            properties: None,
        };
        self.send(id.session(), FrameBody::Flow(flow));
    }

    /// With a lock token, the delivery waits for an outcome.
    pub fn send_message(&mut self, id: LinkId, message: Vec<u8>, token: Option<Uuid>) {
        let room = self.peers.get(&id.peer).map_or(512, |peer| peer.max_frame_bytes) - 128;
        let (Some(session), Some(link)) =
            (self.sessions.get_mut(&id.session()), self.links.get_mut(&id))
        else {
            return;
        };
        let (message, delivery_id) = (Bytes::from(message), session.next_delivery_id);
        let frames = message.len().div_ceil(room);
        (link.delivery_count, link.used_at) = (link.delivery_count.wrapping_add(1), now());
        session.next_delivery_id += 1;
        session.next_outgoing_id += frames as u32;
        session.unsettled.extend(token.map(|token| (delivery_id, (id, token))));
        let tag = token.unwrap_or_else(Uuid::new_v4).to_bytes_le();
        for (number, part) in message.chunks(room).enumerate() {
            let performative = Transfer {
                handle: id.our_handle(),
                delivery_id: Some(delivery_id),
                delivery_tag: Some(tag.to_vec().into()),
                message_format: Some(0),
                settled: Some(token.is_none()),
                more: number + 1 < frames,
                rcv_settle_mode: None,
                state: None,
                resume: false,
                aborted: false,
                batchable: false,
            };
            let payload = message.slice_ref(part);
            self.send(id.session(), FrameBody::Transfer { performative, payload });
        }
    }

    pub fn send_verdict(
        &self,
        id: LinkId,
        role: Role,
        delivery: u32,
        verdict: Result<(), Refusal>,
    ) {
        let state = Some(match verdict {
            Ok(()) => DeliveryState::Accepted(Accepted {}),
            Err(refusal) => DeliveryState::Rejected(Rejected { error: Some(refusal.into()) }),
        });
        let disposition = Disposition {
            role,
            first: delivery,
            last: None,
            settled: true,
            state,
            batchable: false,
        };
        self.send(id.session(), FrameBody::Disposition(disposition));
    }
}
