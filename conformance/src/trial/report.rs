//! The one report of a trial. It is meant to be shared, so it holds nothing of the configuration
//! but the backends' names, and nothing that a gateway logged or `qferry trial` printed.

use crate::drill::DrillReport;
use crate::report::Report;
use jiff::Timestamp;
use serde::Serialize;
use std::fmt;

#[derive(Clone, Debug, Serialize)]
pub struct TrialReport {
    pub harness_version: String,
    /// What answered, in the words of whoever started the trial.
    pub evidence: String,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub passed: bool,
    pub estimated_usd: f64,
    pub backends: Vec<BackendReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BackendReport {
    pub backend: String,
    /// The start of the name of all that was made.
    pub trial: String,
    /// Why some of its profiles were not tried to the end.
    pub stopped: Option<Stop>,
    /// Nothing that the trial made is left.
    pub erased: bool,
    pub profiles: Vec<ProfileReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    CannotBeKeptApart,
    CannotBeReached,
    NoGatewayStarts,
    NoQueueIsCreated,
    Interrupted,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProfileReport {
    pub profile: String,
    pub run: Option<Report>,
    pub drill: Option<DrillReport>,
}

impl BackendReport {
    pub fn passed(&self) -> bool {
        let passed = |it: &ProfileReport| {
            it.run.as_ref().is_some_and(Report::conforms)
                && it.drill.as_ref().is_some_and(|drill| drill.passed)
        };
        self.stopped.is_none() && self.erased && self.profiles.iter().all(passed)
    }
}

impl fmt::Display for TrialReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for BackendReport { backend, trial, stopped, erased, profiles } in &self.backends {
            for ProfileReport { run, drill, .. } in profiles {
                run.iter().try_for_each(|run| writeln!(f, "{run}"))?;
                drill.iter().try_for_each(|drill| writeln!(f, "{drill}"))?;
            }
            if let Some(stop) = stopped {
                write!(f, "backend {backend} was not tried to the end: ")?;
                stop.serialize(&mut *f)?;
                writeln!(f)?;
            }
            let left = if *erased { "nothing is left" } else { "SOMETHING MAY BE LEFT" };
            writeln!(f, "backend {backend}: {left} of {trial}")?;
        }
        let verdict = if self.passed { "passed" } else { "failed" };
        write!(f, "the trial {verdict} (evidence: {})", self.evidence)
    }
}
