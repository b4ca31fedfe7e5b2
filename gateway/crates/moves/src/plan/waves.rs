//! Running a plan wave by wave, as one job that any replica can carry on. One plan runs at a time.

use super::check::Resolved;
use crate::job::{Held, Job};
use crate::rejection::{Rejection, Result, or_refusal};
use crate::report::{self, Phase};
use crate::request::{Wanted, begin_wanted};
use crate::state::Moves;
use aws_lc_rs::digest::{SHA256, digest};
use qferry_contract::KeyValueStore;
use qferry_control::Store;
use qferry_control::records::read_record;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::time::Duration;

pub(crate) const KEY: &str = "job/plan";

/// How long a plan's waves are stored. Asking for the plan again stores them again.
const KEEP: Duration = Duration::from_secs(90 * 86_400);

const PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanStatus {
    /// A digest of the target and the waves.
    pub id: String,
    pub to: String,
    pub waves: usize,
    /// How many waves have been copied.
    pub waves_done: usize,
    /// Whether the moves of the next wave have all been begun.
    pub wave_has_begun: bool,
    /// Why it will begin no further wave.
    pub stopped: Option<String>,
    /// The last failure. The plan is tried again without the operator's help.
    pub paused: Option<String>,
}

impl PlanStatus {
    pub fn is_running(&self) -> bool {
        self.stopped.is_none() && self.waves_done < self.waves
    }
}

fn id_of(plan: &Resolved) -> String {
    hex::encode(digest(&SHA256, json!((plan.to(), plan.waves())).to_string().as_bytes()))
}

fn wave_key(id: &str, wave: usize) -> String {
    format!("plan-wave/{id}/{wave}")
}

async fn stored(store: &Store) -> Result<(Option<String>, Option<PlanStatus>)> {
    let entry = store.read(&[KEY.into()]).await?.pop().flatten();
    let job = entry.as_deref().map(read_record::<Job<PlanStatus>>).transpose()?;
    Ok((entry, job.map(|job| job.state)))
}

/// How the latest plan stands.
pub async fn latest(store: &Store) -> Result<Option<PlanStatus>> {
    Ok(stored(store).await?.1)
}

/// How this plan stands, if it is the latest.
pub async fn status(store: &Store, plan: &Resolved<'_>) -> Result<Option<PlanStatus>> {
    Ok(latest(store).await?.filter(|status| status.id == id_of(plan)))
}

/// Starts a plan that has been checked, unless it is running. Waves that were done pass at once.
pub async fn start(moves: &Moves, plan: &Resolved<'_>) -> Result<()> {
    moves.refuse_if_passive()?;
    let (store, id, waves) = (&moves.catalog.store, id_of(plan), plan.waves());
    let (entry, earlier) = stored(store).await?;
    match earlier.filter(PlanStatus::is_running) {
        Some(running) if running.id == id => return Ok(()),
        Some(PlanStatus { to, waves_done, waves, .. }) => {
            return Err(Rejection::Refused(format!(
                "Another plan is running: to {to}, in wave {} of {waves}. `qferry migrate --stop-plan` stops it.",
                waves_done + 1
            )));
        }
        None => {}
    }
    let entries =
        waves.iter().enumerate().map(|(at, wave)| (wave_key(&id, at), json!(wave).to_string()));
    store.write(&entries.collect::<Vec<_>>(), KEEP).await?;
    let (to, waves) = (plan.to().to_owned(), waves.len());
    let status = PlanStatus {
        id,
        to,
        waves,
        waves_done: 0,
        wave_has_begun: false,
        stopped: None,
        paused: None,
    };
    replace(store, entry, status).await?;
    moves.wake_signal.notify_one();
    Ok(())
}

/// Lets the running plan begin no further wave. The moves that it has begun go on.
pub async fn stop(store: &Store) -> Result<()> {
    let (entry, status) = stored(store).await?;
    let running = status.filter(PlanStatus::is_running);
    let running = running.ok_or_else(|| Rejection::Refused("No plan is running.".into()))?;
    replace(store, entry, PlanStatus { stopped: Some("the operator stopped it".into()), ..running })
        .await
}

async fn replace(store: &Store, entry: Option<String>, status: PlanStatus) -> Result<()> {
    let is_replaced = store.swap(KEY, entry.as_deref(), &Job::entry(status)).await?;
    is_replaced
        .then_some(())
        .ok_or_else(|| Rejection::Outage("The plan has just changed. Ask again.".into()))
}

/// Returns when the plan has ended or stopped, or when the gateway is stopping.
pub(crate) async fn run(moves: &Moves, job: &Held<PlanStatus>) -> Result<()> {
    let store = &moves.catalog.store;
    loop {
        let status = job.state.lock().clone();
        if !status.is_running() {
            return Ok(());
        }
        let number = status.waves_done + 1;
        let wave = store.read(&[wave_key(&status.id, status.waves_done)]).await?.pop().flatten();
        let wave: Option<Wanted> = wave.as_deref().map(read_record).transpose()?;
        let begun = match &wave {
            None => Err("its record has expired. Run the plan again".into()),
            Some(_) if status.wave_has_begun => Ok(()),
            Some(wave) => or_refusal(begin_wanted(moves, wave, &status.to, false).await.map(drop))?,
        };
        if let Err(why) = begun {
            tracing::warn!(wave = number, why, "a plan has stopped");
            job.state.lock().stopped = Some(format!("wave {number} cannot begin: {why}"));
            return Ok(());
        }
        *job.state.lock() = PlanStatus { wave_has_begun: true, paused: None, ..status.clone() };
        job.checkpoint(store).await?;
        if !wait_until_copied(moves, &wave.unwrap_or_default()).await? {
            return Ok(());
        }
        tracing::info!(wave = number, of = status.waves, "a plan's wave has been copied");
        *job.state.lock() =
            PlanStatus { waves_done: number, wave_has_begun: false, paused: None, ..status };
        job.checkpoint(store).await?;
    }
}

/// False if the gateway is stopping.
async fn wait_until_copied(moves: &Moves, wave: &Wanted) -> Result<bool> {
    let store = &moves.catalog.store;
    // The first queue that is not ready is the only one that needs watching.
    for name in wave.keys() {
        loop {
            let reports =
                report::reports(store, store.move_of(name).await?.into_iter().collect()).await?;
            if reports.moves.iter().all(|report| report.phase >= Phase::Sweeping) {
                break;
            }
            moves.pause(PERIOD).await;
            if moves.stopping.is_cancelled() {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
