//! The command line. Results go to stdout, and everything else to stderr.

mod activate;
mod backup;
mod completions;
mod explain;
mod gateway;
mod import;
mod measurements;
mod messages;
mod migrate;
mod observe;
mod online;
mod output;
mod pinning;
mod plan;
mod plan_file;
mod profiles;
mod promote;
mod queues;
mod reload_preview;
mod serve;
mod stored;
mod trial;
mod validate;

use crate::config::{self, Sources};
use clap::{Args, Parser, Subcommand};
use qferry_profiles::{Library, LoadError};
use std::path::PathBuf;
use std::process::ExitCode;

/// An Amazon SQS and SNS gateway that keeps each queue in the backend of your choice.
#[derive(Parser)]
#[command(name = "qferry", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the SQS API.
    Serve(serve::Arguments),
    /// Report every problem in a configuration and in profile cards.
    Validate(validate::Arguments),
    /// Show which mappings are authored, built into this binary, and measured.
    Profiles(profiles::Arguments),
    /// Say which mappings fit a workload, why, and at what cost.
    Explain(explain::Arguments),
    /// Adopt the queues of an SQS account, and recreate its topics and subscriptions.
    Import(import::Arguments),
    /// Copy the embedded stores to a new folder, while the gateway runs or not.
    Backup(backup::Arguments),
    /// Put a backup into data folders that have no store. It is passive until it is activated.
    Restore(backup::Arguments),
    /// Take a stopped gateway's embedded control store into the database that [control] names.
    Promote(promote::Arguments),
    /// Let a passive gateway go on with its moves, clean-up and deliveries.
    Activate(activate::Arguments),
    /// Print a script that completes these commands in a shell.
    Completions(completions::Arguments),
    /// Write what a running gateway has seen of a queue, as a workload for `explain`.
    Observe(observe::Arguments),
    /// Say what moving some queues would mean and cost, and write a plan of waves.
    Plan(plan::Arguments),
    /// Move live queues or topics to another backend, or show how their moves stand.
    Migrate(migrate::Arguments),
    /// List a running gateway's queues, with what each holds.
    Queues(queues::Arguments),
    /// Search, show, delete, redrive, export and load single messages.
    Messages(messages::Arguments),
    /// The steps of `qferry-conformance trial`, such as erasing what a trial has left.
    #[command(subcommand)]
    Trial(trial::Arguments),
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration, in TOML. QFERRY_* variables override it.
    #[arg(long, value_name = "FILE", env = "QFERRY_CONFIG", global = true)]
    config: Option<PathBuf>,
}

impl ConfigFile {
    fn sources(&self) -> Sources {
        Sources::with_environment(self.config.clone())
    }

    /// The built-in cards and the operator's. Nothing else in the configuration has to be sound,
    /// since its secrets may exist only where the gateway runs.
    fn library(&self) -> Result<Library, LoadError> {
        let inspection = config::inspect(&self.sources())?;
        match inspection.card_problems {
            problems if problems.is_empty() => Ok(inspection.library),
            problems => Err(LoadError::Invalid(problems)),
        }
    }
}

/// An argument that names nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

/// Exits with 0 if all is well, 1 if a check or the work failed, and 2 if the input was unusable.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(arguments) => serve::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Import(arguments) => import::run(arguments),
        Command::Validate(arguments) => validate::run(arguments),
        Command::Profiles(arguments) => profiles::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Explain(arguments) => explain::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Backup(arguments) => backup::back_up(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Restore(arguments) => backup::restore(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Promote(arguments) => promote::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Activate(arguments) => activate::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Completions(arguments) => completions::run(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Observe(arguments) => observe::run(arguments).map(|()| ExitCode::SUCCESS),
        Command::Plan(arguments) => plan::run(arguments),
        Command::Migrate(arguments) => migrate::run(arguments),
        Command::Queues(arguments) => gateway::or_unreachable(queues::run(arguments)),
        Command::Messages(arguments) => gateway::or_unreachable(messages::run(arguments)),
        Command::Trial(arguments) => trial::run(arguments).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        match error.downcast_ref() {
            Some(LoadError::Invalid(_)) => eprintln!("{error}"),
            _ => eprintln!("qferry: {error:#}"),
        }
        ExitCode::from(if error.is::<LoadError>() || error.is::<BadUsage>() { 2 } else { 1 })
    })
}
