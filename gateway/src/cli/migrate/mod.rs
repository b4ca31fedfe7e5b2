//! `qferry migrate`. The gateway does the work; this asks for it, and watches.

mod account;
mod display;
mod subject;
mod topic;
mod watch;

use super::ConfigFile;
use super::gateway::{Gateway, queue_pattern};
use super::output::Output;
use clap::ArgGroup;
use qferry_api::admin::plans::PlanAction;
use qferry_moves::finish::USUAL_TIMEOUT_SECONDS;
use qferry_moves::report::Reports;
use qferry_moves::request::Request;
use qferry_moves::topics::request::TopicRequest;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use subject::{Standing, Subject};
use watch::Finishing;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("subject").args(["queue", "plan", "topic"]))]
#[command(group = ArgGroup::new("movable").args(["queue", "topic"]))]
#[command(group = ArgGroup::new("ending").args(["finish", "close_inlet"]))]
pub struct Arguments {
    /// A queue's name or ARN, or a pattern with * and ?. Without it, all moves and inlets are listed
    #[arg(value_parser = queue_pattern)]
    queue: Option<String>,
    /// Move topics in place of queues: a topic's name or ARN, or a pattern with * and ?
    #[arg(long, value_name = "TOPIC", value_parser = topic::pattern)]
    #[arg(conflicts_with_all = ["ending", "profile", "status"])]
    topic: Option<String>,
    /// The backend to move it to, with its dead-letter queue
    #[arg(long, value_name = "BACKEND", requires = "movable")]
    to: Option<String>,
    /// The profile to use there, in place of the route's or the backend's first
    #[arg(long, value_name = "NAME", requires = "to")]
    profile: Option<String>,
    /// Move a queue even if a Lambda function that polls it at AWS then gets nothing
    #[arg(long, requires = "to", conflicts_with = "topic")]
    leave_triggers: bool,
    /// Run the waves of a file that `qferry plan --out` wrote
    #[arg(long, value_name = "FILE", conflicts_with = "to")]
    plan: Option<PathBuf>,
    /// Show how the plan stands, and change nothing
    #[arg(long, requires = "plan", conflicts_with_all = ["ending", "dry_run"])]
    status: bool,
    /// Let the running plan begin no further wave
    #[arg(long, conflicts_with = "subject")]
    stop_plan: bool,
    /// Check that it fits, say what would happen, and change nothing
    #[arg(long, requires = "subject", conflicts_with = "ending")]
    dry_run: bool,
    /// Stop sweeping the source once it is empty, and retire it
    #[arg(long, requires = "subject")]
    finish: bool,
    /// Go on draining an SQS queue that AWS services send to, for good
    #[arg(long, requires = "finish")]
    keep_inlet: bool,
    /// Stop draining the inlet once it is empty
    #[arg(long, requires = "queue", conflicts_with_all = ["to", "plan", "keep_inlet"])]
    close_inlet: bool,
    /// How long to wait for the source to be empty. After that it is swept as before [default: 1200]
    #[arg(long, value_name = "SECONDS", requires = "ending")]
    timeout: Option<u32>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    output: Output,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let gateway = Gateway::named_in(&arguments.file)?;
    if arguments.stop_plan {
        gateway.post::<()>("/api/plan/stop", &()).await?;
        eprintln!("The plan begins no further wave. The moves that it has begun go on.");
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(pattern) = &arguments.topic {
        let request = arguments.to.map(|to| TopicRequest { to, dry_run: arguments.dry_run });
        return topic::run(&gateway, pattern, request, &arguments.output).await;
    }
    let mut subject =
        Subject::new(&gateway, arguments.queue.as_deref(), arguments.plan.as_deref())?;
    let (mut standing, has_begun) = begin(&mut subject, &arguments).await?;
    let ends = arguments.finish || arguments.close_inlet;
    if has_begun || ends {
        std::mem::take(&mut standing.reports.notes).iter().for_each(|note| eprintln!("{note}"));
    }
    let mut shortfall = None;
    if ends {
        let timeout =
            Duration::from_secs(arguments.timeout.unwrap_or(USUAL_TIMEOUT_SECONDS).into());
        let Arguments { keep_inlet, close_inlet, .. } = arguments;
        let finishing =
            Finishing { timeout, starts_when_copied: has_begun, keep_inlet, close_inlet };
        (standing, shortfall) = watch::finish(&mut subject, standing, finishing).await?;
    } else if has_begun {
        standing = watch::until_copied(&subject, standing).await?;
    }
    arguments.output.print(&standing, account::as_lines)?;
    shortfall.iter().for_each(|why| eprintln!("qferry: {why}"));
    let fell_short = shortfall.is_some() || ((has_begun || ends) && standing.falls_short());
    Ok(if fell_short { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Makes the first request, and says whether that began anything.
async fn begin(
    subject: &mut Subject<'_>,
    arguments: &Arguments,
) -> anyhow::Result<(Standing, bool)> {
    let Arguments { dry_run, leave_triggers, .. } = *arguments;
    if arguments.plan.is_some() {
        let starts = !(dry_run || arguments.status || arguments.finish);
        let unless_started = if dry_run { PlanAction::Check } else { PlanAction::Show };
        subject.ask_of_plan(if starts { PlanAction::Start } else { unless_started }).await?;
        let mut standing = subject.standing().await?;
        standing.reports.notes.extend(dry_run.then(|| "The plan matches the estate.".into()));
        return Ok((standing, starts));
    }
    let Some(to) = arguments.to.clone() else { return Ok((subject.standing().await?, false)) };
    let reports: Reports = subject
        .post("", &Request { to, profile: arguments.profile.clone(), dry_run, leave_triggers })
        .await?;
    Ok((reports.into(), !dry_run))
}
