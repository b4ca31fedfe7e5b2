//! What a drill found, and which of it the card rules out.

use super::faults::Fault;
use super::moves::Move;
use super::receipts::AcrossRestart;
use crate::report::write_json;
use anyhow::Result;
use jiff::Timestamp;
use qferry_checker::{Counts, Violations};
use qferry_profiles::{Card, QueueType};
use serde::Serialize;
use std::fmt;
use std::path::Path;

#[derive(Clone, Debug, Serialize)]
pub struct DrillReport {
    pub profile: String,
    pub evidence: String,
    pub seed: u64,
    pub replicas: usize,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub passed: bool,
    /// Why it did not pass.
    pub problems: Vec<String>,
    #[serde(flatten)]
    pub findings: Findings,
}

/// What is `None` was not reached, because the drill broke off.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    pub counts: Option<Counts>,
    pub violations: Option<Violations>,
    pub receipts_across_restart: Option<AcrossRestart>,
    pub faults: Vec<Fault>,
    pub moves: Vec<Move>,
}

impl Findings {
    pub(super) fn against(&self, card: &Card) -> Vec<String> {
        let mut problems: Vec<_> =
            self.violations.iter().flat_map(|it| it.ruled_out_by(card)).collect();
        let died = self.receipts_across_restart.is_some_and(|it| it != AcrossRestart::Survived);
        if died && card.receipts.survive_restart {
            problems.push("a receipt did not survive a restart, though the card says so".into());
        }
        // A move that met none of these has shown nothing.
        for Move { to, queues, repeats_across_cut, .. } in
            self.moves.iter().filter(|_| self.counts.is_some())
        {
            for queue in queues.iter().filter(|queue| queue.copied == 0) {
                problems.push(format!("the move to {to} copied nothing of {}", queue.queue));
            }
            if card.queue_type == QueueType::Fifo && *repeats_across_cut == 0 {
                problems.push(format!("no send was repeated across the cut to {to}"));
            }
        }
        problems
    }
}

impl DrillReport {
    /// Writes `drill.json`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        write_json(folder, "drill.json", self)
    }
}

impl fmt::Display for DrillReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { profile, evidence, seed, replicas, findings, .. } = self;
        let verdict = if self.passed { "passed" } else { "failed" };
        let (faults, took) =
            (findings.faults.len(), self.finished_at.duration_since(self.started_at));
        write!(f, "{profile} {verdict} the drill (evidence: {evidence}): seed {seed}, ")?;
        write!(f, "{replicas} replicas, {faults} faults, {} s", took.as_secs())?;
        if let Some(counts) = &findings.counts {
            let Counts { sends_acknowledged, sends_uncertain, deliveries, .. } = counts;
            let Counts { deletes_confirmed, deletes_uncertain, deletes_rejected, .. } = counts;
            write!(
                f,
                "\n  sends       {sends_acknowledged} acknowledged, \
                 {sends_uncertain} uncertain tries\
                 \n  deliveries  {deliveries}\
                 \n  deletes     {deletes_confirmed} confirmed, {deletes_uncertain} uncertain, \
                 {deletes_rejected} rejected\
                 \n  jobs        {} completed, {} repeated",
                counts.jobs_completed, counts.jobs_repeated,
            )?;
            if let Counts { dead_letters: dead @ 1.., receives_lost: lost, .. } = counts {
                write!(f, "\n  dead        {dead} letters, with {lost} receives' answers lost")?;
            }
        }
        if let Some(slowest) = findings.faults.iter().filter_map(|fault| fault.recovery_ms).max() {
            write!(f, "\n  recovery    {:.1} s at the slowest", slowest as f64 / 1000.0)?;
        }
        if let Some(violations) = &findings.violations {
            let kinds = violations.kinds().map(|(kind, it, _)| format!("{} {kind}", it.count));
            write!(f, "\n  messages    {}", kinds.join(", "))?;
        }
        for one in &findings.moves {
            let Move { from, to, seconds, receipts_across_cut, repeats_across_cut, .. } = one;
            let copied: u64 = one.queues.iter().map(|queue| queue.copied).sum();
            let phases = format!("{:?}", one.killed_in).to_lowercase();
            write!(
                f,
                "\n  move        {from} to {to} in {seconds} s: {copied} copied, faults in {phases}, \
                 {receipts_across_cut} receipts and {repeats_across_cut} repeats across the cut"
            )?;
        }
        if let Some(receipts) = findings.receipts_across_restart {
            f.write_str("\n  a receipt across a restart: ")?;
            receipts.serialize(&mut *f)?;
        }
        self.problems.iter().try_for_each(|problem| write!(f, "\nproblem: {problem}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_checker::Affected;
    use qferry_profiles::Library;

    #[test]
    fn the_card_decides_which_findings_are_problems() {
        let one = || Affected::from_iter([1]);
        let violations = Violations {
            lost: one(),
            unexpected: one(),
            duplicated: one(),
            out_of_order: one(),
            held_twice: one(),
            receipts_rejected: one(),
            dead_too_soon: one(),
        };
        let findings = Findings {
            violations: Some(violations),
            receipts_across_restart: Some(AcrossRestart::Ignored),
            ..Findings::default()
        };
        let mut card = Card::clone(Library::built_in().get("sqlite-classic").unwrap());
        assert_eq!(findings.against(&card).len(), 8);
        (card.receipts.stale_detected, card.receipts.survive_restart) = (false, false);
        let kinds = ["lost", "unexpected", "out of order", "dead-lettered too soon"];
        assert_eq!(findings.against(&card), kinds.map(|kind| format!("1 {kind}, such as [1]")));
    }
}
