//! One backend, and the one layer that retries calls on it.

use super::watchlist::Watchlist;
use crate::audit::AuditLog;
use crate::budget::Budget;
use crate::metrics::EngineMetrics;
use crate::routes::{BackendSettings, LOCAL_BACKEND, Router, leads_to};
use prometheus_client::metrics::histogram::Histogram;
use qferry_contract::Inventory;
use qferry_contract::timing::{CALL_LIMIT, Deadline};
use qferry_contract::{
    Backend, Error, ErrorKind, Host, Result, Settings, check_capabilities, random,
};
use qferry_profiles::{Batching, Card};
use rand::RngExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

/// The longest pause before each further attempt. Longer outages are left to the client's retries.
const PAUSES_MS: [u64; 4] = [2, 20, 100, 400];

/// It is opened on first use, and again after each failure to open it.
pub struct BackendClient {
    pub name: String,
    /// It is used whether or not it has been opened yet.
    is_wanted: bool,
    pub(crate) watchlist: Arc<Watchlist>,
    pub host: Host,
    pub budget: Arc<Budget>,
    pub failures: AtomicU64,
    failing: AtomicBool,
    pub(crate) metrics: Arc<EngineMetrics>,
    pub(crate) audit: Arc<AuditLog>,
    /// They are made at the first call, so that a backend that nothing uses has no series.
    times: OnceLock<CallTimes>,
    /// The built-in cards of its kind.
    pub cards: Vec<Arc<Card>>,
    settings: Arc<dyn Settings>,
    opened: OnceCell<Box<dyn Backend>>,
}

/// Records the time since its start when it is dropped.
struct Timer<'a>(&'a Histogram, Instant);

struct CallTimes {
    /// Sends, deletes and visibility changes, none of which waits for a message.
    writes: Histogram,
    others: Histogram,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.observe(self.1.elapsed().as_secs_f64());
    }
}

/// When a failed call may be made again.
struct Schedule {
    deadline: Deadline,
    pauses: std::array::IntoIter<u64, 4>,
}

impl Schedule {
    fn until(deadline: Deadline) -> Self {
        Self { deadline, pauses: PAUSES_MS.into_iter() }
    }

    /// Waits for the next attempt, and says whether there is one. A backend that throttles is not
    /// down, so it is retried for as long as the pause that it asks for fits within the deadline.
    async fn allows_another(&mut self, asked: Option<Duration>) -> bool {
        let longest = self.pauses.next().or(asked.and(PAUSES_MS.last().copied()));
        let Some(longest) = longest else { return false };
        let jitter =
            Duration::from_millis(random::with(|rng| rng.random_range(longest / 2..=longest)));
        let pause = asked.unwrap_or_default().min(CALL_LIMIT) + jitter;
        let in_time = pause + CALL_LIMIT / 10 < self.deadline.left();
        if in_time {
            sleep(pause).await;
        }
        in_time
    }
}

impl BackendClient {
    pub(super) fn new(
        name: &str,
        BackendSettings { kind, settings }: &BackendSettings,
        router: &Router,
        host: &Host,
        budget: &Arc<Budget>,
        metrics: &Arc<EngineMetrics>,
        audit: &Arc<AuditLog>,
    ) -> Self {
        let watchlist = Arc::<Watchlist>::default();
        let hints = Arc::clone(&watchlist);
        Self {
            name: name.into(),
            is_wanted: name != LOCAL_BACKEND || leads_to(&router.routes, name),
            watchlist,
            host: Host { hints, meter: Arc::default(), ..host.clone() },
            budget: Arc::clone(budget),
            failures: AtomicU64::default(),
            failing: AtomicBool::default(),
            metrics: Arc::clone(metrics),
            audit: Arc::clone(audit),
            times: OnceLock::new(),
            cards: router
                .library
                .of_kind(*kind)
                .filter(|card| card.narrows.is_none())
                .cloned()
                .collect(),
            settings: Arc::clone(settings),
            opened: OnceCell::new(),
        }
    }

    /// How calls on a topic and its outboxes are batched, since those have no card of their own.
    pub fn topic_batching(&self) -> Batching {
        let card = self.cards.iter().find(|card| card.capabilities.topics);
        card.map(|card| card.capabilities.batching).unwrap_or_default()
    }

    /// Whether to run checks and maintenance on it. `local` is left alone unless something uses it.
    pub fn is_in_use(&self) -> bool {
        self.is_wanted || self.opened.initialized()
    }

    /// Whether it is in this gateway's own files, which no other gateway can be using.
    pub fn is_embedded(&self) -> bool {
        self.settings.data_folder().is_some()
    }

    /// Whether the last call failed.
    pub fn is_failing(&self) -> bool {
        self.failing.load(Ordering::Relaxed)
    }

    /// As `call_by`, with a deadline from now. It is for a call that is harmless if it rests on a
    /// stale record, because it only reads or because the backend would refuse it.
    pub async fn call<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        idempotent: bool,
        call: impl Fn(&'a dyn Backend) -> F,
    ) -> Result<T> {
        self.call_by(Deadline::from_now(), idempotent, call).await
    }

