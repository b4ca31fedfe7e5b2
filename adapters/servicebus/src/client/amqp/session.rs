//! The state of one AMQP session, with at most one link each way. It does no waiting.

use crate::client::Fault;
use bytes::Bytes;
use fe2o3_amqp::frames::amqp::{Frame, FrameBody};
use fe2o3_amqp::types::definitions::{Handle, Role};
use fe2o3_amqp::types::messaging::DeliveryState;
use fe2o3_amqp::types::performatives::{Attach, Begin, Detach, Disposition, End, Flow, Transfer};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

pub const SENDER: Handle = Handle(0);
pub const RECEIVER: Handle = Handle(1);
/// Link credit bounds what arrives, so the session's own windows are wide open.
const WINDOW: u32 = i32::MAX as u32;
/// Of a larger message only the start is kept, and it is then set aside as unreadable.
const MAX_DELIVERY_BYTES: usize = 4 << 20;

pub type Awaited = BTreeMap<u32, oneshot::Sender<Option<DeliveryState>>>;

pub struct Session {
    pub state: Mutex<State>,
    pub changed: Notify,
}

pub struct Delivery {
    pub id: u32,
    pub tag: Vec<u8>,
    pub payload: Vec<u8>,
    pub arrived_at: Instant,
}

#[derive(Default)]
pub struct Half {
    pub attached: bool,
    /// The broker's end of the link.
    pub peer: Option<Attach>,
    pub delivery_count: u32,
    /// The delivery count at which credit runs out.
    pub limit: u32,
    /// Who waits for the broker to settle each delivery.
    pub awaited: Awaited,
}

impl Half {
    pub fn credit(&self) -> u32 {
        self.limit.wrapping_sub(self.delivery_count).cast_signed().max(0).cast_unsigned()
    }

    fn is_peer(&self, handle: Option<&Handle>) -> bool {
        self.peer.as_ref().is_some_and(|peer| Some(&peer.handle) == handle)
    }
}

pub struct State {
    channel: u16,
    outbox: UnboundedSender<Frame>,
    frame_payload: usize,
    pub ended: Option<Fault>,
    pub sending: Half,
    pub receiving: Half,
    pub inbox: Vec<Delivery>,
    partial: Option<Delivery>,
    next_delivery_id: u32,
    next_outgoing_id: u32,
    next_incoming_id: Option<u32>,
    /// The transfer id at which the broker's window closes.
    window_end: u32,
}

impl Session {
    pub fn begin(channel: u16, outbox: UnboundedSender<Frame>, frame_payload: usize) -> Self {
        let state = State {
            channel,
            outbox,
            frame_payload,
            ended: None,
            sending: Half::default(),
            receiving: Half::default(),
            inbox: Vec::new(),
            partial: None,
            next_delivery_id: 0,
            next_outgoing_id: 0,
            next_incoming_id: None,
            window_end: 0,
        };
        state.put(FrameBody::Begin(Begin {
            remote_channel: None,
            next_outgoing_id: 0,
            incoming_window: WINDOW,
            outgoing_window: WINDOW,
            handle_max: Handle::default(),
            offered_capabilities: None,
            desired_capabilities: None,
            properties: None,
        }));
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    pub fn end(&self, why: Fault) {
        self.state.lock().end(why);
        self.changed.notify_waiters();
    }

    pub fn take_in(&self, frame: FrameBody) {
        self.state.lock().take_in(frame);
        self.changed.notify_waiters();
    }
}

impl State {
    pub fn put(&self, body: FrameBody) {
        if self.ended.is_none() {
            // Without a connection the session is about to be ended.
            let _ = self.outbox.send(Frame::new(self.channel, body));
        }
    }

    fn end(&mut self, why: Fault) {
        for (half, handle) in [(&self.sending, SENDER), (&self.receiving, RECEIVER)] {
            if half.attached {
                self.put(FrameBody::Detach(Detach { handle, closed: true, error: None }));
            }
        }
        self.put(FrameBody::End(End { error: None }));
        self.ended.get_or_insert(why);
        self.sending.awaited.clear();
        self.receiving.awaited.clear();
    }

    fn take_in(&mut self, frame: FrameBody) {
        match frame {
            FrameBody::Begin(begin) => {
                self.next_incoming_id = Some(begin.next_outgoing_id);
                self.window_end = begin.incoming_window.min(WINDOW);
            }
            FrameBody::Attach(peer) if peer.role == Role::Sender => {
                let count = peer.initial_delivery_count.unwrap_or_default();
                (self.receiving.delivery_count, self.receiving.limit) = (count, count);
                self.receiving.peer = Some(peer);
            }
            FrameBody::Attach(peer) => self.sending.peer = Some(peer),
            FrameBody::Flow(flow) => self.take_flow(&flow),
            FrameBody::Transfer { performative, payload } => self.take_part(performative, &payload),
            FrameBody::Disposition(disposition) => self.take_disposition(disposition),
            FrameBody::Detach(it) => self.end(Fault::of_amqp(it.error, "the link was closed")),
            FrameBody::End(it) => self.end(Fault::of_amqp(it.error, "the session was ended")),
            FrameBody::Open(_) | FrameBody::Close(_) | FrameBody::Empty => {}
        }
    }

