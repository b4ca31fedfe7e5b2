//! Checks an endpoint against a card: what it declares works, and what it leaves out is refused.

mod answer;
mod case;
mod cases;
mod context;
mod creation;
mod finding;
mod probe;
mod queue;
mod topic;
mod watch;

use crate::fixture::DEFAULT_QUEUE_PREFIX;
use crate::report::{CaseResult, Outcome, Report, UNKNOWN_EVIDENCE};
use crate::sdk::{Credentials, sns_client_with, sqs_client_with};
use answer::CallError;
use anyhow::{Result, anyhow};
use case::Case;
use context::{Clients, Context};
use finding::{Finding, Undecided};
use futures::FutureExt;
use futures::future::OptionFuture;
use jiff::Timestamp;
use qferry_profiles::{Card, Tolerance};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{RwLock, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const CASES_AT_ONCE: usize = 16;
const ATTEMPTS: u32 = 3;
const MOST_DETAIL_CHARS: usize = 2_000;
pub const DEFAULT_TIMEOUT_SECONDS: u64 = 30;

pub struct Options {
    pub endpoint: String,
    pub card: Card,
    pub credentials: Credentials,
    pub evidence: String,
    pub queue_prefix: String,
    /// What the endpoint's route tolerates.
    pub tolerate: Vec<Tolerance>,
    /// Runs only the cases whose name holds one of these. With none, runs them all.
    pub filters: Vec<String>,
    /// Also runs the cases that take minutes.
    pub thorough: bool,
    /// Also runs SNS's cases.
    pub sns: bool,
    /// How late something that must happen may be.
    pub timeout: Duration,
    /// Ends the cases early. Their queues are still removed.
    pub interrupt: CancellationToken,
}

impl Options {
    pub fn new(endpoint: impl Into<String>, card: Card) -> Self {
        Self {
            endpoint: endpoint.into(),
            card,
            credentials: Credentials::default(),
            evidence: UNKNOWN_EVIDENCE.into(),
            queue_prefix: DEFAULT_QUEUE_PREFIX.into(),
            tolerate: Vec::new(),
            filters: Vec::new(),
            thorough: false,
            sns: false,
            timeout: Duration::from_secs(DEFAULT_TIMEOUT_SECONDS),
            interrupt: CancellationToken::new(),
        }
    }

    fn selects(&self, case: &Case) -> bool {
        let named = |filter: &String| case.name.contains(filter.as_str());
        case.applies_to(&self.card) && (self.filters.is_empty() || self.filters.iter().any(named))
    }

    /// Attempts are counted from 0, and each has longer than the last.
    fn case_limit(&self, attempt: u32) -> Duration {
        let first = Duration::from_secs(if self.thorough { 1_800 } else { 90 }) + 3 * self.timeout;
        first * (attempt + 1)
    }
}

/// Fails if a filter is in no SQS case's name, and then names the cases.
pub fn check_filters(filters: &[String]) -> Result<()> {
    let names: std::collections::BTreeSet<_> = cases::all().iter().map(|case| case.name).collect();
    let matches_none = |filter: &&String| !names.iter().any(|name| name.contains(filter.as_str()));
    if let Some(filter) = filters.iter().find(matches_none) {
        let names: Vec<_> = names.into_iter().collect();
        anyhow::bail!("no case has {filter:?} in its name; there are {}", names.join(", "));
    }
    Ok(())
}

/// Runs the card's cases, and tells `progress` of each as it ends. It fails if nothing answers.
pub async fn run(options: Options, progress: impl FnMut(&CaseResult)) -> Result<Report> {
    let started_at = Timestamp::now();
    let options = Arc::new(options);
    let Options { endpoint, credentials, card, .. } = &*options;
    let clients = (sqs_client_with(endpoint, credentials), sns_client_with(endpoint, credentials));
    let probing = probe::serving_profile(Context::new(clients.clone(), options.clone(), 0));
    let served_by = probing.await?;
    let cases = match served_by.as_ref().filter(|name| **name != card.name) {
        Some(other) => vec![probe::wrong_profile(&card.name, other, &options.queue_prefix)],
        None => run_side_by_side(&clients, &options, progress).await?,
    };
    Ok(Report {
        profile: card.name.clone(),
        served_by,
        evidence: options.evidence.clone(),
        summary: card.summary.clone(),
        endpoint: endpoint.clone(),
        harness_version: env!("CARGO_PKG_VERSION").into(),
        tolerate: options.tolerate.clone(),
        filters: options.filters.clone(),
        started_at,
        finished_at: Timestamp::now(),
        cases,
    })
}

async fn run_side_by_side(
    clients: &Clients,
    options: &Arc<Options>,
    mut progress: impl FnMut(&CaseResult),
) -> Result<Vec<CaseResult>> {
    let slots = Arc::new(Semaphore::new(CASES_AT_ONCE));
    // Each case shares this from the start, so a last attempt waits for all the others.
    let all = Arc::new(RwLock::new(()));
    let mut cases = Vec::new();
    let of_sns = if options.sns { cases::sns::all() } else { Vec::new() };
    let selected = cases::all().into_iter().chain(of_sns).filter(|case| options.selects(case));
    for (position, case) in selected.enumerate() {
        let (clients, options, slots) = (clients.clone(), options.clone(), slots.clone());
        let (shared, all) = (Arc::clone(&all).read_owned().await, Arc::clone(&all));
        cases.push(async move {
            let slot = if case.lengthy { None } else { slots.acquire().await.ok() };
            let alone = async {
                drop((slot, shared));
                all.write().await
            };
            (position, decide(&case, &clients, &options, alone).await)
        });
    }
    let mut running: JoinSet<_> = cases.into_iter().collect();
    let mut results = Vec::new();
    while let Some(ended) = running.join_next().await {
        let (position, result) = ended?;
        progress(&result);
        results.push((position, result));
    }
    results.sort_by_key(|(position, _)| *position);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

async fn decide(
    case: &Case,
    clients: &Clients,
    options: &Arc<Options>,
    alone: impl Future,
) -> CaseResult {
    let started = Instant::now();
    let (mut number, mut setback) = (0, None);
    let mut alone = Some(alone);
    let ended = loop {
        // The run's own load may be what set the case back, so its last attempt is made alone.
        let _alone = OptionFuture::from(alone.take_if(|_| number + 1 == ATTEMPTS)).await;
        let ended = attempt(case, Context::new(clients.clone(), options.clone(), number)).await;
        number += 1;
        match ended {
            Err(error) if number < ATTEMPTS && is_setback(&error) => {
                setback = Some(format!("(attempt {number} was given up: {error:#})"));
                sleep(Duration::from_secs(number.into())).await;
            }
            ended => break ended,
        }
    };
    let (outcome, detail) = match ended {
        Ok(Finding::AsSqs) => (Outcome::Passed, String::new()),
        Ok(Finding::Refused(answer)) => (Outcome::RefusedAsDeclared, answer),
        Err(error) => match error.downcast_ref() {
            Some(Undecided::Skip(reason)) => (Outcome::Skipped, reason.clone()),
            _ => (Outcome::Failed, format!("{error:#}")),
        },
    };
    let detail = format!("{detail} {}", setback.unwrap_or_default());
    CaseResult {
        name: case.name.into(),
        outcome,
        claim: case.claim.into(),
        detail: detail.trim().chars().take(MOST_DETAIL_CHARS).collect(),
        seconds: started.elapsed().as_millis() as f64 / 1e3,
    }
}

/// A case that met slowness or overload has no verdict, so it is run again on new queues.
fn is_setback(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Undecided::TooSlow | Undecided::TooLong(_)))
        || error.downcast_ref().is_some_and(CallError::is_overload)
}

