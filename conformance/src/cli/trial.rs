//! `qferry-conformance trial`.

use super::flags::GatewayFlag;
use super::{note, print};
use anyhow::{Context, Result, ensure};
use clap::value_parser;
use qferry_conformance::report::UNKNOWN_EVIDENCE;
use qferry_conformance::run::{DEFAULT_TIMEOUT_SECONDS, check_filters};
use qferry_conformance::trial::{DEFAULT_MESSAGES, Options, Program, announcement, trial};
use std::fs::{self, File};
use std::io::{IsTerminal, stdin};
use std::path::PathBuf;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct Args {
    /// A gateway's configuration. Its accounts are used, and its queues are not touched
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    gateway: GatewayFlag,
    /// Only this backend; may be repeated [default: each that a route leads to]
    #[arg(long = "backend", value_name = "NAME")]
    backends: Vec<String>,
    /// Only say what would be done, and roughly what it would cost
    #[arg(long)]
    dry_run: bool,
    /// Start without asking
    #[arg(long, conflicts_with = "dry_run")]
    yes: bool,
    /// What stands behind the backends, such as real or vendor-emulator
    #[arg(long, value_name = "LABEL", default_value = UNKNOWN_EVIDENCE)]
    evidence: String,
    /// The report. After a failure the gateways' log is beside it, with .log added
    #[arg(long, value_name = "FILE", default_value = "trial.json")]
    out: PathBuf,
    /// Run only the cases whose name holds this text; may be repeated
    #[arg(long = "case", value_name = "TEXT")]
    filters: Vec<String>,
    /// Messages in each drill
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MESSAGES)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    messages: u32,
    /// How late something that must happen may be
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS)]
    #[arg(value_parser = value_parser!(u64).range(1..=600))]
    patience: u64,
    /// How long a backend may take to serve its first queue
    #[arg(long, value_name = "SECONDS", default_value_t = 1200)]
    set_up_seconds: u64,
}

pub async fn execute(args: Args, interrupt: CancellationToken) -> Result<bool> {
    check_filters(&args.filters)?;
    let options = Options {
        program: Program { binary: args.gateway.find()?, config: args.config },
        evidence: args.evidence,
        messages: args.messages,
        filters: args.filters,
        timeout: Duration::from_secs(args.patience),
        set_up_limit: Duration::from_secs(args.set_up_seconds),
        log: args.out.with_added_extension("log"),
        interrupt,
    };
    let mut trials = options.program.plan().await?;
    let routed: Vec<_> = trials.iter().map(|trial| trial.backend.clone()).collect();
    for name in &args.backends {
        ensure!(
            routed.contains(name),
            "no route leads to a backend {name}; they lead to {}",
            routed.join(", ")
        );
    }
    trials.retain(|trial| args.backends.is_empty() || args.backends.contains(&trial.backend));
    print(announcement(&trials, &options)?);
    if args.dry_run {
        return Ok(true);
    }
    if !args.yes {
        ensure!(is_agreed(&options.interrupt).await?, "nothing was started");
    }
    // A bad `--out` is found before the work, not after it.
    let unwritable = || format!("cannot write {}", args.out.display());
    File::create(&options.log).and(File::create(&args.out)).with_context(unwritable)?;

    let report = trial(&trials, &options, &|step| note(step)).await;
    print(&report);
    fs::write(&args.out, serde_json::to_string_pretty(&report)? + "\n").with_context(unwritable)?;
    note(format_args!("the report is {}, and holds no secret", args.out.display()));
    if report.passed {
        fs::remove_file(&options.log)?;
    } else {
        note(format_args!("the log {} names your accounts", options.log.display()));
    }
    Ok(report.passed)
}

async fn is_agreed(interrupt: &CancellationToken) -> Result<bool> {
    ensure!(stdin().is_terminal(), "pass --yes to start, since there is no terminal to ask at");
    note("Start? [y/N]");
    let (reply, answer) = tokio::sync::oneshot::channel();
    // Not one of the runtime's threads, which it would wait for after a Ctrl-C.
    std::thread::spawn(move || reply.send(stdin().lines().next()));
    let line = interrupt.run_until_cancelled(answer).await.and_then(|it| it.ok()??.ok());
    Ok(line.is_some_and(|line| matches!(line.trim(), "y" | "Y" | "yes")))
}
