//! A link that receives from a queue, or from one session of it.

use super::channel::link_to;
use super::session::{Delivery, State};
use super::{ANSWER_TIMEOUT, Arrival, Channel};
use crate::client::{Answer, Cause, Fault, Link};
use fe2o3_amqp::frames::amqp::FrameBody;
use fe2o3_amqp::types::definitions::{
    self, ErrorCondition, ReceiverSettleMode, Role, SenderSettleMode,
};
use fe2o3_amqp::types::messaging::{Accepted, DeliveryState, Modified, Rejected, Released};
use fe2o3_amqp::types::performatives::{Attach, Disposition};
use fe2o3_amqp::types::primitives::{OrderedMap, Symbol, Value};
use std::time::Duration;
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;

const SESSION_FILTER: &str = "com.microsoft:session-filter";
const DEAD_LETTER: &str = "com.microsoft:dead-letter";
/// The Unix epoch, in .NET's ticks of 100 ns.
const EPOCH_TICKS: i64 = 621_355_968_000_000_000;

/// How long a fetch that has messages waits for its drain to end. Their locks are running.
const DRAIN_WAIT: Duration = Duration::from_secs(1);

/// A link is closed if its drains have not ended for this long, which is what .NET's client allows.
const DRAIN_LIMIT: Duration = Duration::from_secs(60);

