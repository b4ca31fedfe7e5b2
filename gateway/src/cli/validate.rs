//! `qferry validate`: every problem of a configuration and of cards, in one pass.

use super::output::Output;
use super::reload_preview::ReloadPreview;
use super::{ConfigFile, online};
use crate::config;
use qferry_profiles::input::Problem;
use qferry_profiles::{LoadError, review_card};
use serde::Serialize;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// Also check that the control store and each backend answer, and show what a reload would change
    #[arg(long)]
    online: bool,
    #[command(flatten)]
    output: Output,
    /// Cards to check, beside those in the configuration's profiles_dir
    #[arg(value_name = "CARD")]
    cards: Vec<PathBuf>,
}

#[derive(Default, Serialize)]
struct Report {
    valid: bool,
    checked: Vec<String>,
    problems: Vec<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reload: Option<ReloadPreview>,
}

pub fn run(Arguments { file, online, output, cards }: Arguments) -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    if file.config.is_some() || online || cards.is_empty() {
        let name = file.config.as_ref().map(|path| path.display().to_string());
        report.checked.push(name.unwrap_or("the defaults and QFERRY_* variables".into()));
        if let Some(mut inspection) = report.absorb(config::inspect(&file.sources()))? {
            inspection.check_further();
            if online {
                let probes = tokio::runtime::Runtime::new()?.block_on(online::probe(&inspection));
                report.checked.extend(probes.asked);
                report.reload = probes.reload;
                inspection.add(probes.faults);
            }
            report.problems.extend(inspection.problems);
        }
    }
    for card in cards {
        report.checked.push(card.display().to_string());
        report.absorb(review_card(&card))?;
    }
    report.valid = !report.problems.iter().any(Problem::is_error);
    output.print(&report, Report::as_lines)?;
    Ok(if report.valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Report {
    /// What is wrong inside a file is a finding. A file that cannot be read ends the run.
    fn absorb<T>(&mut self, loaded: Result<T, LoadError>) -> Result<Option<T>, LoadError> {
        match loaded {
            Err(LoadError::Invalid(mut problems)) => {
                // A card can be both named and in profiles_dir.
                problems.retain(|problem| !self.problems.contains(problem));
                self.problems.extend(problems);
                Ok(None)
            }
            loaded => loaded.map(Some),
        }
    }

    fn as_lines(&self) -> Vec<String> {
        let errors = self.problems.iter().filter(|problem| problem.is_error()).count();
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let summary = format!(
            "{}: {}, {} in {}",
            if self.valid { "valid" } else { "invalid" },
            counted(errors, "error"),
            counted(self.problems.len() - errors, "warning"),
            self.checked.join(", ")
        );
        let changes = self.reload.iter().flat_map(ReloadPreview::as_lines);
        self.problems.iter().map(Problem::to_string).chain(changes).chain([summary]).collect()
    }
}
