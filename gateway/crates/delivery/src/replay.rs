//! Copying a topic's archive into an outbox. Any replica may take the next step.

use crate::context::Context;
use crate::filtering::partition_by_filter;
use qferry_contract::timing::{LEASE, STALE_WRITES, micros};
use qferry_contract::{Claim, Ingested, KeyValueStore, Message, Micros, random};
use qferry_control::records::Replay;
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::error::{Code, Result, invalid};
use qferry_rules::sns::subscription::SubscriptionSettings;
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
    context: &Context,
    topic: &LiveTopic,
    settings: &SubscriptionSettings,
) -> Result<Option<Replay>> {
    let Some((from, until)) = settings.replay else { return Ok(None) };
    if topic.settings.archive_days.is_none() {
        return Err(invalid("ReplayPolicy needs a topic with an ArchivePolicy."));
    }
    // For up to a lease, another replica may publish without knowing of this subscription, so the
    // replay covers that time too.
    let lease = if context.catalog.store.is_shared() { micros(LEASE) } else { 0 };
    Ok(Some(Replay { id: random::id(), from, until: until.unwrap_or(context.clock.now() + lease) }))
}

async fn progress(
    context: &Context,
    subscription: &LiveSubscription,
    replay: &Replay,
) -> Result<(Option<String>, Option<Progress>)> {
    let entry = context
        .catalog
        .store
        .read(&[subscription.record.outbox.replay_key()])
        .await?
        .pop()
        .flatten();
    let progress = entry.as_deref().and_then(|entry| serde_json::from_str::<Progress>(entry).ok());
    Ok((entry, progress.filter(|progress| progress.replay == replay.id)))
}

pub async fn status(
    context: &Context,
    subscription: &LiveSubscription,
) -> Result<Option<&'static str>> {
    let Some(replay) = &subscription.record.replay else { return Ok(None) };
    Ok(Some(match progress(context, subscription, replay).await?.1 {
        None => "Pending",
        Some(Progress { done: false, .. }) => "In progress",
        Some(_) => "Completed",
    }))
}

pub(crate) enum Step {
    Copied,
    /// All that there is has been copied, and the replay's end is still to come. Or the topic is
    /// moving, and its archive is not whole yet.
    CaughtUp,
    Done,
}

pub(crate) async fn step(
    context: &Context,
    topic: &LiveTopic,
    subscription: &Arc<LiveSubscription>,
    replay: &Replay,
) -> Result<Step> {
    let (entry, progress) = progress(context, subscription, replay).await?;
    // The archive is ordered by the store's clock, while a message's `Timestamp` is by a gateway's
    // clock.
    let now = context.catalog.store.timestamp(context.catalog.store.now().await?);
    let skew = now - context.clock.now();
    let mut progress = progress.unwrap_or(Progress {
        replay: replay.id,
        after: (replay.from + skew - LAG, Uuid::nil()),
        done: false,
    });
    if progress.done {
        return Ok(Step::Done);
    }
    if topic.record.moving.is_some() {
        return Ok(Step::CaughtUp);
    }
    // A move copies the outbox once no call that rests on the earlier record can succeed.
    let deadline = topic.native.lease.deadline();
    let (backend, end) = (&topic.state.client.backend, replay.until + skew + LAG);
    // A publish that is still in progress may yet add a message among the newest, so those wait for
    // a later step.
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
    let copies = copies(context, topic, subscription, replay, found).await?;
    backend.call_by(deadline, true, |to| to.ingest(&subscription.outbox, &copies)).await?;
    let new = serde_json::to_string(&progress).map_err(|why| Code::Internal.because(why))?;
    context
        .catalog
        .store
        .swap(&subscription.record.outbox.replay_key(), entry.as_deref(), &new)
        .await?;
    Ok(Step::Copied)
}

/// A `Timestamp` shows whole milliseconds, and a replay that ends at it includes the message.
fn covers(replay: &Replay, published_at: Micros) -> bool {
    replay.from <= published_at && published_at - published_at % 1000 <= replay.until
}

/// A copy's id is derived from the replay's, so that repeating a step adds no duplicates.
async fn copies(
    context: &Context,
    topic: &LiveTopic,
    subscription: &Arc<LiveSubscription>,
    replay: &Replay,
    archived: Vec<Message>,
) -> Result<Vec<Ingested>> {
    let (sealer, mut copies) = (context.keys.sealer_for_topic(&topic.settings).await?, Vec::new());
    for message in archived {
        let mut content = match context.keys.open(&message.envelope).await {
            Ok(content) => content,
            Err(why) if why.is_sound() => return Err(Code::Unavailable.because(why)),
            Err(why) => {
                tracing::error!(topic = %topic.record.name, id = %message.id, %why, "a message cannot be replayed");
                continue;
            }
        };
        let mut notice = content.notice.take().unwrap_or_default();
        if covers(replay, notice.published_at)
            && !partition_by_filter(vec![subscription], &content, &notice).await?.0.is_empty()
        {
            notice.replayed = true;
            content.notice = Some(notice);
            let (id, sent_at) =
                (Uuid::new_v5(&replay.id, message.id.as_bytes()), context.clock.now());
            let message = Message { id, sent_at, envelope: sealer.seal(&content)?, ..message };
            copies.push(Ingested { message, not_before: None });
        }
    }
    Ok(copies)
}
