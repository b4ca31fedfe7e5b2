//! Several runs side by side: a row for each mapping, a column for each feature.

use super::{Report, Totals};
use serde::Serialize;
use std::fmt;

pub(super) const LEGEND: &str = "full: every case that ran behaved as SQS does. limited: some did, \
    and the others were refused as the card declares. refused: every case that ran was refused so. \
    no-case: the run has none, as with a FIFO feature on a standard queue.";

pub struct Matrix {
    runs: Vec<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Support {
    Full,
    Limited,
    Refused,
    Failed,
    Skipped,
    NoCase,
}

impl fmt::Display for Support {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One feature of one run.
pub(super) struct Cell(pub Totals);

impl Cell {
    pub fn support(&self) -> Support {
        match self.0 {
            Totals { failed: 1.., .. } => Support::Failed,
            Totals { passed: 0, refused: 0, skipped: 0, .. } => Support::NoCase,
            Totals { passed: 0, refused: 0, .. } => Support::Skipped,
            Totals { passed: 0, .. } => Support::Refused,
            Totals { refused: 0, .. } => Support::Full,
            Totals { .. } => Support::Limited,
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.support(), self.0.skipped) {
            (support @ Support::Skipped, _) | (support, 0) => support.fmt(f),
            (support, skipped) => write!(f, "{support}, {skipped} skipped"),
        }
    }
}

impl Matrix {
    pub fn new(mut runs: Vec<Report>) -> Self {
        runs.sort_by(|a, b| (&a.profile, a.finished_at).cmp(&(&b.profile, b.finished_at)));
        Self { runs }
    }

    pub fn runs(&self) -> &[Report] {
        &self.runs
    }

    pub fn conforms(&self) -> bool {
        !self.runs.is_empty() && self.runs.iter().all(Report::conforms)
    }

    /// In the order of the run that has the most cases.
    pub(super) fn features(&self) -> Vec<&str> {
        let fullest = self.runs.iter().max_by_key(|run| run.cases.len());
        let mut features = Vec::new();
        for case in fullest.into_iter().chain(&self.runs).flat_map(|run| &run.cases) {
            if !features.contains(&case.feature()) {
                features.push(case.feature());
            }
        }
        features
    }

    pub(super) fn cell(run: &Report, feature: &str) -> Cell {
        Cell(Totals::of(run.cases.iter().filter(|case| case.feature() == feature)))
    }
}
