//! Runs many seeds, on every core.

use crate::coverage::Coverage;
use crate::run::{Outcome, run_seed};
use parking_lot::Mutex;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// How many failures a summary shows.
const SHOWN: usize = 20;

#[derive(Default)]
pub struct Summary {
    pub seeds: u64,
    pub simulated: Duration,
    pub coverage: Coverage,
    /// By seed.
    pub failures: Vec<Outcome>,
}

/// `progress` hears of each seed when it has run.
pub fn run_seeds(seeds: Range<u64>, progress: impl Fn(&Outcome) + Sync) -> Summary {
    let (seeds, summary) = (Mutex::new(seeds), Mutex::new(Summary::default()));
    let work = || {
        for outcome in std::iter::from_fn(|| seeds.lock().next()).map(run_seed) {
            progress(&outcome);
            summary.lock().add(outcome);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let mut summary = summary.into_inner();
    summary.failures.sort_by_key(|outcome| outcome.seed);
    summary
}

impl Summary {
    fn add(&mut self, outcome: Outcome) {
        self.seeds += 1;
        self.simulated += outcome.simulated;
        self.coverage.add(&outcome.coverage);
        if !outcome.problems.is_empty() {
            self.failures.push(outcome);
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.coverage)?;
        self.failures.iter().take(SHOWN).try_for_each(|failure| writeln!(f, "{failure}"))?;
        let (failed, seeds, hours) =
            (self.failures.len(), self.seeds, self.simulated.as_secs_f64() / 3600.0);
        write!(f, "{failed} of {seeds} seeds failed, in {hours:.1} simulated hours")
    }
}
