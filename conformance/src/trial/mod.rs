//! The cases and a short drill for each profile that a configuration routes to, on its own
//! accounts. Each backend is tried under a new name, and all of that name is then deleted.

mod cost;
mod plan;
mod program;
mod report;

pub use plan::Planned;
pub use program::Program;
pub use report::{BackendReport, ProfileReport, Stop, TrialReport};

use crate::drill::{self, Progress};
use crate::fixture::{queue_attributes, queue_name, visibility_near};
use crate::process::GatewayCommand;
use crate::{run, sqs_client};
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use plan::Routed;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

pub const DEFAULT_MESSAGES: u32 = 1_000;
const FAULTS: u32 = 3;

/// Roughly how long one profile takes.
const MINUTES_EACH: usize = 3;

const SET_UP_PAUSE: Duration = Duration::from_secs(3);

pub struct Options {
    pub program: Program,
    pub evidence: String,
    /// For each drill.
    pub messages: u32,
    /// As a run's.
    pub filters: Vec<String>,
    pub timeout: Duration,
    /// How long a backend may take to serve its first queue. Firestore first builds its indexes.
    pub set_up_limit: Duration,
    /// The gateways' log, which is no part of the report.
    pub log: PathBuf,
    /// Ends the trial early. What it has made is still deleted.
    pub interrupt: CancellationToken,
}

fn usd_of(trials: &[Planned], messages: u32) -> f64 {
    let profiles = trials.iter().filter(|it| it.obstacle.is_none()).flat_map(|it| &it.profiles);
    profiles.fold(0.0, |usd, profile| usd + cost::usd(&profile.card, messages))
}

/// What the trial will do and roughly cost, for a person to agree to.
pub fn announcement(trials: &[Planned], options: &Options) -> Result<String> {
    let (mut text, mut count) = (String::new(), 0);
    for trial in trials {
        if let Some(obstacle) = &trial.obstacle {
            writeln!(text, "{obstacle}, so it is left out")?;
            continue;
        }
        let replicas = if trial.replicas() > 1 { "two replicas" } else { "one gateway" };
        writeln!(text, "backend {}, as {}, with {replicas}:", trial.backend, trial.name)?;
        for Routed { card, .. } in &trial.profiles {
            let usd = cost::usd(card, options.messages);
            let price = match usd {
                0.0 => "no charge for calls".into(),
                ..0.01 => "under $0.01".into(),
                _ => format!("about ${usd:.2}"),
            };
            writeln!(text, "  {:<32}{price}", card.name)?;
            count += 1;
        }
        writeln!(text, "  if this program is killed: {}", options.program.erase_command(trial))?;
    }
    let usd = (usd_of(trials, options.messages) * 100.0).ceil() / 100.0;
    write!(
        text,
        "In all about ${usd:.2} at list prices, rounded up, and about {} minutes with all cases. \
         That leaves out capacity that is paid by the hour, such as a Spanner node or a \
         Cosmos DB container's throughput.",
        count * MINUTES_EACH
    )?;
    Ok(text)
}

/// Whatever goes wrong is in the report, and its details go to `progress`.
pub async fn trial(trials: &[Planned], options: &Options, progress: Progress<'_>) -> TrialReport {
    let (started_at, mut backends) = (Timestamp::now(), Vec::new());
    for trial in trials {
        backends.push(try_and_erase(trial, options, progress).await);
    }
    TrialReport {
        harness_version: env!("CARGO_PKG_VERSION").into(),
        evidence: options.evidence.clone(),
        started_at,
        finished_at: Timestamp::now(),
        passed: !backends.is_empty() && backends.iter().all(BackendReport::passed),
        estimated_usd: usd_of(trials, options.messages),
        backends,
    }
}

/// Why a backend's trial stopped: for the report, and in full for the person who started it.
struct Stopped(Stop, anyhow::Error);

fn because(stop: Stop) -> impl FnOnce(anyhow::Error) -> Stopped {
    move |error| Stopped(stop, error)
}

impl Options {
    async fn unless_interrupted<T>(
        &self,
        stop: Stop,
        step: impl Future<Output = Result<T>>,
    ) -> Result<T, Stopped> {
        let outcome = self.interrupt.run_until_cancelled(step).await;
        outcome.context("interrupted").map_err(because(Stop::Interrupted))?.map_err(because(stop))
    }
}

