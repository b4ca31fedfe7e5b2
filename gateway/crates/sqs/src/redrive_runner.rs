//! Carrying out a redrive task: claim, ingest, settle. A crash repeats a step, and loses nothing.
//!
//! One replica holds a task under a lease. When the lease ends, any replica takes it up.

use crate::redrive_tasks::MAX_PER_SECOND;
use crate::state::Sqs;
use qferry_contract::timing::{JOB_LEASE, micros, while_leased};
use qferry_contract::{
    Change, Claim, Delivery, Disposal, Ingested, Message, Micros, Receive, Settlement, random,
    tasks,
};
use qferry_control::records::{RedriveTask, Stage, TaskStatus};
use qferry_engine::moving;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Demand;
use qferry_rules::error::{ApiError, Code, Result};
use qferry_rules::names::split_arn;
use std::collections::BTreeMap;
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
    while task.status.is_active() && !sqs.stopping.is_cancelled() {
        let (began, mut step) = (Instant::now(), Step::default());
        let left = task.to_move.map_or(u64::MAX, |total| total.saturating_sub(task.moved));
        let size = u64::from(rate.div_ceil(10)).min(left) as usize;
        if task.status == TaskStatus::Running && size > 0 {
            move_some(sqs, &task, size, &mut step).await?;
        }
        let finished = step.moved as u64 >= left || (step.moved == 0 && began >= leftovers_until);
        let record = |task: &mut RedriveTask| step.add_to(task, finished);
        let Some(saved) = update(sqs, &task, record).await? else { return Ok(()) };
        task = saved;
        let pause = Duration::from_secs_f64(step.moved as f64 / f64::from(rate));
        tokio::time::sleep_until(began + if step.moved == 0 { IDLE_PAUSE } else { pause }).await;
    }
    Ok(())
}

#[derive(Default)]
struct Step {
    moved: usize,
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

async fn move_some(sqs: &Sqs, task: &RedriveTask, size: usize, step: &mut Step) -> Result<()> {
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
    // Where the claim was not counted, there is no receive to take back.
    let change = if can.uncounted_claims { Change::HideFor(0) } else { Change::Undeliver };
    source.client.release(&source.native, unmoved, change).await;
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
        let (destination, envelope) = match destination_for(sqs, task, arn, message).await {
            Ok(found) => found,
            Err(error) if error.code.is_senders_fault() => {
                return Ok((moves, Some(error.code.query_code().into())));
            }
            Err(outage) => return Err(outage),
        };
        let delay = qferry_contract::seconds(destination.attributes.delay_seconds);
        let not_before = (delay > 0).then_some(now + delay);
        let (_, messages) = moves.entry(arn.clone()).or_insert((destination, Vec::new()));
        messages.push(Ingested { message: as_new(message, envelope, now), not_before });
    }
    Ok((moves, None))
}

async fn destination_for(
    sqs: &Sqs,
    task: &RedriveTask,
    arn: &str,
    message: &Message,
) -> Result<(Arc<LiveQueue>, bytes::Bytes)> {
    let gone = || ApiError::from(qferry_contract::Error::fenced());
    let (_, name) = split_arn(arn).ok_or_else(gone)?;
    // A redrive stays within its account and region, whatever an older ARN may say of those.
    let queue =
        sqs.catalog.cached(&task.source.sibling(name).ok_or_else(gone)?).await?.ok_or_else(gone)?;
    sqs.access.load().authorize(
        &task.caller,
        "SendMessage",
        &queue.account,
        name,
        queue.attributes.policy.as_ref(),
    )?;
    let envelope = sqs.keys.sealed_for(&queue, &message.envelope).await?;
    queue.require(Demand::EnvelopeBytes(envelope.len() as u64))?;
    if queue.attributes.fifo != task.source.short().ends_with(".fifo") {
        return Err(Code::InvalidParameter.because("The queues are of different types."));
    }
    Ok((queue, envelope))
}

/// The new id is derived from the old, so that a FIFO queue recognises the message if a step is
/// repeated.
fn as_new(message: &Message, envelope: bytes::Bytes, now: Micros) -> Message {
    Message {
        id: Uuid::new_v5(&message.id, &message.sent_at.to_be_bytes()),
        envelope,
        group: message.group.clone(),
        sequence: None,
        sent_at: now,
        receives: 0,
        first_received_at: None,
        dead_letter_source: None,
    }
}
