//! Sending, receiving and deleting.

use super::prelude::*;
use futures::future::try_join_all;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use uuid::Uuid;

pub fn cases() -> Vec<Case> {
    vec![
        Case::new(
            "delivery/round-trip",
            round_trip,
            "A message arrives, and a delete is for good.",
        ),
        Case::new("delivery/nothing-lost", nothing_lost, "Every acknowledged send arrives once."),
        Case::new(
            "delivery/message-ids",
            message_ids,
            "Ids are distinct UUIDs, the same on receipt.",
        ),
        Case::new("delivery/competing-consumers", competing, "Consumers never share a message."),
        Case::new(
            "delivery/long-poll-wakes",
            poll_wakes,
            "A send ends a long poll that is waiting.",
        ),
        Case::new(
            "delivery/long-poll-waits",
            poll_waits,
            "An empty long poll takes its full time.",
        ),
    ]
}

async fn round_trip(cx: Context) -> Result<Finding> {
    let queue = cx.brief_queue().await?;
    queue.send("one").await?;
    let delivery = queue.take("one").await?;
    queue.settle(&delivery).await?;
    lapse(&delivery).await;
    queue.stays_empty("it was deleted").await?;
    Ok(Finding::AsSqs)
}

async fn nothing_lost(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    let (single, batched) = (numbered("single", 10), numbered("batched", 20));
    try_join_all(single.iter().map(|body| queue.send(body))).await?;
    queue.send_all(&batched).await?;
    queue.holds_only(&[single, batched].concat()).await?;
    Ok(Finding::AsSqs)
}

async fn message_ids(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    let single = queue.send("single").await?.message_id.unwrap_or_default();
    let batch = queue.try_batch(vec![queue.entry("0"), queue.entry("1")]).await??;
    let mut sent = HashSet::from([("single", single.as_str())]);
    sent.extend(batch.successful().iter().map(|entry| (entry.id(), entry.message_id())));
    for (_, id) in &sent {
        let canonical = Uuid::try_parse(id).is_ok_and(|uuid| uuid.to_string() == *id);
        ensure!(canonical, "the message id {id:?} is not a canonical UUID");
    }
    let distinct: HashSet<_> = sent.iter().map(|(_, id)| id).collect();
    ensure!(distinct.len() == 3, "three sends were answered with {sent:?}");
    let found = queue.hold(3).await?;
    let received: HashSet<_> = found.iter().map(|one| (one.body(), one.id())).collect();
    ensure!(received == sent, "sent {sent:?}, but received {received:?}");
    Ok(Finding::AsSqs)
}

async fn competing(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    let sent = numbered("job", 40);
    queue.send_all(&sent).await?;
    let seen = AtomicUsize::new(0);
    let consume = || async {
        let mut mine = Vec::new();
        let (mut known, mut give_up) = (0, Instant::now() + cx.options.timeout);
        while known < sent.len() && Instant::now() < give_up {
            for delivery in queue.receive_with(|ask| ask.max_number_of_messages(2)).await? {
                seen.fetch_add(1, Relaxed);
                queue.settle(&delivery).await?;
                mine.push(delivery);
            }
            // A slow endpoint is waited for as long as any consumer gets something.
            if std::mem::replace(&mut known, seen.load(Relaxed)) < known {
                give_up = Instant::now() + cx.options.timeout;
            }
        }
        anyhow::Ok(mine)
    };
    same_messages(&try_join_all((0..6).map(|_| consume())).await?.concat(), &sent)?;
    Ok(Finding::AsSqs)
}

async fn poll_wakes(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    let asked = Instant::now();
    let send = async {
        sleep(seconds(1)).await;
        queue.send("wake").await?;
        in_time(asked + seconds(8))
    };
    let (found, sent) = tokio::join!(queue.receive_with(|ask| ask.wait_time_seconds(20)), send);
    sent?;
    let found = found?;
    same_messages(&found, &["wake"])?;
    let sat_out = found.iter().any(|one| one.answered + CLOCK_SLACK >= asked + seconds(20));
    ensure!(!sat_out, "the poll took all of its 20 s, though a message was sent at the start");
    Ok(Finding::AsSqs)
}

async fn poll_waits(cx: Context) -> Result<Finding> {
    let queue = cx.create(&[("ReceiveMessageWaitTimeSeconds", "2".into())]).await?;
    for (asked_for, wait) in [(Some(3), 3), (None, 2)] {
        let asked = Instant::now();
        let found = queue.receive_with(|ask| ask.set_wait_time_seconds(asked_for)).await?;
        let took = asked.elapsed();
        ensure!(found.is_empty(), "a new queue delivered {:?}", bodies(&found));
        ensure!(took + CLOCK_SLACK >= seconds(wait), "a poll of {wait} s ended after {took:.1?}");
    }
    Ok(Finding::AsSqs)
}
