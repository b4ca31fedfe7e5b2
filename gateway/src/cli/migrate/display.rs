//! One progress bar for any number of moves, and what each of them is waiting for.

use super::account::remark;
use super::subject::Standing;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use qferry_moves::report::Report;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Where no bar can be drawn, lines are written this often.
const LINE_PERIOD: Duration = Duration::from_secs(10);

/// How many of the queues that wait for the same thing are named. The last account names them all.
const NAMED: usize = 3;

pub struct Display {
    bar: ProgressBar,
    /// What the last lines said, without their figures, and when they were written.
    last_lines: Option<(String, Instant)>,
}

impl Display {
    pub fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{bar:30} {msg}")?;
        Ok(Self {
            bar: ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear),
            last_lines: None,
        })
    }

    /// Says whether more messages have left the sources since the last call.
    pub fn show(&mut self, standing: &Standing, pending: &[&Report]) -> bool {
        let gone = |Report { removed, progress, .. }: &Report| {
            progress.copied + removed.settled_at_source + removed.expired + removed.set_aside
        };
        let moves = &standing.reports.moves;
        let done: u64 = moves.iter().map(gone).sum();
        let left: Option<u64> = moves.iter().map(|report| report.progress.remaining).sum();
        let before = self.bar.position();
        self.bar.set_length(done + left.unwrap_or(0));
        self.bar.set_position(done);
        if before == 0 {
            // What was copied before this command began says nothing of the rate.
            self.bar.reset_eta();
        }
        let mut figures = format!("{} done", HumanCount(done));
        figures.extend(left.map(|left| format!(", {} left", HumanCount(left))));
        if left > Some(0) && before > 0 && done > 0 && !self.bar.eta().is_zero() {
            figures += &format!(", about {} to go", HumanDuration(self.bar.eta()));
        }
        if let Some((text, news)) = lines(standing, pending, &figures) {
            let is_due =
                |(last, then): &(String, Instant)| *last != news || then.elapsed() > LINE_PERIOD;
            if self.bar.is_hidden() && self.last_lines.as_ref().is_none_or(is_due) {
                eprintln!("{text}");
                self.last_lines = Some((news, Instant::now()));
            }
            self.bar.set_message(text);
        }
        done > before
    }
}

/// The text, and the part of it that is news whenever it changes.
fn lines(standing: &Standing, pending: &[&Report], figures: &str) -> Option<(String, String)> {
    let wave = standing.plan.as_ref().filter(|plan| plan.is_running()).map(|plan| {
        let paused =
            plan.paused.as_ref().map(|why| format!(" (paused: {why})")).unwrap_or_default();
        format!("wave {} of {}{paused}: ", plan.waves_done + 1, plan.waves)
    });
    let (total, groups) =
        (standing.reports.moves.len() + standing.not_begun.len(), grouped(pending));
    match (wave, pending) {
        (None, []) => None,
        (None, [report @ Report { queue, phase, progress, .. }]) => {
            let remark = remark(report).map(|remark| format!("; {remark}")).unwrap_or_default();
            Some((
                format!("{queue}: {phase}; {figures}{remark}"),
                format!("{queue} {phase} {:?}", progress.paused),
            ))
        }
        (wave, _) => {
            let (wave, arrived) =
                (wave.unwrap_or_default(), standing.reports.moves.len() - pending.len());
            let head = format!("{wave}{arrived} of {total} queues; messages: {figures}");
            let news = format!("{wave}{:?}", groups.keys());
            let waits = groups.into_values().map(|(what, queues)| {
                let more =
                    (queues.len() > NAMED).then(|| format!(" and {} more", queues.len() - NAMED));
                format!(
                    "\n  {}{}: {what}",
                    queues[..queues.len().min(NAMED)].join(", "),
                    more.unwrap_or_default()
                )
            });
            Some((head + &waits.collect::<String>(), news))
        }
    }
}

/// The moves that are doing the same, apart from figures such as the seconds left.
fn grouped<'a>(pending: &[&'a Report]) -> BTreeMap<String, (String, Vec<&'a str>)> {
    let mut groups = BTreeMap::<_, (_, Vec<_>)>::new();
    for report in pending {
        let what = remark(report).map_or_else(
            || report.phase.to_string(),
            |remark| format!("{}; {remark}", report.phase),
        );
        let key = what.replace(|it: char| it.is_ascii_digit(), "");
        groups.entry(key).or_insert((what, Vec::new())).1.push(report.queue.as_str());
    }
    groups
}
