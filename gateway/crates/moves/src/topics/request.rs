//! Checking and beginning the moves of topics, and saying how they stand.

use super::task::{PREFIX, TopicTask, key_of};
use crate::job::Job;
use crate::rejection::{Rejection, Result, refuse_if_any};
use crate::state::{MOST_MOVES, Moves};
use qferry_contract::KeyValueStore;
use qferry_control::records::{TopicStage, read_record};
use qferry_engine::topics::LiveTopic;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TopicRequest {
    pub to: String,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub struct TopicReports {
    pub topics: Vec<TopicReport>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TopicReport {
    pub name: String,
    pub arn: String,
    /// The backend that takes its publishes.
    pub backend: String,
    pub subscriptions: usize,
    /// `None` unless it is moving.
    pub moving_to: Option<String>,
    pub stage: Option<TopicStage>,
    /// How many notifications and archived messages its running move has copied.
    pub copied: u64,
    /// Why its move is not advancing.
    pub paused: Option<String>,
}

/// Begins a move of each topic that needs one. A refusal comes before any change.
pub async fn begin(
    moves: &Moves,
    topics: &[Arc<LiveTopic>],
    request: &TopicRequest,
) -> Result<TopicReports> {
    moves.refuse_if_passive()?;
    let (store, to) = (&moves.catalog.store, &request.to);
    check_target(moves, to).await?;
    let standing = reports(moves, topics).await?;
    let elsewhere = standing.iter().filter_map(|it| {
        let other = it.moving_to.as_ref().filter(|other| *other != to)?;
        Some(format!("Topic {} is moving to {other}. Wait until that is done.", it.name))
    });
    refuse_if_any(&elsewhere.collect::<Vec<_>>())?;

    let must_move =
        |it: &&Arc<LiveTopic>| it.record.placement.backend != *to || it.record.moving.is_some();
    let moving: Vec<_> = topics.iter().filter(must_move).collect();
    let mut jobs = store.entries_with_prefix(PREFIX).await?;
    jobs.extend(moving.iter().map(|it| (key_of(it.record.placement.id), String::new())));
    if jobs.len() > MOST_MOVES {
        return Err(Rejection::Refused(format!(
            "At most {MOST_MOVES} topics move at once, and this would make {}. Use a narrower pattern.",
            jobs.len()
        )));
    }
    let notes = notes(moves, &moving, to);
    if request.dry_run {
        return Ok(TopicReports { topics: standing, notes });
    }
    for LiveTopic { record, .. } in moving.into_iter().map(|it| &**it) {
        let (topic, topic_id) = (record.name.clone(), record.placement.id);
        let task =
            TopicTask { topic, topic_id, to: to.clone(), cursor: None, copied: 0, paused: None };
        // A job that is there already goes on.
        store.swap(&key_of(topic_id), None, &Job::entry(task)).await?;
    }
    moves.wake_signal.notify_one();
    Ok(TopicReports { topics: reports(moves, topics).await?, notes })
}

async fn check_target(moves: &Moves, to: &str) -> Result<()> {
    let catalog = &moves.catalog;
    catalog.router().backend(to).map_err(Rejection::Refused)?;
    let backend = catalog.backends.get(to)?;
    if !backend.cards.iter().any(|card| card.capabilities.topics) {
        return Err(Rejection::Refused(format!("Backend {to} cannot hold topics.")));
    }
    if backend.is_embedded() && catalog.store.is_shared() {
        return Err(Rejection::Refused(format!(
            "Replicas cannot share a topic on {to}, which is SQLite."
        )));
    }
    let answer = backend.call(false, |it| it.ping()).await;
    answer.map_err(|error| Rejection::Outage(format!("Backend {to} cannot be used: {error}")))
}

fn notes(moves: &Moves, moving: &[&Arc<LiveTopic>], to: &str) -> Vec<String> {
    let for_new = moves.topics.backend_for_new();
    let pauses = moving
        .iter()
        .any(|it| it.settings.is_fifo())
        .then(|| "Publishes to a FIFO topic wait for about 12 s during its move.".to_owned());
    let stays = (for_new != to)
        .then(|| format!("New topics are created on {for_new} until [sns] backend names {to}."));
    pauses.into_iter().chain(stays).collect()
}

/// A topic that has been deleted meanwhile is left out.
pub async fn reports(moves: &Moves, topics: &[Arc<LiveTopic>]) -> Result<Vec<TopicReport>> {
    // The jobs are read first, so that a topic whose job has gone shows where that left it.
    let jobs = moves.catalog.store.entries_with_prefix(PREFIX).await?;
    moves.topics.renew(true).await.map_err(|error| Rejection::Outage(error.message))?;
    let mut reports = Vec::new();
    for topic in topics.iter().filter_map(|it| moves.topics.known(&it.record.name)) {
        let record = &topic.record;
        let job =
            jobs.get(&key_of(record.placement.id)).map(|it| read_record::<Job<TopicTask>>(it));
        let (task, moving) = (job.transpose()?.map(|job| job.state), record.moving.as_ref());
        reports.push(TopicReport {
            name: record.name.to_string(),
            arn: topic.arn.clone(),
            backend: record.placement.backend.clone(),
            subscriptions: record.subscriptions.len(),
            moving_to: moving.map(|it| &it.to).or(task.as_ref().map(|it| &it.to)).cloned(),
            stage: moving.map(|it| it.stage),
            copied: task.as_ref().map_or(0, |it| it.copied),
            paused: task.and_then(|it| it.paused),
        });
    }
    Ok(reports)
}