/// A message that has waited this long for a fetch has too little of its lock left.
const STALE_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Mode {
    PeekLock,
    ReceiveAndDelete,
    NextSession(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Complete,
    /// Gives the message back, and counts its delivery.
    Abandon,
    /// Gives the message back as if it had not been delivered.
    Release,
    /// Moves the message to the queue's dead-letter subqueue, with this reason.
    DeadLetter(&'static str),
}

pub struct Receiver {
    channel: Channel,
    name: String,
    session: Option<(String, Option<i64>)>,
    locks_each_message: bool,
    /// Locked for the length of a fetch. It holds the start of a drain that has not been seen to end.
    draining_since: Mutex<Option<Instant>>,
}

impl Receiver {
    pub(in crate::client) async fn attach(
        channel: Channel,
        queue: &str,
        mode: Mode,
    ) -> Answer<Self> {
        let mut link = link_to(queue, Role::Receiver);
        let (name, mut wait) = (link.name.clone(), Duration::ZERO);
        match mode {
            Mode::ReceiveAndDelete => link.snd_settle_mode = SenderSettleMode::Settled,
            // We settle second, so the broker has to say what became of each outcome.
            _ => link.rcv_settle_mode = ReceiverSettleMode::Second,
        }
        if let (Mode::NextSession(max_wait), Some(source)) = (mode, &mut link.source) {
            wait = max_wait;
            source.filter = Some(entry(SESSION_FILTER, Value::Null));
            let millis = u32::try_from(wait.as_millis()).unwrap_or(u32::MAX);
            link.properties = Some(entry("com.microsoft:timeout", Value::Uint(millis)));
        }
        let wants_session = matches!(mode, Mode::NextSession(_));
        channel.meter.count(if wants_session { "accept-session" } else { "attach" });
        let session = session_of(&channel.attach(link, wait).await?);
        if wants_session && session.is_none() {
            // The reason follows, in a detach.
            channel.until(ANSWER_TIMEOUT, |_| None::<()>).await?;
            return Err(Fault::silence());
        }
        let locks_each_message = matches!(mode, Mode::PeekLock);
        Ok(Self { channel, name, session, locks_each_message, draining_since: Mutex::default() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The session that it has locked, and that lock's first end in Unix milliseconds.
    pub fn session(&self) -> Option<(&str, Option<i64>)> {
        self.session.as_ref().map(|(id, until)| (id.as_str(), *until))
    }

    /// Gives up its session, if it has one.
    pub fn close(&self) {
        self.channel.close();
    }

    /// Waits up to `wait` for a first message, and takes what else is ready.
    ///
    /// It then drains the link's credit, so that nothing arrives between two fetches. A busy broker
    /// can be slow to do that, and the link stays open meanwhile, since locks may depend on it.
    pub async fn fetch(&self, most: u32, wait: Duration) -> Answer<Vec<Arrival>> {
        let mut draining_since = self.draining_since.lock().await;
        let state = &self.channel.session.state;
        self.release_stale().await?;
        self.channel.meter.count("receive");
        {
            // A slow drain, or a fetch that was dropped, may have left credit or messages.
            let mut state = state.lock();
            let left = state.receiving.credit();
            let more = most.saturating_sub(left + state.inbox.len() as u32);
            draining_since.take_if(|_| left == 0);
            state.grant(more, false);
        }
        self.channel.until(wait, |state| (!state.inbox.is_empty()).then_some(())).await?;
        let since = *draining_since.get_or_insert_with(Instant::now);
        let is_drained = self.drain().await?;
        let deliveries: Vec<_> = {
            let inbox = &mut state.lock().inbox;
            inbox.drain(..inbox.len().min(most as usize)).collect()
        };
        if is_drained {
            *draining_since = None;
        } else if deliveries.is_empty() {
            if since.elapsed() > DRAIN_LIMIT {
                self.close();
            }
            return Err(Fault::silence());
        }
        Ok(deliveries.into_iter().map(Arrival::from).collect())
    }

    /// Whether a slow drain has left messages on the link, or credit for more.
    pub fn has_leftovers(&self) -> bool {
        let state = self.channel.session.state.lock();
        state.receiving.credit() > 0 || !state.inbox.is_empty()
    }

    /// Says whether the drain has ended.
    async fn drain(&self) -> Answer<bool> {
        let is_drained = |state: &mut State| state.receiving.credit() == 0;
        {
            let mut state = self.channel.session.state.lock();
            if !is_drained(&mut state) {
                state.grant(0, true);
            }
        }
        let has_news = |state: &mut State| is_drained(state) || !state.inbox.is_empty();
        if self.channel.until(ANSWER_TIMEOUT, |it| has_news(it).then_some(())).await?.is_none() {
            return Ok(false);
        }
        Ok(self.channel.until(DRAIN_WAIT, |it| is_drained(it).then_some(())).await?.is_some())
    }

    async fn release_stale(&self) -> Answer<()> {
        let is_stale =
            |it: &mut Delivery| self.locks_each_message && it.arrived_at.elapsed() > STALE_AFTER;
        let stale: Vec<_> =
            self.channel.session.state.lock().inbox.extract_if(.., is_stale).collect();
        for delivery in stale {
            // The only error is that the link has ended.
            let released = self.settle(delivery.id, Outcome::Release).await;
            released.map_err(Fault::unavailable)?;
        }
        Ok(())
    }

    /// Waits for the broker's answer, except to a release. A delivery takes one outcome this way.
    pub async fn settle(&self, delivery_id: u32, outcome: Outcome) -> Answer<()> {
        let (name, delivery_state) = on_the_wire(outcome);
        let settled = outcome == Outcome::Release;
        let (waiter, pending) = oneshot::channel();
        {
            let mut state = self.channel.session.state.lock();
            if state.ended.is_some() {
                return Err(Fault::new(Cause::LockLost, "the lock ended with its link"));
            }
            self.channel.meter.count(name);
            state.put(FrameBody::Disposition(Disposition {
                role: Role::Receiver,
                first: delivery_id,
                last: None,
                settled,
                state: Some(delivery_state),
                batchable: false,
            }));
            if settled {
                return Ok(());
            }
            state.receiving.awaited.insert(delivery_id, waiter);
        }
        let answer = self.channel.answer(pending).await;
        self.channel.session.state.lock().receiving.awaited.remove(&delivery_id);
        match answer? {
            Some(DeliveryState::Rejected(Rejected { error: Some(error) }))
                if error.condition != ErrorCondition::Custom(DEAD_LETTER.into()) =>
            {
                Err(Fault::of_amqp(Some(error), "a settlement was rejected"))
            }
            Some(DeliveryState::Accepted(_)) => Ok(()),
            Some(_) if outcome != Outcome::Complete => Ok(()),
            _ => Err(Fault::unavailable("a settlement was not confirmed").with_unknown_effect()),
        }
    }
}

impl Link for Receiver {
    fn is_open(&self) -> bool {
        self.channel.is_open()
    }
}

fn on_the_wire(outcome: Outcome) -> (&'static str, DeliveryState) {
    match outcome {
        Outcome::Complete => ("complete", DeliveryState::Accepted(Accepted {})),
        Outcome::Release => ("release", DeliveryState::Released(Released {})),
        Outcome::Abandon => {
            // `undeliverable-here` would defer the message.
            let (delivery_failed, undeliverable_here) = (Some(true), Some(false));
            let modified =
                Modified { delivery_failed, undeliverable_here, message_annotations: None };
            ("abandon", DeliveryState::Modified(modified))
        }
        Outcome::DeadLetter(reason) => {
            let error = definitions::Error {
                condition: ErrorCondition::Custom(DEAD_LETTER.into()),
                description: None,
                info: Some(Box::new(entry("DeadLetterReason", Value::String(reason.into())))),
            };
            ("dead-letter", DeliveryState::Rejected(Rejected { error: Some(error) }))
        }
    }
}

fn entry(key: &str, value: Value) -> OrderedMap<Symbol, Value> {
    [(key.into(), value)].into_iter().collect()
}

fn session_of(peer: &Attach) -> Option<(String, Option<i64>)> {
    let Value::String(id) = peer.source.as_ref()?.filter.as_ref()?.get(SESSION_FILTER)? else {
        return None;
    };
    let until =
        match peer.properties.as_ref().and_then(|it| it.get("com.microsoft:locked-until-utc")) {
            Some(Value::Long(ticks)) => Some(ticks.saturating_sub(EPOCH_TICKS) / 10_000),
            _ => None,
        };
    Some((id.clone(), until))
}
