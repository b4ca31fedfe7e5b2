//! Copying a topic's archive into an outbox. Any replica may take the next step.

use super::SubscriptionSettings;
use super::publish::sealer;
use super::registry::{LiveSubscription, LiveTopic};
use super::sieve::sift;
use crate::catalog::Replay;
use crate::sqs::Service;
use crate::sqs::error::{Code, Result, invalid};
use qferry_contract::timing::{LEASE, STALE_WRITES, micros};
use qferry_contract::{Claim, Ingested, KeyValueStore, Message, Micros};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use uuid::Uuid;

const STEP: usize = 200;

/// A publish that was answered had been stored within this long of its `Timestamp`.
const LAG: Micros = micros(STALE_WRITES);

#[derive(Serialize, Deserialize)]
struct Progress {
    replay: Uuid,
    /// The last message that was copied.
    after: (Micros, Uuid),
    done: bool,
}

/// The replay that these settings ask for, starting now.
pub fn begin(
    service: &Service,
    topic: &LiveTopic,
    settings: &SubscriptionSettings,
) -> Result<Option<Replay>> {
    let Some((from, until)) = settings.replay else { return Ok(None) };
    if topic.settings.archive_days.is_none() {
        return Err(invalid("ReplayPolicy needs a topic with an ArchivePolicy."));
    }
    // Until then, another replica may publish without knowing of this subscription.
    let lease = if service.config.control.is_some() { micros(LEASE) } else { 0 };
    Ok(Some(Replay {
        id: Uuid::new_v4(),
        from,
        until: until.unwrap_or(service.sns.clock.now() + lease),
    }))
}

async fn progress(
    service: &Service,
    subscription: &LiveSubscription,
    replay: &Replay,
) -> Result<(Option<String>, Option<Progress>)> {
    let note = service
        .catalog
        .store
        .read(&[subscription.record.outbox.replay_key()])
        .await?
        .pop()
        .flatten();
    let progress = note.as_deref().and_then(|note| serde_json::from_str::<Progress>(note).ok());
    Ok((note, progress.filter(|progress| progress.replay == replay.id)))
}

pub async fn status(
    service: &Service,
    subscription: &LiveSubscription,
) -> Result<Option<&'static str>> {
    let Some(replay) = &subscription.record.replay else { return Ok(None) };
    Ok(Some(match progress(service, subscription, replay).await?.1 {
        None => "Pending",
        Some(Progress { done: false, .. }) => "In progress",
        Some(_) => "Completed",
    }))
}

pub enum Step {
    Copied,
    /// All that there is has been copied, and the replay's end is still to come.
    CaughtUp,
    Done,
}

pub async fn step(
    service: &Service,
    topic: &LiveTopic,
    subscription: &Arc<LiveSubscription>,
    replay: &Replay,
) -> Result<Step> {
    let (note, progress) = progress(service, subscription, replay).await?;
    // The archive is in the order of the store's clock, and a `Timestamp` is by the gateway's.
    let now = service.catalog.store.timestamp(service.catalog.store.now().await?);
    let skew = now - service.sns.clock.now();
    let mut progress = progress.unwrap_or(Progress {
        replay: replay.id,
        after: (replay.from + skew - LAG, Uuid::nil()),
        done: false,
    });
    if progress.done {
        return Ok(Step::Done);
    }
    let (backend, end) = (&topic.shared.traffic.backend, replay.until + skew + LAG);
    // Until the last publish of the replay has ended, one may yet appear among the newest.
    let settled = if end < now { end } else { now - LAG };
    let page = Claim::BYTE_BUDGET as usize;
    let _room = backend.budget.background.take(page, page, page).await?;
    let mut found = backend.call(true, |to| to.browse(&topic.native, progress.after, STEP)).await?;
    found.retain(|message| message.sent_at <= settled);
    match found.last() {
        Some(last) => progress.after = (last.sent_at, last.id),
        None if end < now => progress.done = true,
        None => return Ok(Step::CaughtUp),
    }
    let copies = copies(service, topic, subscription, replay, found).await?;
    backend.call(true, |to| to.ingest(&subscription.outbox, &copies)).await?;
    let new = serde_json::to_string(&progress).map_err(|why| Code::Internal.because(why))?;
    service
        .catalog
        .store
        .swap(&subscription.record.outbox.replay_key(), note.as_deref(), &new)
        .await?;
    Ok(Step::Copied)
}

/// A `Timestamp` shows whole milliseconds, and a replay that ends at it includes the message.
fn covers(replay: &Replay, published_at: Micros) -> bool {
    replay.from <= published_at && published_at - published_at % 1000 <= replay.until
}

/// A copy's id follows from the replay's, so that a repeated step adds nothing.
async fn copies(
    service: &Service,
    topic: &LiveTopic,
    subscription: &Arc<LiveSubscription>,
    replay: &Replay,
    archived: Vec<Message>,
) -> Result<Vec<Ingested>> {
    let (sealer, mut copies) = (sealer(service, topic).await?, Vec::new());
    for message in archived {
        let mut content = match service.keys.open(&message.envelope).await {
            Ok(content) => content,
            Err(why) if why.is_sound() => return Err(Code::Unavailable.because(why)),
            Err(why) => {
                tracing::error!(topic = topic.record.name, id = %message.id, %why, "a message cannot be replayed");
                continue;
            }
        };
        let mut notice = content.notice.take().unwrap_or_default();
        if covers(replay, notice.published_at)
            && !sift(vec![subscription], &content, &notice).await?.0.is_empty()
        {
            notice.replayed = true;
            content.notice = Some(notice);
            let (id, sent_at) =
                (Uuid::new_v5(&replay.id, message.id.as_bytes()), service.sns.clock.now());
            let message = Message { id, sent_at, envelope: sealer.seal(&content)?, ..message };
            copies.push(Ingested { message, not_before: None });
        }
    }
    Ok(copies)
}
