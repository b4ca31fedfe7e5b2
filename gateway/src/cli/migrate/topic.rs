//! `qferry migrate --topic`.

use crate::cli::gateway::{Gateway, Trouble};
use crate::cli::output::{Output, columns};
use anyhow::{Context, bail};
use qferry_moves::topics::request::{TopicReport, TopicReports, TopicRequest};
use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const POLL_PERIOD: Duration = Duration::from_millis(500);

/// How long the gateway may be out of reach, or every move paused, before the command gives up.
const PATIENCE: Duration = Duration::from_secs(300);

/// A topic's name or ARN, or a pattern of those.
pub fn pattern(text: &str) -> Result<String, String> {
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.*?".contains(&byte));
    let has_name = text.bytes().any(|byte| byte != b'.');
    (is_plain && has_name)
        .then(|| text.into())
        .ok_or_else(|| "it must be a topic's name or ARN, with * and ? as wildcards".into())
}

/// Without a request, it shows where the topics are.
pub async fn run(
    gateway: &Gateway,
    pattern: &str,
    request: Option<TopicRequest>,
    output: &Output,
) -> anyhow::Result<ExitCode> {
    let path = format!("/api/topic-moves/{}", pattern.replace('?', "%3F"));
    let mut reports: TopicReports = match &request {
        Some(request) => gateway.post(&path, request).await?,
        None => gateway.get(&path).await?,
    };
    let planned = request.as_ref().filter(|it| it.dry_run).map(|it| it.to.as_str());
    let mut fell_short = false;
    if let Some(TopicRequest { to, dry_run: false }) = &request {
        reports.notes.iter().for_each(|note| eprintln!("{note}"));
        let asked: BTreeSet<_> = reports.topics.iter().map(|it| it.arn.clone()).collect();
        reports =
            until_done(gateway, &path, &asked).await.context("the move goes on in the gateway")?;
        for topic in reports.topics.iter().filter(|it| it.backend != *to) {
            eprintln!("qferry: another command has moved {} to {}", topic.name, topic.backend);
            fell_short = true;
        }
    }
    output.print(&reports, |it| as_lines(it, planned))?;
    Ok(if fell_short { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A topic that was created since the request is not among those `asked` for.
async fn until_done(
    gateway: &Gateway,
    path: &str,
    asked: &BTreeSet<String>,
) -> anyhow::Result<TopicReports> {
    let (mut advanced_at, mut told) = (Instant::now(), String::new());
    loop {
        let obstacle = match gateway.get::<TopicReports>(path).await {
            Ok(mut reports) => {
                reports.topics.retain(|it| asked.contains(&it.arn));
                let moving: Vec<_> =
                    reports.topics.iter().filter(|it| it.moving_to.is_some()).collect();
                let Some(first) = moving.first() else { return Ok(reports) };
                let why =
                    first.paused.as_ref().filter(|_| moving.iter().all(|it| it.paused.is_some()));
                why.map(|why| format!("the move of {} is paused: {why}", first.name))
            }
            Err(Trouble::Passing(why)) => Some(why),
            Err(refusal) => return Err(refusal.into()),
        };
        match obstacle {
            None => advanced_at = Instant::now(),
            Some(why) if advanced_at.elapsed() > PATIENCE => bail!(why),
            Some(why) if why != told => {
                eprintln!("{why}");
                told = why;
            }
            Some(_) => {}
        }
        sleep(POLL_PERIOD).await;
    }
}

fn as_lines(reports: &TopicReports, planned: Option<&str>) -> Vec<String> {
    let row = |it: &TopicReport| {
        let standing = match (&it.moving_to, &it.paused, planned.filter(|to| *to != it.backend)) {
            (Some(to), Some(why), _) => format!("moving to {to}, paused: {why}"),
            (Some(to), None, _) => format!("moving to {to}, {} messages copied", it.copied),
            (None, _, Some(to)) => format!("would move to {to}"),
            (None, _, None) => String::new(),
        };
        [it.name.clone(), it.backend.clone(), it.subscriptions.to_string(), standing]
    };
    let heading = ["TOPIC", "BACKEND", "SUBSCRIPTIONS", ""].map(String::from);
    [columns([heading].into_iter().chain(reports.topics.iter().map(row))), reports.notes.clone()]
        .concat()
}