async fn try_and_erase(
    trial: &Planned,
    options: &Options,
    progress: Progress<'_>,
) -> BackendReport {
    let untried =
        |it: &Routed| ProfileReport { profile: it.card.name.clone(), run: None, drill: None };
    let mut profiles: Vec<ProfileReport> = trial.profiles.iter().map(untried).collect();
    let mut outcome = match &trial.obstacle {
        Some(obstacle) => Err(Stopped(Stop::CannotBeKeptApart, anyhow::anyhow!("{obstacle}"))),
        None => {
            options.unless_interrupted(Stop::CannotBeReached, options.program.check(trial)).await
        }
    };
    let has_begun = outcome.is_ok();
    if has_begun {
        outcome = try_profiles(trial, options, &mut profiles, progress).await;
    }
    if let Err(Stopped(_, error)) = &outcome {
        progress(&format!("backend {}: {error:#}", trial.backend));
    }
    let mut erased = Ok(());
    if has_begun {
        progress(&format!("backend {}: erasing {}", trial.backend, trial.name));
        erased = options.program.erase(trial).await;
    }
    if let Err(error) = &erased {
        progress(&format!("{error:#}\nto try again: {}", options.program.erase_command(trial)));
    }
    let interrupted = (options.interrupt.is_cancelled()
        && profiles.iter().any(|it| !it.drill.as_ref().is_some_and(|drill| drill.passed)))
    .then_some(Stop::Interrupted);
    BackendReport {
        backend: trial.backend.clone(),
        trial: trial.name.clone(),
        stopped: interrupted.or(outcome.err().map(|Stopped(stop, _)| stop)),
        erased: erased.is_ok(),
        profiles,
    }
}

/// When it returns, none of its gateways is running.
async fn try_profiles(
    trial: &Planned,
    options: &Options,
    reports: &mut [ProfileReport],
    progress: Progress<'_>,
) -> Result<(), Stopped> {
    let folder = TempDir::new().map_err(|why| Stopped(Stop::NoGatewayStarts, why.into()))?;
    let gateway = options.program.gateway(trial, folder.path(), &options.log);
    for (profile, report) in trial.profiles.iter().zip(reports) {
        report.run = Some(run_cases(&gateway, profile, options, progress).await?);
        options.unless_interrupted(Stop::Interrupted, async { Ok(()) }).await?;
        let drill_options = drill::Options {
            seed: rand::random::<u32>().into(),
            replicas: trial.replicas(),
            messages: options.messages,
            faults: FAULTS,
            evidence: options.evidence.clone(),
            queue_prefix: profile.queue_prefix.clone(),
            interrupt: options.interrupt.clone(),
            ..drill::Options::new(gateway.clone(), profile.card.clone())
        };
        let step = |step: &str| progress(&format!("{}: {step}", profile.card.name));
        let mut drilled = drill::drill(&drill_options, &step).await;
        // A gateway that does not start is reported with the end of its log on further lines.
        for problem in &mut drilled.problems {
            problem.truncate(problem.find('\n').unwrap_or(problem.len()));
        }
        report.drill = Some(drilled);
    }
    Ok(())
}

async fn run_cases(
    gateway: &GatewayCommand,
    profile: &Routed,
    options: &Options,
    progress: Progress<'_>,
) -> Result<crate::report::Report, Stopped> {
    let name = &profile.card.name;
    progress(&format!("{name}: waiting for a first queue"));
    let mut gateway =
        options.unless_interrupted(Stop::NoGatewayStarts, gateway.clone().start()).await?;
    let run_options = run::Options {
        evidence: options.evidence.clone(),
        queue_prefix: profile.queue_prefix.clone(),
        tolerate: profile.tolerate.clone(),
        filters: options.filters.clone(),
        timeout: options.timeout,
        interrupt: options.interrupt.clone(),
        ..run::Options::new(gateway.endpoint(), profile.card.clone())
    };
    let running = async {
        let set_up = first_queue(gateway.endpoint(), profile, options);
        options.unless_interrupted(Stop::NoQueueIsCreated, set_up).await?;
        let report =
            run::run(run_options, |it| progress(&format!("{name}: {} {}", it.outcome, it.name)));
        report.await.map_err(because(Stop::NoQueueIsCreated))
    };
    let report = running.await;
    if gateway.terminate().await.is_err() {
        gateway.kill().await.map_err(because(Stop::NoGatewayStarts))?;
    }
    report
}

/// Creates and deletes a queue, and tries again for as long as the gateway says that it is busy.
async fn first_queue(endpoint: &str, profile: &Routed, options: &Options) -> Result<()> {
    let (client, card, began) = (sqs_client(endpoint), &profile.card, Instant::now());
    let attributes = queue_attributes(card, visibility_near(card, 30)).into_iter();
    let attributes = attributes.map(|(name, value)| (name.into(), value)).collect();
    let create =
        client.create_queue().queue_name(queue_name(&profile.queue_prefix, card.queue_type));
    let create = create.set_attributes(Some(attributes));
    loop {
        match create.clone().send().await {
            Ok(created) => {
                return Ok(client
                    .delete_queue()
                    .set_queue_url(created.queue_url)
                    .send()
                    .await
                    .map(drop)?);
            }
            Err(error) => ensure!(
                error.raw_response().is_some_and(|it| it.status().as_u16() == 503)
                    && began.elapsed() < options.set_up_limit,
                "no queue could be created, and {} says why",
                options.log.display()
            ),
        }
        tokio::time::sleep(SET_UP_PAUSE).await;
    }
}
