//! Work that no request waits for. Every replica runs it; leases and locks have it done once.

use super::declared;
use crate::config::Route;
use crate::metrics::expiries;
use crate::sqs::{Service, move_runner};
use qferry_contract::Maintained;
use qferry_profiles::Tolerance;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const TASKS_PERIOD: Duration = Duration::from_secs(1);
const SWEEP_PERIOD: Duration = Duration::from_secs(5);
const NOTES_PERIOD: Duration = Duration::from_secs(60);

/// A failure is logged where it happens, and the next round tries again.
pub fn start(service: &Arc<Service>, mut queues_to_declare: bool) {
    until_stopped(service, async |service| service.catalog.replicas.keep_known().await);
    until_stopped(service, async |service| {
        if service.catalog.passive.is_on() {
            tracing::warn!(
                "this gateway is passive: it moves, cleans up and delivers nothing outside until \
                 `qferry activate`"
            );
            service.catalog.passive.keep_looking().await;
            tracing::info!("this gateway is active");
        }
    });
    once_active(service, async |service| {
        loop {
            let _ = move_runner::adopt_tasks(&service).await;
            let _ = timeout(TASKS_PERIOD, service.new_task.notified()).await;
        }
    });
    once_active(service, async move |service| {
        loop {
            let _ = service.catalog.finish_interrupted().await;
            if queues_to_declare {
                let outcome = declared::create_missing(&service).await;
                queues_to_declare =
                    outcome.inspect_err(|error| tracing::error!(%error)).unwrap_or(false);
            }
            sleep(SWEEP_PERIOD).await;
        }
    });
    until_stopped(service, async |service| {
        loop {
            sleep(TASKS_PERIOD).await;
            share_estimates(&service).await;
        }
    });
    until_stopped(service, async |service| {
        loop {
            let more = service.catalog.store.sweep_notes().await.unwrap_or(false);
            sleep(if more { TASKS_PERIOD / 10 } else { NOTES_PERIOD }).await;
        }
    });
    until_stopped(service, crate::sns::keep_delivering);
    once_active(service, crate::sns::keep_archives_as_recorded);
    once_active(service, crate::relocation::Movers::keep_moving);
    until_stopped(service, crate::usage::keep_sharing);
    for link in service.catalog.backends.iter().map(Arc::clone) {
        until_stopped(service, async move |service| {
            if !link.is_embedded() {
                service.catalog.passive.until_activated().await;
            }
            loop {
                let began = Instant::now();
                let Maintained { more, expired } = match link.is_in_use() {
                    true => link.call(false, |to| to.maintain()).await.unwrap_or_default(),
                    false => Maintained::default(),
                };
                let _ = expiries::count(&service, expired).await;
                // With more to do it still rests as long as it worked, to leave clients their share.
                sleep(if more { began.elapsed() } else { SWEEP_PERIOD }).await;
            }
        });
    }
}

/// Adds this replica's tallies to the estimated counts that all replicas read.
pub async fn share_estimates(service: &Service) {
    let tolerates = |route: &Route| route.tolerate.contains(&Tolerance::EstimatedCounts);
    if service.config.routes.iter().any(tolerates) {
        for queue in service.catalog.in_use() {
            let _ = queue.traffic.share_estimate(&queue.native).await;
        }
    }
}

/// For work that reaches outside, which a passive gateway leaves until it is activated.
fn once_active<F: Future<Output = ()> + Send + 'static>(
    service: &Arc<Service>,
    work: impl FnOnce(Arc<Service>) -> F + Send + 'static,
) {
    until_stopped(service, async |service| {
        service.catalog.passive.until_activated().await;
        work(service).await;
    });
}

fn until_stopped<F: Future<Output = ()> + Send + 'static>(
    service: &Arc<Service>,
    work: impl FnOnce(Arc<Service>) -> F,
) {
    tokio::spawn(service.stopping.clone().run_until_cancelled_owned(work(Arc::clone(service))));
}
