//! Waiting on a session: for an attach, for credit, and for the broker's answer to a delivery.

use super::ANSWER_TIMEOUT;
use super::session::{RECEIVER, SENDER, Session, State};
use crate::client::{Answer, Fault};
use bytes::Bytes;
use fe2o3_amqp::frames::amqp::FrameBody;
use fe2o3_amqp::types::definitions::{ReceiverSettleMode, Role, SenderSettleMode};
use fe2o3_amqp::types::messaging::{DeliveryState, Source, Target, TargetArchetype};
use fe2o3_amqp::types::performatives::Attach;
use qferry_contract::Meter;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};
use uuid::Uuid;

/// Dropping it closes its links.
pub struct Channel {
    pub(super) session: Arc<Session>,
    pub(super) meter: Arc<Meter>,
    _token_user: Arc<()>,
}

pub(super) type Pending = oneshot::Receiver<Option<DeliveryState>>;

/// A link to the node at `address`. Its name is also the address of our end.
pub(super) fn link_to(address: &str, role: Role) -> Attach {
    let name = Uuid::new_v4().to_string();
    let sends = role == Role::Sender;
    let (from, to) = if sends { (&*name, address) } else { (address, &*name) };
    let source = Source { address: Some(from.into()), ..Source::default() };
    let target = Target { address: Some(to.into()), ..Target::default() };
    Attach {
        name,
        handle: if sends { SENDER } else { RECEIVER },
        role,
        snd_settle_mode: SenderSettleMode::Unsettled,
        rcv_settle_mode: ReceiverSettleMode::First,
        source: Some(Box::new(source)),
        target: Some(Box::new(TargetArchetype::Target(target))),
        unsettled: None,
        incomplete_unsettled: false,
        initial_delivery_count: sends.then_some(0),
        max_message_size: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    }
}

impl Channel {
    pub(super) fn new(session: Arc<Session>, meter: Arc<Meter>, token_user: Arc<()>) -> Self {
        Self { session, meter, _token_user: token_user }
    }

    pub(super) fn is_open(&self) -> bool {
        self.session.state.lock().ended.is_none()
    }

    pub(super) fn close(&self) {
        self.session.end(Fault::unavailable("the link was closed"));
    }

    /// Tries `step` after each change until it gives a value. `None` says that `wait` ran out.
    pub(super) async fn until<T>(
        &self,
        wait: Duration,
        mut step: impl FnMut(&mut State) -> Option<T>,
    ) -> Answer<Option<T>> {
        let deadline = Instant::now() + wait;
        loop {
            let changed = self.session.changed.notified();
            {
                let mut state = self.session.state.lock();
                state.ended.clone().map_or(Ok(()), Err)?;
                if let Some(value) = step(&mut state) {
                    return Ok(Some(value));
                }
            }
            if timeout_at(deadline, changed).await.is_err() {
                return Ok(None);
            }
        }
    }

    /// Returns the broker's end of the link, for which it may take `wait` longer than usual.
    pub(super) async fn attach(&self, link: Attach, wait: Duration) -> Answer<Attach> {
        let sends = link.role == Role::Sender;
        {
            let state = &mut *self.session.state.lock();
            (if sends { &mut state.sending } else { &mut state.receiving }).attached = true;
            state.put(FrameBody::Attach(link));
        }
        // A refusal is an attach without the node, and then a detach with the reason.
        let accepted = |state: &mut State| match sends {
            true => state.sending.peer.clone().filter(|peer| peer.target.is_some()),
            false => state.receiving.peer.clone().filter(|peer| peer.source.is_some()),
        };
        let peer = self.until(wait + ANSWER_TIMEOUT, accepted).await;
        peer.map_err(Fault::without_effect)?.ok_or_else(Fault::silence)
    }

    /// Sends a message, and waits until the broker has accepted it.
    pub(super) async fn transfer(&self, message: Bytes, format: u32) -> Answer<()> {
        let send = |state: &mut State| {
            let id = state.transfer(&message, format)?;
            let (waiter, pending) = oneshot::channel();
            state.sending.awaited.insert(id, waiter);
            Some(pending)
        };
        let pending = self.until(ANSWER_TIMEOUT, send).await?;
        let answer = match pending {
            Some(pending) => self.answer(pending).await,
            None => Err(Fault::silence()),
        };
        // A link that has gone silent is not trusted with the next message.
        match answer.inspect_err(|_| self.close())? {
            Some(DeliveryState::Accepted(_)) => Ok(()),
            Some(DeliveryState::Rejected(it)) => {
                Err(Fault::of_amqp(it.error, "a send was rejected"))
            }
            _ => Err(Fault::unavailable("a send was not accepted").with_unknown_effect()),
        }
    }

    pub(super) async fn answer(&self, pending: Pending) -> Answer<Option<DeliveryState>> {
        let answer = timeout(ANSWER_TIMEOUT, pending).await.ok().and_then(Result::ok);
        let why = || self.session.state.lock().ended.clone().unwrap_or_else(Fault::silence);
        answer.ok_or_else(|| why().with_unknown_effect())
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.close();
    }
}