async fn attempt(case: &Case, cx: Context) -> Result<Finding> {
    let limit = cx.options.case_limit(cx.attempt);
    let bounded = timeout(limit, case.start(cx.clone()))
        .map(|ended| ended.unwrap_or_else(|_| Err(Undecided::TooLong(limit).into())));
    let ended = cx.options.interrupt.run_until_cancelled(bounded).await;
    let ended = ended.unwrap_or_else(|| Err(anyhow!("the run was interrupted")));
    let remaining = cx.clean_up().await.join(", ");
    match ended {
        _ if remaining.is_empty() => ended,
        Ok(_) => Err(anyhow!("its queues could not be removed: {remaining}")),
        Err(error) => Err(anyhow!("{error:#} (queues that may remain: {remaining})")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_profiles::Library;

    /// The case makes no call, so nothing listens at the endpoint.
    async fn decided(case: Case) -> CaseResult {
        let card = Card::clone(Library::built_in().get("sqlite-classic").unwrap());
        let options = Options::new("http://127.0.0.1:1", card);
        let Options { endpoint, credentials, .. } = &options;
        let clients =
            (sqs_client_with(endpoint, credentials), sns_client_with(endpoint, credentials));
        decide(&case, &clients, &Arc::new(options), async {}).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_case_is_given_longer_and_one_that_never_ends_fails() {
        let slow = |_| sleep(Duration::from_secs(200)).map(|()| Ok(Finding::AsSqs));
        let result = decided(Case::new("slow", slow, "")).await;
        assert_eq!(result.outcome, Outcome::Passed);
        assert_eq!(result.detail, "(attempt 1 was given up: the case did not end in 180s)");

        let result = decided(Case::new("endless", |_| std::future::pending(), "")).await;
        assert_eq!(result.outcome, Outcome::Failed);
        assert!(result.detail.starts_with("the case did not end in 540s"), "{}", result.detail);
    }
}
