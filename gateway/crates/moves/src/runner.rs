//! Finding the moves, inlets and plans that no replica holds, and running each under a lease. When a
//! lease ends, any replica takes the work up.

use crate::inlets::{self, Inlet};
use crate::job::{self, Held};
use crate::plan::waves::{self, PlanStatus};
use crate::progress::{renew, save, share_removed_counts};
use crate::run::Run;
use crate::state::{MOST_MOVES, Moves};
use crate::topics::{self, task::TopicTask};
use parking_lot::Mutex;
use qferry_contract::timing::{JOB_LEASE, micros, while_leased};
use qferry_contract::{Micros, Result, random, seconds, tasks};
use qferry_control::records::Move;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use tokio::time::{Instant, timeout};

const PERIOD: Duration = Duration::from_secs(1);

/// How long a move pauses after a failure.
const RETRY_PAUSE: Micros = seconds(2);

/// Each attempt may pause a FIFO topic's publishes, so they get longer to catch up.
const TOPIC_RETRY_PAUSE: Micros = seconds(15);

/// How long a gateway that is stopping waits for steps to end, so that none is repeated.
const LAST_STEPS: Duration = Duration::from_secs(5);

pub async fn keep_moving(moves: Arc<Moves>) {
    loop {
        // The control store logs its own failures, and the next round tries again.
        let _ = attend(&moves).await;
        let _ = attend_jobs(&moves).await;
        let _ = timeout(PERIOD, moves.wake_signal.notified()).await;
    }
}

pub async fn stop(moves: &Moves) {
    moves.running.close();
    let _ = timeout(LAST_STEPS, moves.running.wait()).await;
    for task in moves.catalog.store.moves(false, MOST_MOVES).await.unwrap_or_default() {
        let _ = share_removed_counts(moves, &task).await;
    }
}

async fn attend(moves: &Arc<Moves>) -> Result<()> {
    let store = &moves.catalog.store;
    let tasks = store.moves(false, MOST_MOVES).await?;
    if tasks.is_empty() {
        return Ok(());
    }
    let now = store.now().await?;
    for task in tasks {
        let _ = share_removed_counts(moves, &task).await;
        if task.leased_until <= now {
            take_up(moves, &task).await?;
        }
    }
    Ok(())
}

async fn attend_jobs(moves: &Arc<Moves>) -> Result<()> {
    let store = &moves.catalog.store;
    let entries = store.entries_with_prefix(job::PREFIX).await?;
    if entries.is_empty() {
        return Ok(());
    }
    let now = store.now().await?;
    for (key, entry) in &entries {
        if key.starts_with(inlets::PREFIX) {
            if let Some(job) = Held::take(store, key, entry, now, |_| true).await? {
                tasks::spawn(moves.running.track_future(drain_inlet(Arc::clone(moves), job)));
            }
        } else if key.starts_with(topics::task::PREFIX) {
            if let Some(job) = Held::take(store, key, entry, now, |_| true).await? {
                tasks::spawn(moves.running.track_future(move_topic(Arc::clone(moves), job)));
            }
        } else if key == waves::KEY
            && let Some(job) = Held::take(store, key, entry, now, PlanStatus::is_running).await?
        {
            tasks::spawn(moves.running.track_future(run_plan(Arc::clone(moves), job)));
        }
    }
    Ok(())
}

async fn drain_inlet(moves: Arc<Moves>, job: Held<Inlet>) {
    let store = &moves.catalog.store;
    let Some(outcome) = job.run(store, inlets::drain(&moves, &job)).await else { return };
    let why = outcome.err().map(|error| format!("{error:#}"));
    let was_paused = std::mem::replace(&mut job.state.lock().paused, why.clone()).is_some();
    let is_open =
        job.save(store, if why.is_some() { RETRY_PAUSE } else { 0 }).await.unwrap_or(true);
    if let Some(why) = why.filter(|_| is_open && !was_paused) {
        tracing::warn!(queue = %job.state.lock().queue, why, "an inlet is paused, and will be taken up again");
    }
}

async fn move_topic(moves: Arc<Moves>, job: Held<TopicTask>) {
    let store = &moves.catalog.store;
    let work = moves.stopping.run_until_cancelled(topics::run::drive(&moves, &job));
    let pause = match job.run(store, Box::pin(work)).await {
        None | Some(Some(Ok(()))) => return,
        Some(None) => 0,
        Some(Some(Err(error))) => {
            let (why, mut task) = (format!("{error:#}"), job.state.lock());
            if task.paused.replace(why.clone()).is_none() {
                tracing::warn!(topic = %task.topic, why, "a move is paused, and will be taken up again");
            }
            TOPIC_RETRY_PAUSE
        }
    };
    // If this fails, the lease runs out.
    let _ = job.save(store, pause).await;
}

async fn run_plan(moves: Arc<Moves>, job: Held<PlanStatus>) {
    let store = &moves.catalog.store;
    let Some(outcome) = job.run(store, waves::run(&moves, &job)).await else { return };
    let pause = if outcome.is_err() { RETRY_PAUSE } else { 0 };
    job.state.lock().paused = outcome.err().map(|error| error.to_string());
    // If this fails, the lease runs out.
    let _ = job.save(store, pause).await;
}

async fn take_up(moves: &Arc<Moves>, seen: &Move) -> Result<()> {
    let (store, asked_at) = (&moves.catalog.store, Instant::now());
    let (now, runner) = (store.now().await?, Some(random::id()));
    let take = |task: &mut Move| {
        let is_free = !task.ended && task.leased_until <= now && task.runner == seen.runner;
        (task.runner, task.leased_until) = (runner, now + micros(JOB_LEASE));
        is_free
    };
    if let Some(task) = store.update_move(&seen.queue, seen.id, take).await? {
        let was_interrupted = seen.runner.is_some();
        let running = run(Arc::clone(moves), task, asked_at, was_interrupted);
        tasks::spawn(moves.running.track_future(running));
    }
    Ok(())
}

async fn run(moves: Arc<Moves>, task: Move, asked_at: Instant, was_interrupted: bool) {
    let (queue, task) = (task.queue.clone(), Mutex::new(task));
    let open_claims = AtomicU32::new(was_interrupted.into());
    let work = Run::new(&moves, &task, &open_claims).drive();
    let Some(outcome) = while_leased(asked_at, || renew(&moves, &task), work).await else {
        return;
    };
    let pause = match &outcome {
        Ok(_) => 0,
        Err(error) => {
            let why = format!("{error:#}");
            if task.lock().progress.paused.replace(why.clone()).is_none() {
                tracing::warn!(%queue, why, "a move is paused, and will be taken up again");
            }
            RETRY_PAUSE
        }
    };
    let (ended, is_accounted_for) = (outcome.unwrap_or(false), open_claims.into_inner() == 0);
    let let_go = |task: &mut Move| {
        task.ended = ended;
        task.runner.take_if(|_| is_accounted_for);
    };
    // If this fails, the lease runs out.
    let _ = save(&moves, &task, pause, let_go).await;
}
