//! Moving a message that was received too often.

use super::attributes::{carries, text_attributes};
use super::prelude::*;
use qferry_profiles::card::DeadLetterMode;
use serde_json::{Value, json};

const POLICY: &str = "RedrivePolicy";

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("dead-letters/move", moves, "A message moves, whole, after maxReceiveCount."),
        Case::new("dead-letters/frees-group", frees_group, "Its group goes on without it.").fifo(),
        Case::new("dead-letters/count-range", count_range, "maxReceiveCount has the card's range."),
    ]
}

async fn policy(target: &Queue, receives: impl Into<i64>) -> Result<String> {
    let arn = target.attribute("QueueArn").await?;
    Ok(json!({ "deadLetterTargetArn": arn, "maxReceiveCount": receives.into() }).to_string())
}

fn has_dead_letters(cx: &Context) -> Result<()> {
    promised(cx.card().dead_letters.mode != DeadLetterMode::None, "a dead_letters.mode")
}

struct Pair {
    source: Queue,
    target: Queue,
    receives: u32,
}

impl Pair {
    async fn create(cx: &Context) -> Result<Self> {
        let range = &cx.card().dead_letters;
        let receives = range.min_receives.max(2).min(range.max_receives);
        let target = cx.queue().await?;
        let mut attributes = vec![(POLICY, policy(&target, receives).await?)];
        if !cx.card().visibility.release {
            let brief = cx.brief_visibility()?;
            cx.can_wait(brief.saturating_mul(receives))?;
            attributes.push(("VisibilityTimeout", brief.to_string()));
        }
        Ok(Self { source: cx.create(&attributes).await?, target, receives })
    }

    /// Fails "poison" each time it comes, and deletes any other, until the target has it.
    /// Returns the dead letter, and what the source delivered.
    async fn fail_until_moved(&self) -> Result<(Delivery, Vec<Delivery>)> {
        let Self { source, target, receives } = self;
        let card = source.cx.card();
        let exact = card.dead_letters.mode != DeadLetterMode::Native;
        let most = if exact { *receives } else { receives.saturating_mul(3) };
        let (mut delivered, mut failures) = (Vec::new(), 0);
        let mut give_up = Instant::now() + source.cx.options.timeout;
        loop {
            let last_try = Instant::now() > give_up;
            for delivery in source.receive_with(|ask| ask.max_number_of_messages(1)).await? {
                if delivery.body() == "poison" {
                    failures += 1;
                    ensure!(
                        failures <= most,
                        "delivered {failures} times; the limit is {receives}"
                    );
                    fail(source, &delivery).await?;
                } else {
                    source.settle(&delivery).await?;
                }
                give_up = Instant::now() + source.cx.options.timeout;
                delivered.push(delivery);
            }
            if let Some(dead) = target.receive_with(|ask| ask.wait_time_seconds(0)).await?.pop() {
                ensure!(dead.body() == "poison", "the dead letter is {:?}", dead.body());
                ensure!(!exact || failures == *receives, "moved after {failures} of {receives}");
                return Ok((dead, delivered));
            }
            let stalled = last_try && Instant::now() > give_up;
            ensure!(!stalled, "after {failures} deliveries, the message is in neither queue");
        }
    }
}

async fn fail(queue: &Queue, delivery: &Delivery) -> Result<()> {
    if queue.cx.card().visibility.release {
        queue.change_visibility(delivery.handle(), 0).await?;
    } else {
        lapse(delivery).await;
    }
    Ok(())
}

async fn moves(cx: Context) -> Result<Finding> {
    let mode = cx.card().dead_letters.mode;
    if mode == DeadLetterMode::None {
        let (queue, policy) = (cx.queue().await?, policy(&cx.queue().await?, 5).await?);
        refused(cx.card(), cx.try_create(&[(POLICY, policy.clone())]).await?, POLICY, &[])?;
        let finding = refused(cx.card(), queue.set(POLICY, policy).await, POLICY, &[])?;
        ensure!(!queue.attributes("All").await?.contains_key(POLICY), "a refused policy was set");
        return Ok(finding);
    }
    let pair = Pair::create(&cx).await?;
    let attributes = text_attributes(&[("kept", "yes")])?;
    let given = Some(attributes.clone());
    let sent = pair.source.send_with("poison", |send| send.set_message_attributes(given)).await?;
    let (dead, delivered) = pair.fail_until_moved().await?;
    ensure!(Some(dead.id()) == sent.message_id(), "the dead letter has another id: {}", dead.id());
    carries(&dead, &attributes)?;
    pair.source.stays_empty("it was moved to the dead-letter queue").await?;
    let (found, origin) =
        (dead.system("DeadLetterQueueSourceArn"), pair.source.attribute("QueueArn").await?);
    ensure!(found == Some(&origin), "the dead letter's source is {found:?}, not {origin}");
    if mode != DeadLetterMode::Native {
        dead.is_number(pair.receives + 1)?;
    }
    let counts: Vec<_> =
        delivered.iter().map(|one| one.system("ApproximateReceiveCount")).collect();
    ensure!(counts.starts_with(&[Some("1")]), "the source's receive counts were {counts:?}");
    if mode == DeadLetterMode::Atomic {
        pair.target.settle(&dead).await?;
        pair.target.stays_empty("an atomic move makes one copy").await?;
    }
    Ok(Finding::AsSqs)
}

async fn frees_group(cx: Context) -> Result<Finding> {
    has_dead_letters(&cx)?;
    let pair = Pair::create(&cx).await?;
    pair.source.send_all_in("a", &["poison", "behind"]).await?;
    let (dead, mut delivered) = pair.fail_until_moved().await?;
    let group = dead.system("MessageGroupId");
    ensure!(group == Some("a"), "the dead letter is in the group {group:?}");
    if !bodies(&delivered).contains(&"behind") {
        delivered.push(pair.source.take("behind").await?);
    }
    let order = bodies(&delivered);
    let waited = order.iter().position(|body| *body == "behind") == Some(order.len() - 1);
    ensure!(waited, "the group was delivered as {order:?}");
    Ok(Finding::AsSqs)
}

async fn count_range(cx: Context) -> Result<Finding> {
    has_dead_letters(&cx)?;
    let range = &cx.card().dead_letters;
    let card = range.min_receives.into()..=range.max_receives.into();
    let limit =
        Limit { what: "a maxReceiveCount", card, sqs: 1..=1_000, sqs_code: INVALID_PARAMETER };
    let target = cx.queue().await?;
    let mut finding = Finding::AsSqs;
    for (edge, past) in limit.edges().into_iter().zip(limit.one_past()) {
        let queue = cx.create(&[(POLICY, policy(&target, edge).await?)]).await?;
        let answer = queue.set(POLICY, policy(&target, past).await?).await;
        finding = finding.and(limit.turned_down(cx.card(), past, answer)?);
        let kept: Value = serde_json::from_str(&queue.attribute(POLICY).await?)?;
        // SQS takes the count as a number or as text.
        let count = kept["maxReceiveCount"].to_string();
        ensure!(count.trim_matches('"') == edge.to_string(), "{edge} reads back as {count}");
    }
    Ok(finding)
}
