//! Carrying out a redrive task: claim, ingest, settle. A crash repeats a step, and loses nothing.
//!
//! One replica holds a task under a lease. When the lease ends, any replica takes it up.

use crate::redrive_tasks::MAX_PER_SECOND;
use crate::redriving;
use crate::state::Sqs;
use qferry_contract::timing::{JOB_LEASE, micros, while_leased};
use qferry_contract::{
    Change, Claim, Delivery, Disposal, Ingested, Micros, Receipt, Receive, Settlement,
    VisibilityChange, random, tasks,
};
use qferry_control::records::{RedriveTask, Stage, TaskStatus};
use qferry_engine::moving;
use qferry_engine::queue::LiveQueue;
use qferry_rules::batch::MAX_ENTRIES;
use qferry_rules::error::{Code, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use uuid::Uuid;

/// How long a step hides the messages that it is moving.
const HIDDEN_SECONDS: u32 = 15;

/// How often a task that has found nothing looks again, while messages are still hidden.
const IDLE_PAUSE: Duration = Duration::from_millis(500);

/// How often it looks for tasks that no replica holds.
const PERIOD: Duration = Duration::from_secs(1);

pub async fn keep_running(sqs: Arc<Sqs>) {
    loop {
        // The control store logs its own failures, and the next round tries again.
        let _ = adopt_tasks(&sqs).await;
        let _ = tokio::time::timeout(PERIOD, sqs.new_task.notified()).await;
    }
}

/// Takes up every task that no replica holds.
async fn adopt_tasks(sqs: &Arc<Sqs>) -> qferry_contract::Result<()> {
    let (store, asked_at) = (&sqs.catalog.store, Instant::now());
    let now = store.now().await?;
    for mut task in store.unattended_tasks(now).await? {
        let resumed = task.runner.replace(random::id()).is_some();
        task.leased_until = now + micros(JOB_LEASE);
        if store.save_task(&mut task).await? {
            let sqs = Arc::clone(sqs);
            tasks::spawn(async move {
                let renew = async || Ok(update(&sqs, &task, |_| ()).await?.is_some());
                let work = run(&sqs, task.clone(), resumed);
                if let Some(Err(error)) = while_leased(asked_at, renew, work).await {
                    tracing::warn!(%error, "a move task is paused, and will be taken up again");
                }
            });
        }
    }
    Ok(())
}

async fn run(sqs: &Sqs, mut task: RedriveTask, resumed: bool) -> Result<()> {
    let rate = task.max_per_second.unwrap_or(MAX_PER_SECOND);
    // The earlier runner may have died with messages hidden, and they are still to be moved.
    let hidden_for = if resumed { HIDDEN_SECONDS + 1 } else { 0 };
    let leftovers_until = Instant::now() + Duration::from_secs(hidden_for.into());
    let mut left_behind = LeftBehind::default();
    while task.status.is_active() && !sqs.stopping.is_cancelled() {
        let (began, mut step) = (Instant::now(), Step::default());
        let left = task.to_move.map_or(u64::MAX, |total| total.saturating_sub(task.moved));
        let size = u64::from(rate.div_ceil(10)).min(left) as usize;
        if task.status == TaskStatus::Running && size > 0 {
            move_some(sqs, &task, size, &mut step, &mut left_behind).await?;
        }
        let handled = step.moved + step.newly_left;
        let finished = step.moved as u64 >= left || (handled == 0 && began >= leftovers_until);
        let record = |task: &mut RedriveTask| {
            task.left_behind = task.left_behind.max(left_behind.0.len() as u64);
            step.add_to(task, finished);
        };
        let Some(saved) = update(sqs, &task, record).await? else { return Ok(()) };
        task = saved;
        let pause = Duration::from_secs_f64(handled as f64 / f64::from(rate));
        tokio::time::sleep_until(began + if handled == 0 { IDLE_PAUSE } else { pause }).await;
    }
    left_behind.release(sqs, &task).await;
    Ok(())
}

#[derive(Default)]
struct Step {
    moved: usize,
    newly_left: usize,
    failure: Option<String>,
}

impl Step {
    fn add_to(&self, task: &mut RedriveTask, finished: bool) {
        task.moved += self.moved as u64;
        task.failure.clone_from(&self.failure);
        task.status = match task.status {
            _ if self.failure.is_some() => TaskStatus::Failed,
            TaskStatus::Cancelling => TaskStatus::Cancelled,
            _ if finished => TaskStatus::Completed,
            status => status,
        };
    }
}

/// Changes the stored task and renews the lease. `None` if the task is no longer ours.
async fn update(
    sqs: &Sqs,
    ours: &RedriveTask,
    change: impl Fn(&mut RedriveTask),
) -> qferry_contract::Result<Option<RedriveTask>> {
    let store = &sqs.catalog.store;
    // Only a renewal, a cancellation or a new runner can come between the read and the write.
    for _ in 0..10 {
        let stored = store.task(ours.id).await?.filter(|task| task.runner == ours.runner);
        let Some(mut task) = stored else { break };
        task.leased_until = store.now().await? + micros(JOB_LEASE);
        change(&mut task);
        if store.save_task(&mut task).await? {
            return Ok(Some(task));
        }
    }
    Ok(None)
}

async fn move_some(
    sqs: &Sqs,
    task: &RedriveTask,
    size: usize,
    step: &mut Step,
    left_behind: &mut LeftBehind,
) -> Result<()> {
    let source = sqs.catalog.cached(&task.source).await?;
    let source = source.filter(|queue| queue.record.incarnation == task.source_incarnation);
    let source = source.ok_or_else(qferry_contract::Error::fenced)?;
    if source.record.moving.stage().is_some_and(|stage| stage != Stage::Sweeping) {
        // A moving queue has messages in two places, and finding none in one of them would end the
        // task too early.
        return Err(Code::Unavailable.because(format!("{} is moving.", task.source)));
    }
    let receive =
        Receive { max_messages: size, visibility_seconds: HIDDEN_SECONDS, attempt_id: None };
    let can = &source.card.capabilities;
    let max_wait = Duration::from_secs(can.empty_claim_wait_seconds.into());
    let (receives, serial) = (vec![receive], task.moved);
    let claim = Claim { receives, serial, max_wait, uncounted: true, ..Claim::default() };
    let mut deliveries: Vec<Delivery> = Vec::new();
    // An empty claim ends the task, and some brokers return nothing although they have messages. On
    // those the claim is repeated.
    for _ in 0..=can.empty_claim_repeats {
        if deliveries.is_empty() {
            let claimed = source.client.claim_own(&source.native, claim.clone()).await?;
            deliveries = claimed.deliveries.concat();
        }
    }

    if task.caller.is_operator && task.destination_arn.is_none() {
        let before = left_behind.0.len();
        left_behind.take_from(&mut deliveries, source.attributes.fifo);
        step.newly_left = left_behind.0.len() - before;
    }

    let now = sqs.catalog.store.timestamp(sqs.catalog.store.now().await?);
    let (moves, failure) = route(sqs, task, &deliveries, now).await?;
    step.failure = failure;
    step.moved = moves.values().map(|(_, messages)| messages.len()).sum();
    for (destination, messages) in moves.values() {
        moving::ingest(&sqs.catalog.store, destination, messages).await?;
    }
    let unmoved = deliveries.split_off(step.moved);
    let delete = |it: Delivery| Settlement { receipt: it.receipt, disposal: Disposal::Delete };
    source.client.settle(&source.native, deliveries.into_iter().map(delete).collect()).await?;
    source.client.release(&source.native, unmoved, releasing(&source)).await;
    Ok(())
}

type Moves = BTreeMap<String, (Arc<LiveQueue>, Vec<Ingested>)>;

/// Groups the messages by destination. It stops at the first that cannot be moved, and gives the
/// reason.
async fn route(
    sqs: &Sqs,
    task: &RedriveTask,
    deliveries: &[Delivery],
    now: Micros,
) -> Result<(Moves, Option<String>)> {
    let mut moves = Moves::new();
    for Delivery { message, .. } in deliveries {
        let Some(arn) = task.destination_arn.as_ref().or(message.dead_letter_source.as_ref())
        else {
            return Ok((moves, Some("CouldNotDetermineMessageSource".into())));
        };
        let way = (&task.source, arn.as_str());
        let (destination, new) =
            match redriving::prepare(sqs, &task.caller, way, message, now).await {
                Ok(found) => found,
                Err(error) if error.code.is_senders_fault() => {
                    return Ok((moves, Some(error.code.query_code().into())));
                }
                Err(outage) => return Err(outage),
            };
        moves.entry(arn.clone()).or_insert((destination, Vec::new())).1.push(new);
    }
    Ok((moves, None))
}

/// The messages that an operator's task passes over, since they were sent straight to the
/// dead-letter queue. A client's task fails on the first of them, as on AWS.
#[derive(Default)]
struct LeftBehind(BTreeMap<Uuid, Receipt>);

impl LeftBehind {
    /// Beyond this many, the next one fails the task.
    const MOST: usize = 10_000;

    /// Takes them out of `claimed`, with the messages behind them in a FIFO group. They stay hidden, so
    /// that the next claim finds others.
    fn take_from(&mut self, claimed: &mut Vec<Delivery>, is_fifo: bool) {
        let mut blocked = BTreeSet::new();
        claimed.retain(|Delivery { message, receipt }| {
            let stays = blocked.contains(&message.group)
                || (message.dead_letter_source.is_none() && self.0.len() < Self::MOST);
            if stays {
                blocked.extend(is_fifo.then(|| message.group.clone()));
                self.0.insert(message.id, receipt.clone());
            }
            !stays
        });
    }

    /// If this fails, they are visible again when their time is up.
    async fn release(self, sqs: &Sqs, task: &RedriveTask) {
        if !self.0.is_empty()
            && let Ok(Some(source)) = sqs.catalog.cached(&task.source).await
        {
            let change = releasing(&source);
            let all: Vec<_> =
                self.0.into_values().map(|receipt| VisibilityChange { receipt, change }).collect();
            for some in all.chunks(MAX_ENTRIES) {
                let _ = source.client.change_visibility(&source.native, some.to_vec()).await;
            }
        }
    }
}

/// Where the claim was not counted, there is no receive to take back.
fn releasing(source: &LiveQueue) -> Change {
    if source.card.capabilities.uncounted_claims { Change::HideFor(0) } else { Change::Undeliver }
}
