//! How much a queue holds, as far as its profile can say.

use crate::queue::LiveQueue;
use qferry_contract::{ErrorKind, Micros, Result, seconds};
use qferry_profiles::Demand;
use serde::{Deserialize, Serialize};

/// `None` is unknown. This is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub visible: Option<u64>,
    pub in_flight: Option<u64>,
    pub delayed: Option<u64>,
    /// When the oldest message was sent. Zero on an empty queue.
    pub oldest: Option<Micros>,
}

impl Contents {
    pub async fn of(queue: &LiveQueue) -> Result<Self> {
        let offered = [Demand::VisibleCount, Demand::InFlightCount, Demand::DelayedCount]
            .map(|demand| queue.admit(demand).is_ok());
        let mut counts = [None; 3];
        if offered.contains(&true) {
            let read = queue.counts().await?;
            counts = [read.visible, read.in_flight, read.delayed];
        }
        let [visible, in_flight, delayed] = [0, 1, 2].map(|at| counts[at].filter(|_| offered[at]));
        let mut oldest = oldest_at(queue).await?;
        if let Some(source) = queue.source_being_copied() {
            // If the source does not say, the age is unknown: the oldest message is likely to be there.
            let there = oldest_at(source).await.ok().flatten();
            oldest = oldest.zip(there).map(|(here, there)| here.into_iter().chain(there).min());
        }
        let oldest = oldest.map(|sent_at| sent_at.unwrap_or(0));
        Ok(Self { visible, in_flight, delayed, oldest })
    }

    /// Zero on an empty queue.
    pub fn oldest_seconds(&self, now: Micros) -> Option<u64> {
        self.oldest.map(
            |sent_at| if sent_at == 0 { 0 } else { ((now - sent_at) / seconds(1)).max(0) as u64 },
        )
    }
}

/// `None` is unknown, and `Some(None)` is an empty placement.
async fn oldest_at(side: &LiveQueue) -> Result<Option<Option<Micros>>> {
    match side.client.backend.call(true, |to| to.oldest(&side.native)).await {
        Err(error) if error.kind == ErrorKind::Refused => Ok(None),
        sent_at => sent_at.map(Some),
    }
}
