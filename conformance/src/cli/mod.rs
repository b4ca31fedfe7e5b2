//! The command line. Results go to stdout, progress to stderr.

mod bench;
mod drill;
mod flags;
mod matrix;
mod run;
mod trial;

use anyhow::Result;
use clap::{Parser, Subcommand};
use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::process::ExitCode;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Proves from outside what an SQS endpoint really does.
#[derive(Parser)]
#[command(
    name = "qferry-conformance",
    version,
    after_help = "Exit status: 0 if all is well, 1 if a check found something, 2 for bad usage, \
                  or a file or an endpoint that cannot be reached."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check an endpoint against a profile's card
    Run(run::Args),
    /// Lay several runs side by side, mapping by feature
    Matrix(matrix::Args),
    /// Kill gateways under load, and account for every message
    Drill(drill::Args),
    /// Run the cases and a drill on the accounts of a configuration, and leave nothing behind
    Trial(trial::Args),
    /// Measure messages a second and latency
    Bench(bench::Args),
}

pub fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

/// Returns whether the check found nothing. An error means that the command could not run.
fn execute(command: Command) -> Result<bool> {
    let mut runtime = match command {
        // One thread leaves the other cores to the server that is measured.
        Command::Bench(_) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let interrupt = CancellationToken::new();
    let work = async {
        match command {
            Command::Run(args) => run::execute(args, interrupt.clone()).await,
            Command::Matrix(args) => matrix::execute(&args),
            Command::Drill(args) => drill::execute(args, interrupt.clone()).await,
            Command::Trial(args) => trial::execute(args, interrupt.clone()).await,
            Command::Bench(args) => bench::execute(args, interrupt.clone()).await,
        }
    };
    runtime.enable_all().build()?.block_on(async {
        tokio::select! {
            biased;
            heard = two_signals(&interrupt) => heard.map(|()| false),
            ended = work => ended,
        }
    })
}

/// The first signal lets a command remove its queues. The second does not wait for that.
async fn two_signals(interrupt: &CancellationToken) -> Result<()> {
    let (mut int, mut term) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! { _ = int.recv() => {}, _ = term.recv() => {} }
    note("interrupted: cleaning up");
    interrupt.cancel();
    tokio::select! { _ = int.recv() => {}, _ = term.recv() => {} }
    Ok(())
}

/// Ignores a closed pipe, which must change neither the reports nor the exit status.
fn print(result: impl Display) {
    let _ = writeln!(stdout(), "{result}");
}

fn note(progress: impl Display) {
    let _ = writeln!(stderr(), "{progress}");
}
