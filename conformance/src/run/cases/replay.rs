//! Repeating a FIFO receive by its attempt id.

use super::prelude::*;
use qferry_profiles::Tolerance;

pub fn cases() -> Vec<Case> {
    let cases = [
        Case::new("replay/same-claims", same_claims, "A retry gets the same message and handle."),
        Case::new("replay/restarts-timeout", restarts_timeout, "A retry restarts the timeout."),
        Case::new("replay/after-delete", after_delete, "A retry never revives a deleted message."),
    ];
    cases.into_iter().map(Case::fifo).collect()
}

async fn attempt(queue: &Queue, id: &str) -> Answer<Vec<Delivery>> {
    // An empty answer may be remembered under the id too, so there is one long poll and no loop.
    queue.receive_with(|ask| ask.receive_request_attempt_id(id).wait_time_seconds(5)).await
}

async fn attempt_for_one(queue: &Queue) -> Result<Delivery> {
    let mut found = attempt(queue, "attempt").await?;
    same_messages(&found, &["one"])?;
    found.pop().context("the attempt got nothing")
}

fn replays(cx: &Context) -> Result<()> {
    promised(cx.card().replay.receive_attempts, "replay.receive_attempts")
}

async fn same_claims(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    queue.send("one").await?;
    queue.until_visible(1).await?;
    if !cx.card().replay.receive_attempts {
        if cx.options.tolerate.contains(&Tolerance::AttemptIdsWithoutReplay) {
            attempt_for_one(&queue).await?;
            return Ok(Finding::Refused("tolerated: the id is accepted, without replay".into()));
        }
        let finding = refused(cx.card(), attempt(&queue, "attempt").await, "an attempt id", &[])?;
        queue.take_untouched("one").await?;
        return Ok(finding);
    }
    let first = attempt_for_one(&queue).await?;
    let retry = attempt_for_one(&queue).await.context("the retry")?;
    ensure!(retry.handle() == first.handle(), "the retry got another receipt handle");
    let stranger = attempt(&queue, "another-attempt").await?;
    retry.still_held()?;
    ensure!(stranger.is_empty(), "another attempt id got {:?}", bodies(&stranger));
    queue.settle(&first).await?;
    Ok(Finding::AsSqs)
}

async fn restarts_timeout(cx: Context) -> Result<Finding> {
    replays(&cx)?;
    let queue = cx.brief_queue().await?;
    queue.send("one").await?;
    queue.until_visible(1).await?;
    let first = attempt_for_one(&queue).await?;
    sleep_until(first.asked + first.visibility / 2).await;
    let retry = attempt_for_one(&queue).await.context("the retry")?;
    if retry.handle() != first.handle() {
        first.still_held()?;
        bail!("the retry got another receipt handle");
    }
    queue.take_after("one", retry.hidden_until()).await?;
    Ok(Finding::AsSqs)
}

async fn after_delete(cx: Context) -> Result<Finding> {
    replays(&cx)?;
    let queue = cx.queue().await?;
    queue.send("one").await?;
    queue.until_visible(1).await?;
    queue.settle(&attempt_for_one(&queue).await?).await?;
    // SQS does not say whether such a retry fails or finds nothing.
    match attempt(&queue, "attempt").await {
        Ok(found) => ensure!(found.is_empty(), "the retry got the deleted {:?}", bodies(&found)),
        Err(error) => ensure!(error.sender_fault, error),
    }
    Ok(Finding::AsSqs)
}
