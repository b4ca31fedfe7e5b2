//! A background task for each placement, which runs only while it has work.

use parking_lot::Mutex;
use qferry_contract::{Error, ErrorKind, Meter};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// The longest that one step of background work may take.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Dropping it ends the tasks.
#[derive(Default)]
pub struct Workers {
    wake_signal: Arc<Mutex<HashMap<String, Arc<Notify>>>>,
    stop: CancellationToken,
}

/// How a task hears that it has more work.
pub struct WakeSignal(Arc<Notify>);

impl WakeSignal {
    /// Says whether it was woken within `wait`, or since it last asked.
    pub async fn within(&self, wait: Duration) -> bool {
        timeout(wait, self.0.notified()).await.is_ok()
    }
}

impl Workers {
    /// Wakes the resource's task, or starts it. A signal that comes just as the task ends is lost,
    /// so a scan must find the same work.
    pub fn wake<F: Future<Output = ()> + Send + 'static>(
        &self,
        resource: &str,
        task: impl FnOnce(WakeSignal) -> F,
    ) {
        let mut wake_signal = self.wake_signal.lock();
        if let Some(running) = wake_signal.get(resource) {
            return running.notify_one();
        }
        let (heard, all, resource) =
            (Arc::<Notify>::default(), Arc::clone(&self.wake_signal), resource.to_owned());
        wake_signal.insert(resource.clone(), Arc::clone(&heard));
        let task = self.stop.clone().run_until_cancelled_owned(task(WakeSignal(heard)));
        tokio::spawn(async move {
            task.await;
            all.lock().remove(&resource);
        });
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// One bounded step. After a failure it pauses, and the metrics show that the broker is failing.
pub async fn step<T>(meter: &Meter, work: impl Future<Output = Result<T, Error>>) -> Option<T> {
    let late = |_| Err(Error::new(ErrorKind::Unavailable, "no answer in time"));
    let outcome = timeout(STEP_TIMEOUT, work).await.unwrap_or_else(late);
    let failure = outcome.as_ref().err().filter(|error| error.kind != ErrorKind::Fenced);
    let before = meter.set_level("broker_failing", f64::from(failure.is_some()));
    if let Some(error) = failure.filter(|_| before == 0.0) {
        tracing::warn!(%error, "work with the broker is failing; no message is lost");
    }
    if outcome.is_err() {
        sleep(PAUSE_AFTER_FAILURE).await;
    }
    outcome.ok()
}
