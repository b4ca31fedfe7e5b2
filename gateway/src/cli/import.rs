//! `qferry import`.

use super::ConfigFile;
use super::gateway::Gateway;
use super::output::{Output, columns, section};
use anyhow::{Context, ensure};
use clap::Args;
use indicatif::ProgressBar;
use qferry_api::import::{Item, Kind, Outcome, Progress, Request, Step};
use qferry_moves::carrying::{self, Carried};
use serde::Serialize;
use std::collections::HashSet;
use std::process::ExitCode;

/// This ends an import from an origin whose listing never ends.
const MOST_STEPS: u64 = 10_000_000;

#[derive(Args)]
pub struct Arguments {
    /// The backend, of the kind aws, whose account is imported
    #[arg(long, value_name = "BACKEND")]
    from: String,
    /// Only queues and topics whose names start with this, and the queues that they lead to
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave out each Deny statement and data protection policy that cannot be enforced here,
    /// instead of skipping its queue or topic
    #[arg(long)]
    omit_unenforceable: bool,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Report {
    dry_run: bool,
    items: Vec<Item>,
    triggers: Vec<Carried>,
    mappings_unknown: Option<String>,
}

/// Exits with 1 if something could not be carried.
pub fn run(
    Arguments { from, prefix, dry_run, omit_unenforceable, config, output }: Arguments,
) -> anyhow::Result<ExitCode> {
    let gateway = Gateway::named_in(&config)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (request, mut report) = (
        Request { from, prefix, dry_run, omit_unenforceable, step: Step::Start },
        Report { dry_run, ..Report::default() },
    );
    let ended = runtime.block_on(take_steps(&gateway, request, &mut report));
    let is_whole = report.items.iter().all(|item| item.not_carried.is_empty());
    if ended.is_ok() || !report.items.is_empty() {
        output.print(&report, as_lines)?;
    }
    ended.context("the import stopped, and is safe to repeat")?;
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn take_steps(
    gateway: &Gateway,
    mut request: Request,
    report: &mut Report,
) -> anyhow::Result<()> {
    let (mut waiting, mut seen, bar) = (vec![Step::Start], HashSet::new(), ProgressBar::new(1));
    while let Some(step) = waiting.pop() {
        ensure!(bar.position() < MOST_STEPS, "the origin's listing does not end");
        request.step = step;
        let progress: Progress = gateway.post("/api/import", &request).await?;
        let is_new = |item: &Item| seen.insert((item.kind, item.name.clone()));
        report.items.extend(progress.items.into_iter().filter(is_new));
        report.triggers.extend(progress.triggers);
        report.mappings_unknown = report.mappings_unknown.take().or(progress.mappings_unknown);
        bar.inc_length(progress.next.len() as u64);
        bar.inc(1);
        waiting.extend(progress.next.into_iter().rev());
    }
    bar.finish_and_clear();
    Ok(())
}

fn as_lines(Report { dry_run, items, triggers, mappings_unknown }: &Report) -> Vec<String> {
    let title = |item: &Item| match item.kind {
        Kind::Queue => format!("queue {}", item.name),
        Kind::Topic => format!("topic {}", item.name),
        Kind::Subscription => format!("subscription {}", item.name),
    };
    let verb = |item: &Item| match (item.outcome, item.kind, dry_run) {
        (Outcome::Present, ..) => "present",
        (Outcome::Skipped, ..) => "skipped",
        (Outcome::Imported, Kind::Queue, true) => "would adopt",
        (Outcome::Imported, Kind::Queue, false) => "adopted",
        (Outcome::Imported, _, true) => "would create",
        (Outcome::Imported, _, false) => "created",
    };
    let listed = |lines: fn(&Item) -> &Vec<String>| {
        let all = items.iter().flat_map(|item| lines(item).iter().map(move |line| (item, line)));
        all.map(|(item, line)| format!("{}: {line}", title(item))).collect::<Vec<_>>()
    };
    let count = |outcome| items.iter().filter(|item| item.outcome == outcome).count();
    let total = format!(
        "{} {}, {} present, {} skipped",
        count(Outcome::Imported),
        if *dry_run { "to import" } else { "imported" },
        count(Outcome::Present),
        count(Outcome::Skipped),
    );
    [
        columns(items.iter().map(|item| [verb(item).into(), title(item)])),
        section("Notes", listed(|item| &item.notes)),
        section("Not carried", listed(|item| &item.not_carried)),
        section(
            "Whether Lambda functions poll these queues is unknown",
            mappings_unknown.iter().cloned().collect::<Vec<_>>(),
        ),
        section(
            "Lambda functions poll these queues. Before they move, add this to the configuration",
            carrying::as_toml(triggers),
        ),
        vec![String::new(), total],
    ]
    .concat()
}