    fn take_flow(&mut self, flow: &Flow) {
        let seen = flow.next_incoming_id.unwrap_or_default();
        self.window_end = seen.wrapping_add(flow.incoming_window.min(WINDOW));
        if self.sending.is_peer(flow.handle.as_ref()) {
            let credit = flow.link_credit.unwrap_or_default().min(WINDOW);
            self.sending.limit = flow.delivery_count.unwrap_or_default().wrapping_add(credit);
        } else if self.receiving.is_peer(flow.handle.as_ref()) {
            // A drain ends with the count moved up to the limit.
            let count = &mut self.receiving.delivery_count;
            *count = flow.delivery_count.unwrap_or(*count);
        }
    }

    fn take_part(&mut self, transfer: Transfer, payload: &[u8]) {
        self.next_incoming_id = self.next_incoming_id.map(|id| id.wrapping_add(1));
        let mut delivery = self.partial.take().unwrap_or_else(|| Delivery {
            id: transfer.delivery_id.unwrap_or_default(),
            tag: transfer.delivery_tag.map(|tag| tag.into_vec()).unwrap_or_default(),
            payload: Vec::new(),
            arrived_at: Instant::now(),
        });
        if delivery.payload.len() < MAX_DELIVERY_BYTES {
            delivery.payload.extend_from_slice(payload);
        }
        if transfer.more && !transfer.aborted {
            self.partial = Some(delivery);
        } else if self.receiving.credit() == 0 {
            self.end(Fault::unavailable("a message came that was not asked for"));
        } else {
            self.receiving.delivery_count = self.receiving.delivery_count.wrapping_add(1);
            self.inbox.extend((!transfer.aborted).then_some(delivery));
        }
    }

    fn take_disposition(&mut self, disposition: Disposition) {
        let Disposition { role, first, last, settled, state, .. } = disposition;
        if !settled && !state.as_ref().is_some_and(DeliveryState::is_terminal) {
            return;
        }
        let half = if role == Role::Receiver { &mut self.sending } else { &mut self.receiving };
        let last = last.unwrap_or(first);
        // Ids wrap around.
        let spans =
            if first <= last { vec![first..=last] } else { vec![first..=u32::MAX, 0..=last] };
        for span in spans {
            for (_, waiter) in half.awaited.extract_if(span, |_, _| true) {
                let _ = waiter.send(state.clone());
            }
        }
    }

    /// Lets the broker send this many more messages. With `drain`, it gives up what it cannot use.
    pub fn grant(&mut self, more: u32, drain: bool) {
        let credit = self.receiving.credit() + more;
        self.receiving.limit = self.receiving.delivery_count.wrapping_add(credit);
        self.put(FrameBody::Flow(Flow {
            next_incoming_id: self.next_incoming_id,
            incoming_window: WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: WINDOW,
            handle: Some(RECEIVER),
            delivery_count: Some(self.receiving.delivery_count),
            link_credit: Some(credit),
            available: None,
            drain,
            echo: false,
            properties: None,
        }));
    }

    /// Sends all of a message and returns its delivery id, if there is credit and room for it.
    pub fn transfer(&mut self, message: &Bytes, format: u32) -> Option<u32> {
        let frames = message.len().div_ceil(self.frame_payload);
        let room = self.window_end.wrapping_sub(self.next_outgoing_id).cast_signed();
        if self.sending.credit() == 0 || (room.max(0) as usize) < frames {
            return None;
        }
        let id = self.next_delivery_id;
        for (number, part) in message.chunks(self.frame_payload).enumerate() {
            let is_first = number == 0;
            let performative = Transfer {
                handle: SENDER,
                delivery_id: is_first.then_some(id),
                delivery_tag: is_first.then(|| id.to_be_bytes().to_vec().into()),
                message_format: is_first.then_some(format),
                settled: is_first.then_some(false),
                more: number + 1 < frames,
                rcv_settle_mode: None,
                state: None,
                resume: false,
                aborted: false,
                batchable: false,
            };
            self.put(FrameBody::Transfer { performative, payload: message.slice_ref(part) });
            self.next_outgoing_id = self.next_outgoing_id.wrapping_add(1);
        }
        self.next_delivery_id = id.wrapping_add(1);
        self.sending.delivery_count = self.sending.delivery_count.wrapping_add(1);
        Some(id)
    }
}
