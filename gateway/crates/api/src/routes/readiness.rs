//! `/readyz`. A replica is ready when it can read and write the control store.
//!
//! A backend that is down is down for every replica, so it is only named. Anyone may call this, so
//! callers share the checks, and the reasons go to the log alone.

use futures::future::{BoxFuture, FutureExt, Shared, join_all};
use http::StatusCode;
use parking_lot::Mutex;
use qferry_contract::tasks;
use qferry_control::Store;
use qferry_engine::backends::{BackendClient, Backends};
use qferry_engine::catalog::Catalog;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

const CONTROL_TIMEOUT: Duration = Duration::from_secs(2);

/// Kubernetes gives a probe one second by default, and a slow backend must not use that up.
const BACKEND_TIMEOUT: Duration = Duration::from_millis(500);

/// How long a check's answer is reused. A backend's is reused for longer, since each ping uses up a
/// cloud's quota.
const CONTROL_ANSWER_LASTS: Duration = Duration::from_millis(250);
const BACKEND_ANSWER_LASTS: Duration = Duration::from_secs(5);

pub struct Readiness {
    store: Arc<Store>,
    stopping: CancellationToken,
    control: Check,
    backends: Backends,
    /// By the name of the backend.
    pings: Mutex<BTreeMap<String, Arc<Check>>>,
}

impl Readiness {
    pub fn of(catalog: &Catalog, stopping: &CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&catalog.store),
            stopping: stopping.clone(),
            control: Check::default(),
            backends: catalog.backends.clone(),
            pings: Mutex::default(),
        })
    }

    pub async fn answer(&self) -> (StatusCode, String) {
        if self.stopping.is_cancelled() {
            return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into());
        }
        let store = Arc::clone(&self.store);
        let usable = async move { store.is_usable(CONTROL_TIMEOUT).await };
        let in_use = self.backends.iter().filter(|backend| backend.is_in_use());
        let ping = |backend: Arc<BackendClient>| {
            let check = Arc::clone(self.pings.lock().entry(backend.name.clone()).or_default());
            line_if_down(backend, check)
        };
        let (ready, down) = futures::join!(
            self.control.passes(CONTROL_ANSWER_LASTS, usable),
            join_all(in_use.map(ping))
        );
        let (status, first_line) = match ready {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "control store does not answer\n"),
        };
        (status, format!("{first_line}{}", down.into_iter().flatten().collect::<String>()))
    }
}

async fn line_if_down(backend: Arc<BackendClient>, check: Arc<Check>) -> Option<String> {
    let pinged = Arc::clone(&backend);
    let ping = async move { pinged.call(false, |to| to.ping()).await.is_ok() };
    let answered = timeout(BACKEND_TIMEOUT, check.passes(BACKEND_ANSWER_LASTS, ping)).await;
    // A slow ping does not mean that the backend is down, since it may be waiting behind other
    // calls. The outcome of the last call tells which it is.
    let is_down = answered == Ok(false) || backend.is_failing();
    is_down.then(|| format!("backend {} does not answer\n", backend.name))
}

/// Whether it passed, and when it ended.
type Run = Shared<BoxFuture<'static, (bool, Instant)>>;

/// The latest run of one check.
#[derive(Default)]
struct Check(Mutex<Option<Run>>);

impl Check {
    /// Runs `check` unless a run is under way, or ended less than `lasts` ago.
    fn passes(
        &self,
        lasts: Duration,
        check: impl Future<Output = bool> + Send + 'static,
    ) -> impl Future<Output = bool> {
        let mut latest = self.0.lock();
        latest.take_if(|run| run.peek().is_some_and(|(_, ended)| ended.elapsed() >= lasts));
        let run = latest.get_or_insert_with(|| {
            let run = async move { (check.await, Instant::now()) }.boxed().shared();
            // A task of its own, so that it runs to its end when the caller hangs up.
            tasks::spawn(run.clone().map(drop));
            run
        });
        run.clone().map(|(passed, _)| passed)
    }
}