    /// Calls the backend's [`Inventory`]. A missing permission says nothing of the backend's health,
    /// so it is not counted as a failure.
    pub async fn ask_inventory<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        ask: impl Fn(&'a dyn Inventory) -> F,
    ) -> Result<T> {
        let other_kind = || Error::new(ErrorKind::Refused, "only an aws backend can be imported");
        let call = |to: &'a dyn Backend| {
            let asking = to.inventory().map(&ask).ok_or_else(other_kind);
            async {
                match asking?.await {
                    Err(error) if !error.is_retryable(true) => Ok(Err(error)),
                    outcome => outcome.map(Ok),
                }
            }
        };
        self.call(true, call).await.flatten()
    }

    /// Calls the backend, and retries while that is safe and the deadline allows.
    pub async fn call_by<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        deadline: Deadline,
        idempotent: bool,
        call: impl Fn(&'a dyn Backend) -> F,
    ) -> Result<T> {
        let _timer = Timer(&self.times().others, Instant::now());
        self.attempt(&mut Schedule::until(deadline), idempotent, call).await
    }

    /// As `call_by`, for a batch whose entries can fail one by one. `again` gives the error in an
    /// outcome, and those entries are retried without the rest. `call` gets their indexes.
    pub async fn call_for_each<'a, T, F: Future<Output = Result<Vec<T>>>>(
        &'a self,
        deadline: Deadline,
        idempotent: bool,
        again: impl Fn(&T) -> Option<Error>,
        call: impl Fn(&'a dyn Backend, Option<Vec<usize>>) -> F,
    ) -> Result<Vec<T>> {
        let _timer = Timer(&self.times().writes, Instant::now());
        let mut schedule = Schedule::until(deadline);
        let mut outcomes = self.attempt(&mut schedule, idempotent, |to| call(to, None)).await?;
        loop {
            let errors =
                outcomes.iter().enumerate().filter_map(|(at, one)| Some((at, again(one)?)));
            let (indexes, errors): (Vec<_>, Vec<_>) =
                errors.filter(|(_, error)| error.is_retryable(idempotent)).unzip();
            let asked = errors.iter().filter_map(|error| error.retry_after).max();
            if indexes.is_empty() || !schedule.allows_another(asked).await {
                self.record_outcome(outcomes.iter().find_map(&again).as_ref());
                return Ok(outcomes);
            }
            let retry =
                self.attempt(&mut schedule, idempotent, |to| call(to, Some(indexes.clone())));
            // The others have succeeded, so a failure now leaves these with their first errors.
            let Ok(retried) = Box::pin(retry).await else { return Ok(outcomes) };
            for (at, outcome) in indexes.into_iter().zip(retried) {
                outcomes.get_mut(at).into_iter().zip([outcome]).for_each(|(old, new)| *old = new);
            }
        }
    }

    async fn attempt<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        schedule: &mut Schedule,
        idempotent: bool,
        call: impl Fn(&'a dyn Backend) -> F,
    ) -> Result<T> {
        let deadline = schedule.deadline;
        if deadline.left().is_zero() {
            return Err(Error::new(ErrorKind::Unavailable, "the lease on the queue has run out"));
        }
        let attempts = async {
            loop {
                let error = match async { call(self.open().await?).await }.await {
                    Err(error) if error.is_retryable(idempotent) => error,
                    outcome => return outcome,
                };
                if !schedule.allows_another(error.retry_after).await {
                    return Err(error);
                }
            }
        };
        let outcome = deadline.bound(attempts).await.unwrap_or_else(|| {
            let message = format!("no answer within {} s", CALL_LIMIT.as_secs());
            Err(Error::new(ErrorKind::Unavailable, message).with_unknown_effect())
        });
        self.record_outcome(outcome.as_ref().err());
        outcome
    }

    /// An outage is logged when it starts and when it ends, not for each call in between.
    fn record_outcome(&self, error: Option<&Error>) {
        let backend = &self.name;
        match error {
            Some(Error { kind: ErrorKind::Fenced | ErrorKind::Refused, .. }) => {}
            Some(error) => {
                self.failures.fetch_add(1, Ordering::Relaxed);
                let continues = self.failing.swap(true, Ordering::Relaxed);
                if !continues || error.kind == ErrorKind::Failed {
                    tracing::warn!(backend, %error, "a backend call failed");
                }
            }
            None if self.failing.load(Ordering::Relaxed) => {
                self.failing.store(false, Ordering::Relaxed);
                tracing::info!(backend, "the backend answers again");
            }
            None => {}
        }
    }

    fn times(&self) -> &CallTimes {
        let of = |calls: &str| {
            let labels = [("backend", self.name.clone()), ("calls", calls.into())];
            self.metrics.backend_durations.get_or_create_owned(&labels)
        };
        self.times.get_or_init(|| CallTimes { writes: of("writes"), others: of("others") })
    }

    async fn open(&self) -> Result<&dyn Backend> {
        let connect = async || {
            let backend = self.settings.open(self.host.clone()).await?;
            check_capabilities(&self.cards, &*backend).map(|()| backend)
        };
        match self.opened.get() {
            Some(backend) => Ok(&**backend),
            None => Ok(&**Box::pin(self.opened.get_or_try_init(connect)).await?),
        }
    }
}
