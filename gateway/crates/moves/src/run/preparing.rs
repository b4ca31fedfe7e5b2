//! The stage before the cut: making the target, and on FIFO recording deduplication ids.

use super::{ROUND, Run};
use crate::copier::at;
use anyhow::{Context, Result};
use qferry_contract::Queue;
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::timing::{STALE_WRITES, micros};
use qferry_control::records::{GRACE, MoveState};
use qferry_engine::moving::dedup;
use qferry_engine::queue::LiveQueue;
use std::time::Duration;

impl Run<'_> {
    pub(super) async fn prepare(
        &mut self,
        source: &LiveQueue,
        target: &LiveQueue,
        state: &MoveState,
    ) -> Result<Option<String>> {
        let (catalog, fifo) = (&self.moves.catalog, source.attributes.fifo);
        // Some backends create a resource only when they are given its first revision.
        let first = Queue { revision: 1, ..Queue::clone(&target.native) };
        let provision = async || {
            let made = target.client.backend.call(true, |to| to.provision(&first)).await;
            made.with_context(|| format!("target {}", target.placement.backend))
        };
        let is_first_look = self.counted_at.is_none();
        self.count(source, false).await?;
        if is_first_look {
            provision().await?;
        }
        if fifo {
            let mut left = STALE_WRITES.saturating_sub(self.known_at.elapsed());
            if !source.card.capabilities.exports_dedup {
                // This uses the store's clock, so that a restart does not begin the five minutes
                // again.
                let end = state.since + GRACE + micros(STALE_WRITES) + DEDUP_WINDOW;
                let recording = u64::try_from(end - catalog.store.now().await?).unwrap_or(0);
                left = left.max(Duration::from_micros(recording));
            }
            if !left.is_zero() {
                self.moves.pause(left.min(ROUND)).await;
                let left = left.as_secs();
                return Ok(Some(format!("recording deduplication ids for another {left} s")));
            }
            if source.card.capabilities.exports_dedup {
                dedup::export(&catalog.store, source).await.with_context(|| at(source))?;
            }
            // Check the target once more, since it may have gone down during the wait.
            provision().await?;
        }
        self.moves.cut(source).await?;
        self.counted_at = None;
        Ok(None)
    }
}
