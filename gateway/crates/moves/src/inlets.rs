//! Draining an inlet: an SQS queue that AWS services go on sending to after its queue has moved.

use crate::copier::{Copier, HIDDEN_SECONDS, Step};
use crate::job::{Held, Job};
use crate::state::Moves;
use anyhow::{Context, Result};
use qferry_contract::Micros;
use qferry_control::Store;
use qferry_control::records::{Stuck, read_record};
use qferry_engine::moving::own_claims;
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use uuid::Uuid;

/// What the keys of inlets start with.
pub(crate) const PREFIX: &str = "job/inlet/";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inlet {
    pub queue: FullName,
    pub backend: String,
    pub placement: Uuid,
    pub copied: u64,
    pub last_copied_at: Option<Micros>,
    /// The messages that the last step could not copy.
    pub stuck: Vec<Stuck>,
    /// The last failure. The inlet is tried again without the operator's help.
    pub paused: Option<String>,
    /// A replica has been draining it, and may have left claims that are not recorded.
    pub was_drained: bool,
}

pub async fn all(store: &Store) -> qferry_contract::Result<Vec<Inlet>> {
    let entries = store.entries_with_prefix(PREFIX).await?;
    entries.values().map(|entry| Ok(read_record::<Job<Inlet>>(entry)?.state)).collect()
}

/// Copies until the inlet is closed, the gateway stops, or something fails.
pub(crate) async fn drain(moves: &Moves, job: &Held<Inlet>) -> Result<()> {
    let Inlet { queue: name, placement, .. } = job.state.lock().clone();
    let (catalog, open_claims) = (&moves.catalog, AtomicU32::new(0));
    let (mut serial, mut is_idle) = (0, true);
    while !moves.stopping.is_cancelled() {
        // Another replica may have made the inlet a moment ago, after this one cached the queue.
        let queue =
            if serial == 0 { catalog.fresh(&name).await } else { catalog.cached(&name).await };
        let queue = queue?.context("its queue is gone")?;
        let inlet = queue.inlet.as_deref().filter(|it| it.placement.id == placement);
        let inlet = inlet.context("its backend or profile is no longer in the configuration")?;
        if serial == 0 {
            let answer = queue.client.backend.call(true, |to| to.ping()).await;
            answer.with_context(|| format!("target {}", queue.placement.backend))?;
            if std::mem::replace(&mut job.state.lock().was_drained, true) {
                own_claims::record_unknown(&catalog.store, inlet).await?;
            }
            job.checkpoint(&catalog.store).await?;
            job.state.lock().paused = None;
        }
        serial += 1;
        let copier = Copier::for_inlet(moves, inlet, &queue, &open_claims).idle(is_idle);
        let step = async || {
            let (step, copied) = copier.bring(serial).await?;
            anyhow::Ok(Step { copied: copier.remove(copied).await?, ..step })
        };
        let workers = if is_idle { 1 } else { copier.shape().0 };
        let steps = futures::future::join_all((0..workers).map(|_| step())).await;
        let steps = steps.into_iter().collect::<Result<Vec<_>>>()?;
        let copied: u64 = steps.iter().map(|step| step.copied).sum();
        // A few messages are served by the next long poll, which returns at once if there are more.
        is_idle = copied < 10;
        let stuck: Vec<_> = steps.into_iter().flat_map(|step| step.stuck).collect();
        let is_blocked = copied == 0 && !stuck.is_empty();
        {
            let mut state = job.state.lock();
            state.last_copied_at = (copied > 0).then(|| inlet.now()).or(state.last_copied_at);
            (state.copied, state.stuck) = (state.copied + copied, stuck);
        }
        if is_blocked {
            moves.pause(Duration::from_secs(HIDDEN_SECONDS.into())).await;
        }
    }
    Ok(())
}
