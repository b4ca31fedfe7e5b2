//! The last output: what became of every message that the sources had.

use super::subject::Standing;
use crate::cli::output::{columns, section};
use indicatif::HumanCount;
use qferry_control::records::Stuck;
use qferry_moves::plan::waves::PlanStatus;
use qferry_moves::report::{InletReport, MOST_STUCK, Phase, Report};

/// A sender that wrote to the source this recently is taken to be still at it.
const RECENT_SECONDS: i64 = 60;

/// More moves than this are shown as a table.
const MOST_IN_FULL: usize = 5;

pub fn as_lines(Standing { reports, plan, not_begun }: &Standing) -> Vec<String> {
    let mut lines = reports.notes.clone();
    if reports.moves.len() > MOST_IN_FULL {
        lines.extend(table(&reports.moves));
    } else {
        lines.extend(reports.moves.iter().flat_map(in_full));
    }
    lines.extend(section("Inlets", reports.inlets.iter().flat_map(inlet)));
    lines.extend(section("Not begun", not_begun.iter().map(ToString::to_string)));
    lines.extend(plan.iter().flat_map(|plan| [String::new(), plan_line(plan)]));
    if lines.is_empty() { vec!["No move is under way.".into()] } else { lines }
}

pub fn remark(report: &Report) -> Option<String> {
    let progress = &report.progress;
    progress.paused.as_ref().map(|why| format!("paused: {why}")).or(progress.waiting.clone())
}

const FIGURES: [&str; 6] = [
    "copied",
    "settled at the source",
    "expired",
    "stuck",
    "still at the source",
    "set aside as unreadable",
];

fn figures(Report { removed, progress, .. }: &Report) -> [Option<u64>; 6] {
    let stuck = progress.stuck.len() as u64;
    [
        Some(progress.copied),
        Some(removed.settled_at_source),
        Some(removed.expired),
        Some(stuck),
        progress.remaining,
        Some(removed.set_aside),
    ]
}

fn shown(count: Option<u64>) -> String {
    count.map_or("unknown".into(), |it| HumanCount(it).to_string())
}

fn in_full(report: &Report) -> Vec<String> {
    let Report { queue, from, to, phase, removed, .. } = report;
    let rows = FIGURES
        .into_iter()
        .zip(figures(report))
        .map(|(name, count)| [format!("  {name}"), shown(count)]);
    let rows = rows.take(FIGURES.len() - usize::from(removed.set_aside == 0));
    let swept = (*phase == Phase::Sweeping)
        .then(|| format!("{from} is swept until `qferry migrate {queue} --finish`"));
    let remarks = remarks(report).into_iter().chain(swept).map(|remark| format!("  - {remark}"));
    [vec![format!("{queue}: from {from} to {to}: {phase}")], columns(rows), remarks.collect()]
        .concat()
}

fn table(moves: &[Report]) -> Vec<String> {
    let row = |[queue, from, to, phase]: [String; 4], figures: [Option<u64>; 6]| {
        let [copied, settled, expired, stuck, left, set_aside] = figures.map(shown);
        [queue, from, to, phase, copied, settled, expired, set_aside, stuck, left]
    };
    let head = [
        "QUEUE",
        "FROM",
        "TO",
        "PHASE",
        "COPIED",
        "SETTLED",
        "EXPIRED",
        "SET ASIDE",
        "STUCK",
        "AT SOURCE",
    ];
    let rows = moves.iter().map(|it| {
        row(
            [it.queue.to_string(), it.from.clone(), it.to.clone(), it.phase.to_string()],
            figures(it),
        )
    });
    let sums = std::array::from_fn(|column| moves.iter().map(|it| figures(it)[column]).sum());
    let total =
        row([format!("{} queues", moves.len()), String::new(), String::new(), String::new()], sums);
    let mut lines = columns([head.map(String::from)].into_iter().chain(rows).chain([total]));
    let named = moves
        .iter()
        .flat_map(|it| remarks(it).into_iter().map(|remark| format!("{}: {remark}", it.queue)));
    let sweeping = moves.iter().filter(|it| it.phase == Phase::Sweeping).count();
    let swept = (sweeping > 0).then(|| {
        format!("{sweeping} sources are swept until `qferry migrate` is run on them with --finish")
    });
    lines.extend(section("Remarks", named.chain(swept)));
    lines
}

fn remarks(report: &Report) -> Vec<String> {
    let Report { from, phase, progress, late_seconds_ago, .. } = report;
    let mut remarks: Vec<_> = remark(report).into_iter().collect();
    remarks.extend(progress.stuck.iter().map(stuck_remark));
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
    remarks
}

fn stuck_remark(stuck: &Stuck) -> String {
    let group = stuck.group.as_ref().map(|group| format!(" of group {group}"));
    format!("message {}{} is stuck: {}", stuck.id, group.unwrap_or_default(), stuck.why)
}

fn inlet(inlet: &InletReport) -> Vec<String> {
    let InletReport { queue, backend, copied, last_copied_seconds_ago, stuck, paused } = inlet;
    let last =
        last_copied_seconds_ago.map(|ago| format!(", the last {ago} s ago")).unwrap_or_default();
    let remarks =
        paused.iter().map(|why| format!("paused: {why}")).chain(stuck.iter().map(stuck_remark));
    let head = format!("{queue}: {} copied from {backend}{last}", HumanCount(*copied));
    [head].into_iter().chain(remarks.map(|remark| format!("  - {remark}"))).collect()
}

fn plan_line(PlanStatus { waves, waves_done, stopped, paused, .. }: &PlanStatus) -> String {
    let trouble = stopped
        .as_ref()
        .map(|why| format!(" It has stopped: {why}"))
        .or(paused.as_ref().map(|why| format!(" It is paused: {why}")));
    format!("The plan has copied {waves_done} of {waves} waves.{}", trouble.unwrap_or_default())
}
