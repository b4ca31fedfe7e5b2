//! The `qferry-sim` command.

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::{Write, stdout};
use std::process::ExitCode;

/// Runs simulated replicas under faults, and exits with 1 if a seed fails.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, default_value_t = 500)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run only this seed, and print all that happens in it
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from"])]
    trace: Option<u64>,
}

fn main() -> ExitCode {
    let Arguments { seeds, from, trace } = Arguments::parse();
    let (report, passed) = match trace.map(qferry_sim::trace_seed) {
        Some(outcome) => (format!("{}{outcome}", outcome.trace), outcome.problems.is_empty()),
        None => {
            let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} seeds, {eta} left");
            let bar =
                ProgressBar::new(seeds).with_style(style.unwrap_or(ProgressStyle::default_bar()));
            let summary = qferry_sim::run_seeds(from..from.saturating_add(seeds), |outcome| {
                bar.inc(1);
                if !outcome.problems.is_empty() {
                    bar.suspend(|| {
                        eprintln!("seed {} fails: {}", outcome.seed, outcome.problems.join("; "))
                    });
                }
            });
            bar.finish_and_clear();
            (summary.to_string(), summary.failures.is_empty())
        }
    };
    // A reader such as `head` may have gone, which does not change the verdict.
    let _ = writeln!(stdout(), "{report}");
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
