//! Waiting for moves, and keeping a request to finish alive meanwhile.

use super::display::Display;
use super::subject::{Standing, Subject};
use crate::cli::gateway::Trouble;
use anyhow::Context;
use qferry_api::admin::plans::PlanAction;
use qferry_contract::timing::STALE_WRITES;
use qferry_moves::finish;
use qferry_moves::report::{Phase, Reports};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

/// The pause between looks grows with the number of moves, since each costs the gateway two reads.
const POLL_PERIOD: Duration = Duration::from_millis(250);
const PAUSE_PER_MOVE: Duration = Duration::from_millis(4);

/// How long it watches for a gateway that has stopped answering.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(300);

/// How long it watches moves that all have stuck messages, and copy nothing else.
const STUCK_TIMEOUT: Duration = Duration::from_secs(5);

/// A command that is killed outright cannot withdraw its request, which then lapses after this long.
const REQUEST_SECONDS: u32 = 5;

pub struct Finishing {
    pub timeout: Duration,
    /// The same command began the moves, so the time-out leaves out their copying.
    pub starts_when_copied: bool,
    pub keep_inlet: bool,
    pub close_inlet: bool,
}

pub async fn until_copied(
    subject: &Subject<'_>,
    mut standing: Standing,
) -> anyhow::Result<Standing> {
    watch(subject, &mut standing, Phase::Sweeping)
        .await
        .context("the move goes on in the gateway")?;
    Ok(standing)
}

/// Also says why the moves did not end, if they did not.
pub async fn finish(
    subject: &mut Subject<'_>,
    mut standing: Standing,
    how: Finishing,
) -> anyhow::Result<(Standing, Option<String>)> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let request = finish::Request {
        seconds: REQUEST_SECONDS,
        keep_inlet: how.keep_inlet,
        ..Default::default()
    };
    if subject.is_plan() {
        subject.ask_of_plan(PlanAction::Finish(request.clone())).await?;
    } else {
        let action = if how.close_inlet { "/close-inlet" } else { "/finish" };
        standing = subject.post::<Reports>(action, &request).await?.into();
    }
    let subject = &*subject;
    let renew = async |seconds| {
        subject
            .gateway
            .post::<()>("/api/finishes", &finish::Request { seconds, ..request.clone() })
            .await
    };
    let renewing = async {
        loop {
            // The watch reports a gateway that does not answer.
            let _ = renew(REQUEST_SECONDS).await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    let watching = async {
        if how.starts_when_copied {
            watch(subject, &mut standing, Phase::Sweeping).await?;
        }
        let seconds = how.timeout.as_secs();
        match tokio::time::timeout(how.timeout, watch(subject, &mut standing, Phase::Done)).await {
            Ok(watched) => watched.map(|()| None),
            Err(_) => Ok(Some(format!("the finish timed out after {seconds} s"))),
        }
    };
    let stopped = tokio::select! {
        watched = watching => watched,
        _ = interrupt.recv() => Ok(Some("the finish was interrupted".into())),
        _ = terminate.recv() => Ok(Some("the finish was interrupted".into())),
        never = renewing => never,
    };
    // If this fails, the request lapses.
    let _ = renew(0).await;
    let stopped = stopped?;
    if stopped.is_some() {
        standing = once_settled(subject, standing, how.close_inlet).await;
    }
    let shortfall = shortfall(&standing, stopped, how.close_inlet);
    Ok((standing, shortfall))
}

fn shortfall(standing: &Standing, stopped: Option<String>, closes_inlet: bool) -> Option<String> {
    let Standing { reports: Reports { moves, inlets, .. }, not_begun, .. } = standing;
    let is_done = moves.iter().all(|report| report.phase == Phase::Done);
    if closes_inlet && !(is_done && inlets.is_empty()) {
        let why = stopped.unwrap_or("the request lapsed".into());
        Some(format!("{why}. The inlet stays open"))
    } else if let Some(why) = stopped.filter(|_| !is_done) {
        Some(format!("{why}. It takes no effect later, and the source is swept as before"))
    } else if !not_begun.is_empty() {
        Some("the plan is not finished, since some of its queues have not begun to move".into())
    } else {
        moves.is_empty().then(|| "there is no move to finish".into())
    }
}

/// A move that was retiring when the request was withdrawn either ends, or goes back to what it was.
/// This waits to see which, and keeps what each move was last waiting for.
async fn once_settled(
    subject: &Subject<'_>,
    mut standing: Standing,
    closes_inlet: bool,
) -> Standing {
    let began = Instant::now();
    while began.elapsed() < STALE_WRITES {
        let Ok(mut newer) = subject.standing().await else { break };
        for (report, earlier) in newer.reports.moves.iter_mut().zip(&mut standing.reports.moves) {
            if report.phase != Phase::Done && report.queue == earlier.queue {
                report.progress.waiting =
                    report.progress.waiting.take().or(earlier.progress.waiting.take());
            }
        }
        standing = newer;
        let is_settled =
            |phase| if closes_inlet { phase == Phase::Done } else { phase != Phase::Retiring };
        if standing.reports.moves.iter().all(|report| is_settled(report.phase)) {
            break;
        }
        sleep(POLL_PERIOD).await;
    }
    standing
}

/// Keeps `standing` current until every move has reached `goal`, or only stuck ones have not.
async fn watch(subject: &Subject<'_>, standing: &mut Standing, goal: Phase) -> anyhow::Result<()> {
    let mut display = Display::new()?;
    let (mut answered_at, mut advanced_at) = (Instant::now(), Instant::now());
    loop {
        // A move from SQL has no sweep, and is waited for until it is done.
        let has_arrived = |phase| phase == Phase::Done || phase == goal;
        let pending: Vec<_> =
            standing.reports.moves.iter().filter(|it| !has_arrived(it.phase)).collect();
        let has_more_waves =
            goal != Phase::Done && standing.plan.as_ref().is_some_and(|plan| plan.is_running());
        if display.show(standing, &pending) {
            advanced_at = Instant::now();
        }
        let is_over = match pending.is_empty() {
            true => !has_more_waves,
            false => {
                pending.iter().all(|it| !it.progress.stuck.is_empty())
                    && advanced_at.elapsed() > STUCK_TIMEOUT
            }
        };
        if is_over {
            return Ok(());
        }
        sleep(POLL_PERIOD + PAUSE_PER_MOVE * standing.reports.moves.len().min(1000) as u32).await;
        match subject.standing().await {
            Ok(newer) => (*standing, answered_at) = (newer, Instant::now()),
            Err(Trouble::Passing(why)) if answered_at.elapsed() < OUTAGE_TIMEOUT => {
                standing
                    .reports
                    .moves
                    .iter_mut()
                    .for_each(|it| it.progress.paused = Some(why.clone()));
            }
            Err(trouble) => return Err(trouble.into()),
        }
    }
}
