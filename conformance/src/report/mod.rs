//! What a run found, as data and in the forms that people and CI read.

mod html;
mod junit;
mod markdown;
mod matrix;

pub use matrix::Matrix;

use anyhow::{Context, Result};
use jiff::Timestamp;
use qferry_profiles::Tolerance;
use qferry_profiles::input::read_text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::path::Path;
use std::{fmt, fs};

/// A run cannot see what stands behind an endpoint.
pub const UNKNOWN_EVIDENCE: &str = "unknown";
pub const REPORT_FILE: &str = "report.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub profile: String,
    /// The profile that served the run's queues, if the endpoint says.
    pub served_by: Option<String>,
    /// What answered, in the words of whoever started the run.
    pub evidence: String,
    /// The card's own summary.
    pub summary: String,
    pub endpoint: String,
    pub harness_version: String,
    pub tolerate: Vec<Tolerance>,
    /// Not empty if only some of the card's cases were run.
    pub filters: Vec<String>,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub cases: Vec<CaseResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseResult {
    /// `feature/case`.
    pub name: String,
    pub outcome: Outcome,
    /// What the case checks.
    pub claim: String,
    /// The refusal, the failure, or the reason for the skip.
    pub detail: String,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    RefusedAsDeclared,
    Failed,
    Skipped,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl CaseResult {
    pub fn feature(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(feature, _)| feature)
    }
}

/// How many cases had each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub passed: usize,
    pub refused: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Totals {
    fn of<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Self {
        let mut totals = Self::default();
        for case in cases {
            *match case.outcome {
                Outcome::Passed => &mut totals.passed,
                Outcome::RefusedAsDeclared => &mut totals.refused,
                Outcome::Failed => &mut totals.failed,
                Outcome::Skipped => &mut totals.skipped,
            } += 1;
        }
        totals
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, refused, failed, skipped } = self;
        write!(
            f,
            "{passed} passed, {refused} refused as declared, {failed} failed, {skipped} skipped"
        )
    }
}

impl Report {
    pub fn totals(&self) -> Totals {
        Totals::of(&self.cases)
    }

    /// Something was checked, and nothing failed.
    pub fn conforms(&self) -> bool {
        self.totals().failed == 0 && !self.checked_nothing()
    }

    fn checked_nothing(&self) -> bool {
        self.totals().skipped == self.cases.len()
    }

    pub fn verdict(&self) -> &'static str {
        match (self.conforms(), self.checked_nothing()) {
            (true, _) if self.filters.is_empty() => "conforms",
            (true, _) => "conforms in the cases selected",
            (false, true) => "failed: no case ran",
            (false, false) => "does not conform",
        }
    }

    pub fn with(&self, outcome: Outcome) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(move |case| case.outcome == outcome)
    }

    /// Each feature with its cases, in the order in which they are listed.
    fn by_feature(&self) -> impl Iterator<Item = (&str, &[CaseResult])> {
        let features = self.cases.chunk_by(|a, b| a.feature() == b.feature());
        features.filter_map(|cases| Some((cases.first()?.feature(), cases)))
    }

    /// The run's circumstances, as every form of the report lists them.
    fn facts(&self) -> Vec<(&'static str, String)> {
        let tolerated = self.tolerate.iter().filter_map(|one| serde_json::to_string(one).ok());
        let tolerated = tolerated.collect::<Vec<_>>().join(", ").replace('"', "");
        let mut facts = vec![
            ("Served by", self.served_by.as_deref().unwrap_or("the endpoint does not say").into()),
            ("Evidence", self.evidence.clone()),
            ("Endpoint", self.endpoint.clone()),
            ("Tolerates", tolerated),
            ("Selected", self.filters.join(", ")),
            ("Finished", format!("{:.0}", self.finished_at)),
            ("Took", format!("{:.0} s", self.seconds())),
            ("Harness", self.harness_version.clone()),
        ];
        facts.retain(|(_, value)| !value.is_empty());
        facts
    }

    fn seconds(&self) -> f64 {
        self.finished_at.duration_since(self.started_at).as_secs_f64()
    }

    /// Reads a `report.json`.
    pub fn read(file: &Path) -> Result<Self> {
        let report = serde_json::from_str(&read_text(file)?);
        report.with_context(|| format!("{} is not a conformance report", file.display()))
    }

    /// Writes `report.json`, `junit.xml`, `report.md` and `report.html`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        write_json(folder, REPORT_FILE, self)?;
        write_file(folder, "junit.xml", junit::render(self)?)?;
        write_file(folder, "report.md", markdown::report(self))?;
        write_file(folder, "report.html", html::report(self)?)
    }
}

impl Matrix {
    pub fn markdown(&self) -> String {
        markdown::matrix(self)
    }

    /// Writes `matrix.json`, `matrix.md` and `matrix.html`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let features = self.features();
        let row = |run: &Report| {
            let support =
                |&feature: &&str| (feature.into(), json!(Self::cell(run, feature).support()));
            json!({
                "profile": run.profile,
                "evidence": run.evidence,
                "finished_at": run.finished_at,
                "conforms": run.conforms(),
                "features": features.iter().map(support).collect::<Map<String, Value>>(),
            })
        };
        let rows: Vec<Value> = self.runs().iter().map(row).collect();
        write_json(folder, "matrix.json", &json!({ "runs": rows }))?;
        write_file(folder, "matrix.md", self.markdown())?;
        write_file(folder, "matrix.html", html::matrix(self)?)
    }
}

/// The verdict, with each case that failed or was skipped.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for case in self.with(Outcome::Skipped).chain(self.with(Outcome::Failed)) {
            writeln!(f, "{} {}: {}", case.outcome, case.name, printable(&case.detail))?;
        }
        let Self { profile, evidence, .. } = self;
        write!(f, "{profile} {} (evidence: {evidence}): {}", self.verdict(), self.totals())
    }
}

/// An endpoint's text on one line, without the control characters that XML forbids and that a
/// terminal would act on.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

pub(crate) fn write_json(folder: &Path, name: &str, value: &impl Serialize) -> Result<()> {
    write_file(folder, name, serde_json::to_string_pretty(value)? + "\n")
}

fn write_file(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
    let file = folder.join(name);
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&file, content));
    written.with_context(|| format!("cannot write {}", file.display()))
}

#[cfg(test)]
mod tests;
