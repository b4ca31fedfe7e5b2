//! Running this replica's share of the triggers.

use crate::batch::Batch;
use crate::ledger::{self, Ledger, Wish};
use crate::state::{Known, Trigger, Triggers};
use crate::status;
use qferry_contract::timing::{JOB_LEASE, LEASE};
use qferry_contract::{Error, ErrorKind, KeyValueStore, Result, random, tasks};
use qferry_control::records::read_record;
use qferry_delivery::last_error::KEEP_ERRORS;
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

/// The least time between two rounds, however many triggers ask for more calls.
const SHORTEST_ROUND: Duration = Duration::from_millis(20);

/// How often the ledger is written again because another replica wrote after our read.
const ATTEMPTS: usize = 8;

/// How long open calls get to finish in a shutdown. Kubernetes allows 30 s before it kills.
const DRAIN: Duration = Duration::from_secs(20);

struct Runner {
    triggers: Arc<Triggers>,
    replica: Uuid,
    stopping: CancellationToken,
    /// The version of each trigger that runs here, and what stops it.
    running: BTreeMap<Uuid, (Arc<Trigger>, CancellationToken)>,
    batches: TaskTracker,
    /// When this replica's row was last written.
    renewed_at: Option<Instant>,
}

/// Returns once `stopping` is cancelled and the open calls have ended.
pub async fn keep_running(triggers: Arc<Triggers>, stopping: CancellationToken) {
    let (running, batches) = Default::default();
    let mut runner = Runner {
        triggers,
        replica: random::id(),
        stopping: stopping.clone(),
        running,
        batches,
        renewed_at: None,
    };
    let rounds = async {
        let mut is_asked = true;
        loop {
            // Twice in a lease, so that a change is seen as soon as a queue's is.
            let next = Instant::now() + LEASE / 2;
            // The control store logs its own failures. Without a lease, no call begins.
            let _ = runner.round(is_asked).await;
            sleep(SHORTEST_ROUND).await;
            is_asked = timeout_at(next, runner.triggers.wake_signal.notified()).await.is_ok();
        }
    };
    stopping.run_until_cancelled(rounds).await;
    let _ = runner.leave().await;
}

impl Runner {
    async fn round(&mut self, is_asked: bool) -> Result<()> {
        let known = self.triggers.fresh().await?;
        let is_due = is_asked || self.renewed_at.is_none_or(|at| at.elapsed() > LEASE * 3 / 4);
        let has_work = !self.running.is_empty()
            || known.by_id.values().any(|it| it.record.settings.enabled || it.open_calls() > 0);
        if is_due && has_work {
            let ours = self.renew(&known).await?;
            self.run_only(ours).await;
            self.share_errors(&known).await?;
        }
        Ok(())
    }

    /// Writes this replica's row of the ledger, and gives the triggers that are its own.
    async fn renew(&mut self, known: &Known) -> Result<BTreeMap<Uuid, Arc<Trigger>>> {
        let (store, functions) = (&self.triggers.sqs.catalog.store, &self.triggers.functions);
        for _ in 0..ATTEMPTS {
            let asked_at = Instant::now();
            let entry = store.read(&[ledger::KEY.into()]).await?.pop().flatten();
            let mut ledger: Ledger =
                entry.as_deref().map(read_record).transpose()?.unwrap_or_default();
            let now = store.now().await?;
            if !store.is_shared() {
                ledger.end_leases(now);
            }
            let (mut renewal, mut grants) =
                (ledger.renew(self.replica, now, self.stopping.is_cancelled()), Vec::new());
            for trigger in known.by_id.values() {
                let (record, pace) = (&trigger.record, &trigger.pace);
                let call_seconds =
                    functions.named(&record.function).map_or(0, |it| it.timeout_seconds);
                let wish = Wish {
                    trigger: record.id,
                    limit: record.settings.concurrency(),
                    wanted: pace.wanted(),
                    call_seconds,
                };
                let granted = renewal.grant(&wish);
                renewal.hold(&wish, pace.lower_grant(granted));
                grants.extend(
                    (renewal.runs(record.id) && record.settings.enabled)
                        .then_some((trigger, granted)),
                );
            }
            if store
                .swap(ledger::KEY, entry.as_deref(), &json!(renewal.finish()).to_string())
                .await?
            {
                self.renewed_at = Some(asked_at);
                grants.iter().for_each(|(trigger, granted)| {
                    trigger.pace.renew_grant(*granted, asked_at + JOB_LEASE)
                });
                return Ok(grants
                    .into_iter()
                    .map(|(it, _)| (it.record.id, Arc::clone(it)))
                    .collect());
            }
        }
        Err(Error::new(
            ErrorKind::Conflict,
            "too many replicas are writing the triggers' ledger at once",
        ))
    }

    async fn run_only(&mut self, mut ours: BTreeMap<Uuid, Arc<Trigger>>) {
        self.running.retain(|id, (running, stop)| {
            let goes_on = ours.get(id).is_some_and(|it| Arc::ptr_eq(it, running));
            running.runs_here.store(goes_on, Relaxed);
            if goes_on {
                drop(ours.remove(id))
            } else {
                stop.cancel()
            }
            goes_on
        });
        if ours.is_empty() {
            return;
        }
        let mut errors =
            status::last_errors(&self.triggers.sqs.catalog.store).await.unwrap_or_default();
        for (id, trigger) in ours {
            trigger.status.inherit(errors.remove(&id));
            trigger.runs_here.store(true, Relaxed);
            let stop = self.stopping.child_token();
            tasks::spawn(keep_claiming(
                Arc::clone(&self.triggers),
                Arc::clone(&trigger),
                stop.clone(),
                self.batches.clone(),
            ));
            self.running.insert(id, (trigger, stop));
        }
    }

    async fn share_errors(&self, known: &Known) -> Result<()> {
        let entries: Vec<_> =
            known.by_id.iter().filter_map(|(id, it)| it.status.take_entry(*id)).collect();
        if entries.is_empty() {
            Ok(())
        } else {
            self.triggers.sqs.catalog.store.write(&entries, KEEP_ERRORS).await
        }
    }

    /// Hands the triggers over at once, and their calls when those have ended.
    async fn leave(&mut self) -> Result<()> {
        if self.renewed_at.is_none() {
            return Ok(());
        }
        let known = self.triggers.known();
        self.batches.close();
        let _ = self.renew(&known).await;
        let _ = timeout(DRAIN, self.batches.wait()).await;
        self.renew(&known).await?;
        self.share_errors(&known).await
    }
}

async fn keep_claiming(
    triggers: Arc<Triggers>,
    trigger: Arc<Trigger>,
    stop: CancellationToken,
    batches: TaskTracker,
) {
    // A function that hangs must leave memory for the other triggers.
    let memory = &triggers.sqs.catalog.backends.budget.triggers;
    let most_bytes = memory.limit() / memory.copies / 2;
    while let Some(turn) = stop.run_until_cancelled(trigger.pace.next_batch(most_bytes)).await {
        let (triggers, trigger, stop) = (Arc::clone(&triggers), Arc::clone(&trigger), stop.clone());
        tasks::spawn(batches.track_future(async move {
            Batch { triggers: &triggers, trigger: &trigger, stop: &stop, turn }.run().await
        }));
    }
}
