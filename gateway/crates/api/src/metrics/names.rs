//! Which queues or topics have series of their own, so that the number of series is bounded.

use super::settings::MetricsSettings;
use qferry_engine::metrics::gain;
use qferry_rules::accounts::{Accounts, FullName};
use std::collections::{BTreeMap, HashMap, HashSet};
use wildmatch::WildMatch;

/// The label of all the rest. No queue or topic can have this name.
pub fn other() -> FullName {
    FullName::trusted("(other)".into())
}

/// A series' labels.
pub type Labels = Vec<(&'static str, String)>;

/// The labels that name a queue or a topic. Its account and region are added only where
/// `[[accounts]]` is set, so that a gateway with one namespace keeps its series.
pub fn labels(
    accounts: &Accounts,
    key: &'static str,
    name: &FullName,
    more: &[(&'static str, &str)],
) -> Labels {
    let (account, mut labels) = (accounts.of(name), vec![(key, name.short().to_owned())]);
    if accounts.are_declared() && *name != other() {
        labels.extend([("account", account.id.clone()), ("region", account.region.clone())]);
    }
    labels.extend(more.iter().map(|(key, value)| (*key, (*value).to_owned())));
    labels
}

pub type Counters<K> = BTreeMap<K, u64>;

pub struct Names<K> {
    /// Those that have had traffic. They keep their series for as long as they exist.
    kept: HashSet<FullName>,
    /// The counters of those without a series of their own, as of the last scrape.
    unnamed: HashMap<FullName, Counters<K>>,
    /// The counters of `(other)`. They grow by each increase in `unnamed`, since a plain sum would
    /// fall when a queue is deleted.
    other: Counters<K>,
}

impl<K> Default for Names<K> {
    fn default() -> Self {
        Self { kept: HashSet::new(), unnamed: HashMap::new(), other: Counters::new() }
    }
}

pub fn eligible(settings: &MetricsSettings) -> impl Fn(&FullName) -> bool + use<> {
    let patterns: Vec<_> = settings.names.iter().map(|pattern| WildMatch::new(pattern)).collect();
    move |name| {
        patterns
            .iter()
            .any(|pattern| pattern.matches(name.short()) || pattern.matches(name.as_str()))
    }
}

impl<K: Ord + Copy> Names<K> {
    /// The counters by label. Those with traffic come first, and idle ones fill what room is left.
    pub fn label(
        &mut self,
        settings: &MetricsSettings,
        all: BTreeMap<FullName, Counters<K>>,
    ) -> BTreeMap<FullName, Counters<K>> {
        let (is_eligible, most) = (eligible(settings), settings.max_names as usize);
        self.kept.retain(|name| all.contains_key(name));
        for (name, counters) in &all {
            if self.kept.len() < most && counters.values().any(|n| *n > 0) && is_eligible(name) {
                self.kept.insert(name.clone());
            }
        }
        let mut room = most.saturating_sub(self.kept.len());
        let (mut labelled, mut before) = (BTreeMap::new(), std::mem::take(&mut self.unnamed));
        for (name, counters) in all {
            let is_kept = self.kept.contains(&name);
            if is_kept || (room > 0 && is_eligible(&name)) {
                room -= usize::from(!is_kept);
                labelled.insert(name, counters);
                continue;
            }
            let earlier = before.remove(&name).unwrap_or_default();
            for (key, count) in &counters {
                *self.other.entry(*key).or_default() += gain(earlier.get(key).copied(), *count);
            }
            self.unnamed.insert(name, counters);
        }
        if !self.other.is_empty() {
            labelled.insert(other(), self.other.clone());
        }
        labelled
    }

    pub fn unnamed(&self) -> usize {
        self.unnamed.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrape(names: &mut Names<()>, all: &[(&str, u64)]) -> String {
        let settings = MetricsSettings { max_names: 2, ..MetricsSettings::default() };
        let all = all
            .iter()
            .map(|(name, count)| (FullName::trusted(name.to_string()), [((), *count)].into()));
        let labelled = names.label(&settings, all.collect());
        labelled.iter().map(|(name, counters)| format!("{name}={} ", counters[&()])).collect()
    }

    #[test]
    fn idle_names_give_way_and_the_rest_never_counts_down() {
        let names = &mut Names::default();
        assert_eq!(scrape(names, &[("a", 0), ("b", 0), ("z", 0)]), "(other)=0 a=0 b=0 ");
        assert_eq!(scrape(names, &[("a", 0), ("y", 1), ("z", 2)]), "(other)=0 y=1 z=2 ");
        assert_eq!(scrape(names, &[("a", 5), ("b", 1), ("y", 1), ("z", 2)]), "(other)=6 y=1 z=2 ");
        assert_eq!(scrape(names, &[("b", 3), ("y", 1), ("z", 2)]), "(other)=8 y=1 z=2 ");
        assert_eq!(scrape(names, &[("b", 3), ("z", 2)]), "(other)=8 b=3 z=2 ");
    }
}
