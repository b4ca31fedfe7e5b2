//! The network between one replica and one store, and what it does to each call.

use super::process::Process;
use crate::coverage::Event;
use crate::draw::{millis, percent, up_to};
use crate::observer::Observer;
use parking_lot::Mutex;
use qferry_contract::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

/// The longest that a request is on its way. It is above the limit on a call, so a request can have
/// its effect after its caller has given up.
pub const LONGEST_DELAY: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    Outage,
    /// Each takes between half of this and all of it.
    SlowRequests(Duration),
    SlowReplies(Duration),
    /// This percentage of them.
    LostReplies(u32),
    /// The replica stops between a write's effect and its reply, where a fault at a random time
    /// seldom finds it.
    CrashAfterAWrite,
    PauseAfterAWrite(Duration),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Store {
    Control,
    Backend,
}

pub struct Link {
    store: Store,
    observer: Arc<Observer>,
    /// With the time at which it ends.
    trouble: Mutex<Option<(Trouble, Instant)>>,
}

/// One call's way over a link.
pub struct Trip<'a> {
    link: &'a Link,
    process: &'a Process,
    trouble: Option<Trouble>,
}

impl Link {
    pub fn new(store: Store, observer: &Arc<Observer>) -> Arc<Self> {
        Arc::new(Self { store, observer: Arc::clone(observer), trouble: Mutex::new(None) })
    }

    pub fn disturb(&self, trouble: Trouble, length: Duration) {
        *self.trouble.lock() = Some((trouble, Instant::now() + length));
    }

    pub fn heal(&self) {
        *self.trouble.lock() = None;
    }

    pub fn trip<'a>(&'a self, process: &'a Process) -> Trip<'a> {
        let trouble = self.trouble.lock().filter(|(_, end)| Instant::now() < *end);
        Trip { link: self, process, trouble: trouble.map(|(trouble, _)| trouble) }
    }

    fn note(&self, at_backend: Event, at_control: Event) {
        self.observer.note(if self.store == Store::Backend { at_backend } else { at_control });
    }
}

impl Trip<'_> {
    pub fn may_lose_the_reply(&self) -> bool {
        matches!(self.trouble, Some(Trouble::LostReplies(_)))
    }

    /// The request's way to the store. If the caller gives up meanwhile, it never arrives.
    pub async fn there(&self) -> Result<()> {
        let delay = self.request_delay();
        if !delay.is_zero() {
            sleep(delay).await;
        }
        if let Some(Trouble::Outage) = self.trouble {
            self.link.note(Event::BackendRefusal, Event::ControlRefusal);
            return Err(Error::new(ErrorKind::Unavailable, "the connection was refused"));
        }
        Ok(())
    }

    /// As `there`, followed by the effect. A slow request cannot be called back: it has its effect
    /// even if the caller has given up or crashed.
    pub async fn deliver<T: Send + 'static>(
        &self,
        effect: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        if !matches!(self.trouble, Some(Trouble::SlowRequests(_))) {
            self.there().await?;
            return effect.await;
        }
        let (delay, observer) = (self.request_delay(), Arc::clone(&self.link.observer));
        observer.disturbed_for(delay);
        let (reply, answer) = oneshot::channel();
        let arrive = async move {
            sleep(delay).await;
            if reply.send(effect.await).is_err() {
                observer.note(Event::BackendEffectAfterCallerGaveUp);
            }
        };
        #[expect(
            clippy::disallowed_methods,
            reason = "a request on its way is no task of the replica"
        )]
        tokio::spawn(arrive.instrument(tracing::info_span!("slow", took = ?delay)));
        answer.await.unwrap_or_else(|_| Err(lost_reply()))
    }

    fn request_delay(&self) -> Duration {
        match (self.trouble, self.link.store) {
            (Some(Trouble::SlowRequests(longest)), _) => {
                self.link.note(Event::BackendSlowRequest, Event::ControlSlowRequest);
                longest / 2 + up_to(longest / 2)
            }
            // Most calls on the control store are polls that find nothing, and a timer for each
            // would be most of a run's work.
            (_, Store::Control) if percent(85) => Duration::ZERO,
            _ => millis(1..=8),
        }
    }

    /// The reply's way back, after the call has had its effect.
    pub async fn back(&self, is_write: bool) -> Result<()> {
        match self.trouble {
            Some(Trouble::SlowReplies(longest)) => {
                self.link.note(Event::BackendSlowReply, Event::ControlSlowReply);
                sleep(longest / 2 + up_to(longest / 2)).await;
            }
            Some(Trouble::LostReplies(share)) if percent(share) => {
                self.link.note(Event::BackendLostReply, Event::ControlLostReply);
                return Err(lost_reply());
            }
            Some(Trouble::CrashAfterAWrite) if is_write && percent(50) => {
                self.link.heal();
                self.process.crash();
                tokio::task::yield_now().await;
            }
            Some(Trouble::PauseAfterAWrite(length)) if is_write && percent(50) => {
                self.link.heal();
                self.process.pause(length);
                tokio::task::yield_now().await;
            }
            _ => {}
        }
        Ok(())
    }
}

pub fn lost_reply() -> Error {
    tracing::debug!("FAULT: the reply is lost");
    Error::new(ErrorKind::Unavailable, "the connection was cut").with_unknown_effect()
}
