//! `qferry-conformance run`.

use super::flags::{self, AccessFlags, CardFlags, ReportFlags};
use super::{note, print};
use anyhow::Result;
use clap::value_parser;
use qferry_conformance::Credentials;
use qferry_conformance::run::{DEFAULT_TIMEOUT_SECONDS, Options, run};
use qferry_profiles::Tolerance;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(clap::Args)]
pub struct Args {
    /// The endpoint to check
    #[arg(long, value_name = "URL", value_parser = flags::endpoint)]
    endpoint: String,
    #[command(flatten)]
    card: CardFlags,
    #[command(flatten)]
    report: ReportFlags,
    /// Run only the cases whose name holds this text; may be repeated
    #[arg(long = "case", value_name = "TEXT")]
    filters: Vec<String>,
    /// What the route tolerates: estimated-counts, attempt-ids-without-replay
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = flags::by_name::<Tolerance>)]
    tolerate: Vec<Tolerance>,
    /// Also run the cases that take minutes
    #[arg(long)]
    thorough: bool,
    /// Also run the cases of SNS, whose names begin with sns-
    #[arg(long)]
    sns: bool,
    /// How late something that must happen may be
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS)]
    #[arg(value_parser = value_parser!(u64).range(1..=600))]
    patience: u64,
    #[command(flatten)]
    access: AccessFlags,
}

pub async fn execute(args: Args, interrupt: CancellationToken) -> Result<bool> {
    let card = args.card.load()?;
    let out = args.report.make_folder(&card)?;
    let placeholder = Credentials { region: args.access.region.clone(), ..Credentials::default() };
    let options = Options {
        endpoint: args.endpoint,
        card,
        credentials: args.access.credentials().unwrap_or(placeholder),
        evidence: args.report.evidence,
        queue_prefix: args.access.queue_prefix,
        tolerate: args.tolerate,
        filters: args.filters,
        thorough: args.thorough,
        sns: args.sns,
        timeout: Duration::from_secs(args.patience),
        interrupt,
    };
    let report =
        run(options, |case| note(format_args!("{:<20} {}", case.outcome, case.name))).await?;
    print(&report);
    report.write(&out)?;
    note(format_args!("reports are in {}", out.display()));
    Ok(report.conforms())
}
