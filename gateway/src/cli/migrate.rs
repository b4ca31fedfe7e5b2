//! `qferry migrate`. The gateway does the work; this asks for it, and watches.

use super::ConfigFile;
use super::gateway::{Gateway, Trouble, queue_name};
use super::output::{Output, columns};
use anyhow::Context;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use qferry_moves::report::{MOST_STUCK, Phase, Report, Reports};
use qferry_moves::request::Request;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const POLL_PERIOD: Duration = Duration::from_millis(250);

/// Where no bar can be drawn, a line is written this often.
const LINE_PERIOD: Duration = Duration::from_secs(10);

/// How long it watches for a gateway that has stopped answering.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(300);

/// How long it watches a move that has stuck messages, and copies nothing else.
const STUCK_TIMEOUT: Duration = Duration::from_secs(5);

/// A sender that wrote to the source this recently is taken to be still at it.
const RECENT_SECONDS: i64 = 60;

#[derive(clap::Args)]
pub struct Arguments {
    /// Without it, all moves are listed
    #[arg(value_parser = queue_name)]
    queue: Option<String>,
    /// The backend to move it to, with its dead-letter queue
    #[arg(long, value_name = "BACKEND", requires = "queue")]
    to: Option<String>,
    /// The profile to use there, in place of the route's or the backend's first
    #[arg(long, value_name = "NAME", requires = "to")]
    profile: Option<String>,
    /// Check that it fits, say what would happen, and change nothing
    #[arg(long, requires = "to")]
    dry_run: bool,
    /// Stop sweeping the source once it is empty, and retire it
    #[arg(long, requires = "queue", conflicts_with = "dry_run")]
    finish: bool,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    output: Output,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { queue, to, profile, dry_run, finish, file, output } = arguments;
    let gateway = Gateway::named_in(&file)?;
    let path = queue.map_or_else(|| "/api/moves".into(), |queue| format!("/api/moves/{queue}"));
    let watches = finish || (to.is_some() && !dry_run);
    let mut reports: Reports = match to {
        Some(to) => gateway.post(&path, &Request { to, profile, dry_run }).await?,
        None => gateway.get(&path).await?,
    };
    if watches {
        std::mem::take(&mut reports.notes).iter().for_each(|note| eprintln!("{note}"));
        if finish {
            reports = gateway.post(&format!("{path}/finish"), &()).await?;
        }
        reports = watch(&gateway, &path, reports, finish).await?;
    }
    output.print(&reports, as_lines)?;
    let is_stuck = reports.moves.iter().any(|report| !report.progress.stuck.is_empty());
    Ok(if watches && is_stuck { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn watch(
    gateway: &Gateway,
    path: &str,
    mut reports: Reports,
    to_the_end: bool,
) -> anyhow::Result<Reports> {
    let mut display = Display::new()?;
    let (mut answered_at, mut advanced_at) = (Instant::now(), Instant::now());
    loop {
        let has_arrived =
            |it: &&Report| it.phase == Phase::Done || (it.phase == Phase::Sweeping && !to_the_end);
        let Some(slowest) = reports.moves.iter().find(|report| !has_arrived(report)) else { break };
        if display.show(&reports.moves, slowest) {
            advanced_at = Instant::now();
        }
        if !slowest.progress.stuck.is_empty() && advanced_at.elapsed() > STUCK_TIMEOUT {
            break;
        }
        tokio::time::sleep(POLL_PERIOD).await;
        match gateway.get(path).await {
            Ok(newer) => (reports, answered_at) = (newer, Instant::now()),
            Err(Trouble::Passing(why)) if answered_at.elapsed() < OUTAGE_TIMEOUT => {
                reports.moves.iter_mut().for_each(|it| it.progress.paused = Some(why.clone()));
            }
            Err(trouble) => return Err(trouble).context("the move goes on in the gateway"),
        }
    }
    display.bar.finish_and_clear();
    Ok(reports)
}

struct Display {
    bar: ProgressBar,
    /// What the last line said, without its figures, and when it was written.
    last_line: Option<(String, Instant)>,
}

impl Display {
    fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{bar:30} {wide_msg}")?;
        Ok(Self { bar: ProgressBar::new(0).with_style(style), last_line: None })
    }

    /// Says whether more messages have left the sources since the last call.
    fn show(&mut self, moves: &[Report], slowest: &Report) -> bool {
        let gone = |Report { removed, progress, .. }: &Report| {
            progress.copied + removed.settled_at_source + removed.expired + removed.set_aside
        };
        let done: u64 = moves.iter().map(gone).sum();
        let left: Option<u64> = moves.iter().map(|report| report.progress.remaining).sum();
        let before = self.bar.position();
        self.bar.set_length(done + left.unwrap_or(0));
        self.bar.set_position(done);
        if before == 0 {
            // What was copied before this command began says nothing of the rate.
            self.bar.reset_eta();
        }
        let Report { queue, phase, progress, .. } = slowest;
        let mut line = format!("{queue}: {phase}; {} done", HumanCount(done));
        line.extend(left.map(|left| format!(", {} left", HumanCount(left))));
        if left > Some(0) && before > 0 && done > 0 && !self.bar.eta().is_zero() {
            line += &format!(", about {} to go", HumanDuration(self.bar.eta()));
        }
        line.extend(remark(slowest).map(|remark| format!("; {remark}")));
        let news = format!("{queue} {phase} {:?}", progress.paused);
        let is_due =
            |(last, then): &(String, Instant)| *last != news || then.elapsed() > LINE_PERIOD;
        if self.bar.is_hidden() && self.last_line.as_ref().is_none_or(is_due) {
            eprintln!("{line}");
            self.last_line = Some((news, Instant::now()));
        }
        self.bar.set_message(line);
        done > before
    }
}

fn remark(report: &Report) -> Option<String> {
    let progress = &report.progress;
    progress.paused.as_ref().map(|why| format!("paused: {why}")).or(progress.waiting.clone())
}

fn as_lines(reports: &Reports) -> Vec<String> {
    let mut lines = reports.notes.clone();
    lines.extend(reports.moves.iter().flat_map(account));
    if lines.is_empty() { vec!["No move is under way.".into()] } else { lines }
}

fn account(report: &Report) -> Vec<String> {
    let Report { queue, from, to, phase, removed, progress, late_seconds_ago } = report;
    let figure = |name: &str, count: Option<u64>| {
        [format!("  {name}"), count.map_or("unknown".into(), |it| HumanCount(it).to_string())]
    };
    let mut figures = vec![
        figure("copied", Some(progress.copied)),
        figure("settled at the source", Some(removed.settled_at_source)),
        figure("expired", Some(removed.expired)),
        figure("stuck", Some(progress.stuck.len() as u64)),
        figure("still at the source", progress.remaining),
    ];
    if removed.set_aside > 0 {
        figures.push(figure("set aside as unreadable", Some(removed.set_aside)));
    }
    let mut remarks: Vec<_> = remark(report).into_iter().collect();
    remarks.extend(progress.stuck.iter().map(|stuck| {
        let group = stuck.group.as_ref().map(|group| format!(" of group {group}"));
        format!("message {}{} is stuck: {}", stuck.id, group.unwrap_or_default(), stuck.why)
    }));
    if progress.stuck.len() >= MOST_STUCK {
        remarks.push(format!("more may be stuck: only {MOST_STUCK} are counted and named"));
    }
    if let Some(ago) = *late_seconds_ago {
        let late = HumanCount(progress.late);
        remarks.push(format!(
            "{late} were sent straight to {from} after the cut, the last {ago} s ago"
        ));
        if ago < RECENT_SECONDS && *phase != Phase::Done {
            remarks.push(format!("a sender or a topic still writes to {from}: point it at qferry"));
        }
    }
    if *phase == Phase::Sweeping {
        remarks.push(format!("{from} is swept until `qferry migrate {queue} --finish`"));
    }
    let remarks = remarks.iter().map(|remark| format!("  - {remark}")).collect();
    [vec![format!("{queue}: from {from} to {to}: {phase}")], columns(figures), remarks].concat()
}
