//! Work that no request waits for. Every replica runs it, and leases and locks see that it is done once.
//!
//! A failure is logged where it happens, and the next round tries again.

use crate::declared::{self, Declarations};
use crate::expiries;
use qferry_cloudwatch::History;
use qferry_contract::{Maintained, tasks};
use qferry_delivery::keep_delivering;
use qferry_engine::backends::BackendClient;
use qferry_engine::catalog::Catalog;
use qferry_engine::routes::Route;
use qferry_engine::topics::TopicCatalog;
use qferry_moves::{Moves, runner, usage};
use qferry_profiles::Tolerance;
use qferry_sns::Sns;
use qferry_sqs::{Sqs, redrive_runner};
use qferry_triggers::Triggers;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const ESTIMATES_PERIOD: Duration = Duration::from_secs(1);
const SWEEP_PERIOD: Duration = Duration::from_secs(5);

/// How often expired entries are deleted from the control store, and how soon again if there were some.
const ENTRIES_PERIOD: Duration = Duration::from_secs(60);
const ENTRIES_PAUSE: Duration = Duration::from_millis(100);

pub struct Background<'a> {
    pub catalog: &'a Arc<Catalog>,
    pub stopping: &'a CancellationToken,
}

impl Background<'_> {
    /// Starts the work that keeps the stores in order.
    pub fn start_upkeep(&self, topics: &Arc<TopicCatalog>, history: &Arc<History>) {
        self.until_stopped(async |catalog| catalog.replicas.keep_registered().await);
        self.until_stopped(async |catalog| {
            if catalog.passive.is_on() {
                tracing::warn!(
                    "this gateway is passive: it moves, cleans up and delivers nothing outside until \
                     `qferry activate`"
                );
                catalog.passive.keep_looking().await;
                tracing::info!("this gateway is active");
            }
        });
        self.until_stopped(async |catalog| {
            loop {
                sleep(ESTIMATES_PERIOD).await;
                share_estimates(&catalog).await;
            }
        });
        self.until_stopped(async |catalog| {
            loop {
                let more = catalog.store.delete_expired_entries().await.unwrap_or(false);
                sleep(if more { ENTRIES_PAUSE } else { ENTRIES_PERIOD }).await;
            }
        });
        self.until_stopped(usage::keep_sharing);
        let history = Arc::clone(history);
        self.until_stopped(async move |_| history.keep_recording().await);
        let archives = Arc::clone(topics);
        self.once_active(async move |_| archives.keep_archives_as_recorded().await);
        self.catalog.backends.iter().for_each(|backend| self.start_maintaining(topics, backend));
    }

    pub fn start_maintaining(&self, topics: &Arc<TopicCatalog>, backend: Arc<BackendClient>) {
        self.until_stopped(|catalog| keep_maintaining(catalog, Arc::clone(topics), backend));
    }

    /// Starts the work that users have asked for.
    pub fn start_jobs(
        &self,
        sqs: &Arc<Sqs>,
        sns: &Arc<Sns>,
        moves: &Arc<Moves>,
        declarations: &Arc<Declarations>,
    ) {
        let (sqs, sns, moves) = (Arc::clone(sqs), Arc::clone(sns), Arc::clone(moves));
        self.once_active(|_| redrive_runner::keep_running(sqs));
        self.once_active(|_| runner::keep_moving(moves));
        self.until_stopped(|_| {
            keep_delivering(sns.context.clone(), sns.destinations.clone(), self.stopping.clone())
        });
        self.once_active(async move |catalog| {
            loop {
                let _ = catalog.finish_interrupted().await;
                declared::remove_drained(&sns).await;
                sleep(SWEEP_PERIOD).await;
            }
        });
        let declarations = Arc::clone(declarations);
        self.once_active(async move |_| {
            tokio::join!(biased; declarations.keep_applying(), declarations.keep_announcing());
        });
    }

    /// Unlike other work, this is not dropped at a shutdown: it lets the open calls end.
    pub fn start_triggers(&self, triggers: &Arc<Triggers>) {
        let (catalog, own, stopping) =
            (Arc::clone(self.catalog), Arc::clone(triggers), self.stopping.clone());
        tasks::spawn(triggers.running.track_future(async move {
            if stopping.run_until_cancelled(catalog.passive.until_activated()).await.is_some() {
                qferry_triggers::runner::keep_running(own, stopping).await;
            }
        }));
    }

    /// For work that reaches outside, which a passive gateway leaves until it is activated.
    fn once_active<F: Future<Output = ()> + Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Catalog>) -> F + Send + 'static,
    ) {
        self.until_stopped(async |catalog| {
            catalog.passive.until_activated().await;
            work(catalog).await;
        });
    }

    fn until_stopped<F: Future<Output = ()> + Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Catalog>) -> F,
    ) {
        let work = self.stopping.clone().run_until_cancelled_owned(work(Arc::clone(self.catalog)));
        tasks::spawn(async move { work.await.unwrap_or_default() });
    }
}

async fn keep_maintaining(
    catalog: Arc<Catalog>,
    topics: Arc<TopicCatalog>,
    backend: Arc<BackendClient>,
) {
    if !backend.is_embedded() {
        catalog.passive.until_activated().await;
    }
    loop {
        let began = Instant::now();
        let Maintained { more, expired } = match backend.is_in_use() {
            true => backend.call(false, |to| to.maintain()).await.unwrap_or_default(),
            false => Maintained::default(),
        };
        let _ = expiries::count(&catalog, &topics, expired).await;
        // Even with more to do it pauses for as long as it worked, to leave the backend to clients.
        sleep(if more { began.elapsed() } else { SWEEP_PERIOD }).await;
    }
}

/// Adds what this replica has seen to the estimated counts that all replicas read.
pub async fn share_estimates(catalog: &Catalog) {
    let tolerates = |route: &Route| route.tolerate.contains(&Tolerance::EstimatedCounts);
    if catalog.router().routes.iter().any(tolerates) {
        for queue in catalog.in_use() {
            let _ = queue.client.share_estimate(&queue.native).await;
        }
    }
}
