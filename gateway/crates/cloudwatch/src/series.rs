//! Reading the points of a queue or a topic back, one for each minute.

use crate::depths::{self, Change, ROUNDS};
use crate::entries::{self, KEPT_MINUTES, MINUTE};
use crate::metric::{Count, Namespace, Source};
use crate::recorder::{History, STORED_WITHIN};
use crate::traffic::{self, Traffic};
use qferry_contract::Result;
use qferry_contract::timing::micros;
use qferry_engine::depth::Contents;
use qferry_engine::summary::Summary;
use qferry_rules::accounts::FullName;
use std::collections::BTreeMap;
use std::ops::Range;

pub use crate::entries::Minute;

pub type Points = Vec<(Minute, Summary)>;

/// Reads any number of series over the same minutes.
pub struct Reader<'a> {
    history: &'a History,
    minutes: Range<Minute>,
    /// The minutes in which a gateway was there to sample. No others get a point that was not stored.
    rounds: Vec<Minute>,
    /// The series that were read last, since a query often asks for several metrics of one queue.
    traffic: Option<(String, BTreeMap<Minute, Traffic>)>,
    depths: Option<(FullName, Vec<(Minute, Contents)>)>,
}

impl<'a> Reader<'a> {
    pub async fn new(history: &'a History, wanted: Range<Minute>) -> Result<Self> {
        let now = history.now() / MINUTE;
        let minutes = wanted.start.clamp(now - KEPT_MINUTES, now + 1)..wanted.end.clamp(0, now + 1);
        let rounds = entries::read::<()>(&history.catalog.store, ROUNDS, minutes.clone()).await?;
        Ok(Self {
            history,
            minutes,
            rounds: rounds.into_iter().map(|(minute, ())| minute).collect(),
            traffic: None,
            depths: None,
        })
    }

    pub async fn points(
        &mut self,
        namespace: Namespace,
        name: &FullName,
        source: Source,
    ) -> Result<Points> {
        if source.is_depth() {
            let value = |(minute, contents): &(Minute, Contents)| {
                let value = match source {
                    Source::Visible => contents.visible,
                    Source::InFlight => contents.in_flight,
                    Source::Delayed => contents.delayed,
                    _ => contents.oldest_seconds(minute * MINUTE + micros(STORED_WITHIN)),
                };
                Some((*minute, Summary::of(value?)))
            };
            return Ok(self.depths_of(name).await?.iter().filter_map(value).collect());
        }
        let value = |(minute, traffic): (&Minute, &Traffic)| {
            let counted = |count| traffic.counts.get(&count).copied();
            let summary = match source {
                Source::Sizes => Some(traffic.sizes).filter(|it| it.count > 0),
                // Not every backend says which sends were duplicates, so a zero is not known.
                Source::Counted(Count::Deduplicated) => {
                    counted(Count::Deduplicated).map(Summary::of)
                }
                Source::Counted(count) => Some(Summary::of(counted(count).unwrap_or(0))),
                _ => Some(Summary::of(traffic.sizes.count)),
            };
            Some((*minute, summary?))
        };
        Ok(self.traffic_of(namespace, name).await?.iter().filter_map(value).collect())
    }

    async fn traffic_of(
        &mut self,
        namespace: Namespace,
        name: &FullName,
    ) -> Result<&BTreeMap<Minute, Traffic>> {
        let (catalog, series) = (&self.history.catalog, traffic::series_of(namespace, name));
        if let Some(known) = self.traffic.take().filter(|(read, _)| *read == series) {
            return Ok(&self.traffic.insert(known).1);
        }
        // A later minute could still lack some replica's share.
        let complete = self.minutes.start
            ..self.minutes.end.min((self.history.now() - micros(STORED_WITHIN)) / MINUTE);
        let mut sums = BTreeMap::<Minute, Traffic>::new();
        // As on AWS, a queue reports zeros, and a topic reports only while it has traffic.
        if namespace == Namespace::Sqs
            && let Some(queue) = catalog.cached(name).await?
        {
            let existed = |minute: &&Minute| {
                complete.contains(minute) && **minute >= queue.record.created_at / MINUTE
            };
            sums.extend(
                self.rounds.iter().filter(existed).map(|minute| (*minute, Traffic::default())),
            );
        }
        for (minute, traffic) in entries::read(&catalog.store, &series, complete).await? {
            sums.entry(minute).or_default().merge(traffic);
        }
        Ok(&self.traffic.insert((series, sums)).1)
    }

    async fn depths_of(&mut self, name: &FullName) -> Result<&[(Minute, Contents)]> {
        if let Some(known) = self.depths.take().filter(|(read, _)| read == name) {
            return Ok(&self.depths.insert(known).1);
        }
        let store = &self.history.catalog.store;
        // This is read first, so that any change that it includes is among those read next.
        let latest = depths::latest(store, name).await?;
        let since = self.minutes.start..self.history.now() / MINUTE + 2;
        let changes = entries::read::<Change>(store, &depths::series_of(name), since).await?;
        let depths = carried_forward(&self.rounds, &changes, latest);
        Ok(&self.depths.insert((name.clone(), depths)).1)
    }

    /// Has the queue sampled from now on, if its backend charges for that.
    pub async fn ask_for_depths(&self, name: &FullName) -> Result<()> {
        let History { catalog, reads_billed, .. } = self.history;
        match catalog.cached(name).await? {
            Some(queue) if !reads_billed && !queue.card.capabilities.free_calls => {
                depths::ask_for(&catalog.store, name).await
            }
            _ => Ok(()),
        }
    }
}

/// The contents at each round, given every change since the first of them.
fn carried_forward(
    rounds: &[Minute],
    changes: &[(Minute, Change)],
    latest: Contents,
) -> Vec<(Minute, Contents)> {
    let at = |round: &Minute| {
        let (earlier, later) =
            changes.split_at(changes.partition_point(|(minute, _)| minute <= round));
        let known =
            earlier.last().map(|(_, it)| it.after).or(later.first().map(|(_, it)| it.before));
        (*round, known.unwrap_or(latest))
    };
    rounds.iter().map(at).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_depth_holds_from_one_change_to_the_next_in_the_minutes_that_were_sampled() {
        let holding = |visible| Contents { visible, ..Contents::default() };
        let change = |minute, before, after| {
            (minute, Change { before: holding(before), after: holding(after) })
        };
        let visible = |changes: &[_]| {
            let depths = carried_forward(&[1, 2, 3, 7, 8], changes, holding(Some(9)));
            depths.into_iter().map(|(_, it)| it.visible).collect::<Vec<_>>()
        };
        assert_eq!(visible(&[]), [Some(9); 5]);
        let changes =
            [change(2, Some(4), Some(5)), change(7, Some(5), None), change(8, None, Some(9))];
        assert_eq!(visible(&changes), [Some(4), Some(5), Some(5), None, Some(9)]);
    }
}
