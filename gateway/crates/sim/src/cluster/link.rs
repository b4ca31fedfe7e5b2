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
    /// It answers, but stores nothing new.
    Full,
    /// Each call is slow on one of its two ways, by between half of `longest` and all of it.
    Slow {
        longest: Duration,
        percent_on_the_way_there: u32,
    },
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
    /// On the way there, and on the way back.
    delays: [Option<Duration>; 2],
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
        let (trouble, mut delays) = (trouble.map(|(trouble, _)| trouble), [None; 2]);
        if let Some(Trouble::Slow { longest, percent_on_the_way_there }) = trouble {
            let way = usize::from(!percent(percent_on_the_way_there));
            delays[way] = Some(longest / 2 + up_to(longest / 2));
        }
        Trip { link: self, process, trouble, delays }
    }

    fn note(&self, at_backend: Event, at_control: Event) {
        self.observer.note(if self.store == Store::Backend { at_backend } else { at_control });
    }
}

impl Trip<'_> {
    pub fn may_lose_the_reply(&self) -> bool {
        matches!(self.trouble, Some(Trouble::LostReplies(_)))
    }

    /// For a call that adds to what is stored.
    pub fn check_for_room(&self) -> Result<()> {
        if let Some(Trouble::Full) = self.trouble {
            self.link.note(Event::BackendFull, Event::ControlFull);
            return Err(Error::new(ErrorKind::Full, "there is no room"));
        }
        Ok(())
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
        if self.delays[0].is_none() {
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
        match (self.delays[0], self.link.store) {
            (Some(delay), _) => {
                self.link.note(Event::BackendSlowRequest, Event::ControlSlowRequest);
                delay
            }
            // Most calls on the control store are polls that find nothing, and a timer for each
            // would be most of a run's work.
            (_, Store::Control) if percent(85) => Duration::ZERO,
            _ => millis(1..=8),
        }
    }

    /// The reply's way back, after the call has had its effect.
    pub async fn back(&self, is_write: bool) -> Result<()> {
        if let Some(delay) = self.delays[1] {
            self.link.note(Event::BackendSlowReply, Event::ControlSlowReply);
            sleep(delay).await;
        }
        match self.trouble {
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
