//! Writing a plan for a person to review, and reading it back.

use qferry_moves::plan::check::Mismatch;
use qferry_moves::plan::file::PlanFile;
use qferry_moves::plan::survey::{Assessment, Survey};
use qferry_profiles::LoadError;
use qferry_profiles::explain::Verdict;
use qferry_profiles::input::{Document, Fault, Key, Problem, read_text};
use std::collections::BTreeMap;
use std::path::Path;

pub struct Loaded {
    pub plan: PlanFile,
    document: Document,
}

impl Loaded {
    pub fn read(path: &Path) -> Result<Self, LoadError> {
        let text = read_text(path)?;
        let document = Document::parse(path, &text)?;
        let plan: PlanFile = document.read(|_| Vec::new()).map_err(LoadError::Invalid)?;
        if plan.end.is_none() {
            let fault =
                Fault::error(Key::default(), "the file is cut short: a plan's last line is [end]");
            return Err(fault.traced_to(path.display(), Some(text.lines().count())).into());
        }
        Ok(Self { plan, document })
    }

    /// Fails with the line of each mismatch.
    pub fn refuse_if_any(&self, mismatches: Vec<Mismatch>) -> anyhow::Result<()> {
        let trace =
            |Mismatch { key, why }| self.document.trace(Fault::error(key.iter().collect(), why));
        let mut problems: Vec<Problem> = mismatches.into_iter().map(trace).collect();
        problems.sort_by_key(|problem| problem.line);
        anyhow::ensure!(
            problems.is_empty(),
            "the plan does not match the estate, and nothing was changed:\n{}",
            LoadError::Invalid(problems)
        );
        Ok(())
    }
}

pub fn as_toml(survey: &Survey) -> String {
    let mut waves = BTreeMap::<_, Vec<_>>::new();
    for queue in &survey.queues {
        queue.wave.inspect(|wave| waves.entry(*wave).or_default().push(entry(queue)));
    }
    let mut text = format!(
        "# Run this with `qferry migrate --plan FILE`. You may take queues out, and move them between waves.\n\
         # A queue's dead-letter queue must be in the same wave or an earlier one.\n\
         format = 1\nto = {}\n",
        quoted(&survey.to)
    );
    for (wave, entries) in waves {
        text += &format!("\n[[waves]] # {wave}\nqueues = [\n{}]\n", entries.concat());
    }
    let refused = survey.queues.iter().filter(|queue| queue.verdict == Verdict::No);
    let refused: String = refused
        .map(|queue| format!("# {}: {}\n", queue.full_name, on_one_line(&queue.reasons.join("; "))))
        .collect();
    if !refused.is_empty() {
        text += &format!("\n# These cannot move, and are in no wave:\n{refused}");
    }
    text + "\n# This line shows that the file is whole.\n[end]\n"
}

fn entry(queue: &Assessment) -> String {
    let at_aws = queue.at_aws.iter();
    let senders = at_aws
        .clone()
        .flat_map(|it| it.sending_services().unwrap_or_default())
        .map(|it| format!("{it} sends to it"));
    let functions =
        at_aws.flat_map(|it| it.functions.iter().flatten()).map(|it| format!("{it} polls it"));
    let remarks: Vec<_> =
        [queue.verdict.to_string()].into_iter().chain(senders).chain(functions).collect();
    let (name, from) = (quoted(queue.full_name.as_str()), quoted(&queue.from));
    // A queue with functions that no trigger carries has a wave only if the operator leaves them.
    let leaves = queue.at_aws.as_ref().is_some_and(|it| !it.triggers.is_empty());
    let more = if leaves { ", leave_triggers = true" } else { "" };
    format!(
        "    {{ queue = {name}, from = {from}{more} }}, # {}\n",
        on_one_line(&remarks.join("; "))
    )
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// A comment ends at a line break, and text from a policy may have one.
fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
