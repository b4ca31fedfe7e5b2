//! FIFO topics, their archive, and how they mix with standard ones.

use super::prelude::*;
use crate::fixture::queue_name;
use qferry_profiles::QueueType;

pub fn cases() -> Vec<Case> {
    let fifo = [
        Case::new("sns-fifo/order", order, "A group arrives in the order of its publishes."),
        Case::new("sns-fifo/sequence", sequence, "The envelope has a rising number, unsigned."),
        Case::new("sns-fifo/topic-scope", topic_scope, "An id is unique in the whole topic."),
        Case::new("sns-fifo/group-scope", group_scope, "An id can be unique in its group alone."),
        Case::new("sns-fifo/content-based", content_based, "The message can stand for its id."),
        Case::new("sns-fifo/errors", errors, "Ids are required, and queue types must fit."),
        Case::new("sns-fifo/replay", replay, "The archive is replayed through the filter."),
        Case::new("sns-fifo/replay-end", replay_end, "A replay with an end leaves a pause."),
    ];
    let classic =
        Case::new("sns-fifo/to-standard", to_standard, "A FIFO topic reaches a standard queue.");
    fifo.into_iter().map(Case::fifo).chain([classic.classic()]).collect()
}

async fn publish_as(topic: &Topic, group: &str, id: &str, message: &str) -> Answer<()> {
    let published =
        topic.publish_with(message, |it| it.message_group_id(group).message_deduplication_id(id));
    published.await.map(drop)
}

async fn order(cx: Context) -> Result<Finding> {
    let topic = cx.topic(&[]).await?;
    let subscriber = topic.subscriber(&[RAW]).await?;
    let (messages, groups) = (numbered("message", 30), ["a", "b", "c"]);
    let placed: Vec<_> = messages.iter().map(String::as_str).zip(groups.iter().cycle()).collect();
    for batch in placed.chunks(10) {
        let entry = |&(message, &group): &(&str, &&str)| {
            topic.entry(message, message).message_group_id(group).message_deduplication_id(message)
        };
        topic.try_batch(batch.iter().map(entry).collect()).await??;
    }
    let arrived = subscriber.queue.holds_only(&messages).await?;
    for group in groups {
        let sent: Vec<_> = placed.iter().filter(|it| *it.1 == group).map(|it| it.0).collect();
        let came = arrived.iter().filter(|it| it.system("MessageGroupId") == Some(group));
        let came: Vec<_> = came.map(Delivery::body).collect();
        ensure!(came == sent, "the group {group} arrived as {came:?}");
    }
    for delivery in arrived {
        let id = delivery.system("MessageDeduplicationId");
        ensure!(id == Some(delivery.body()), "{} has the id {id:?}", delivery.body());
    }
    Ok(Finding::AsSqs)
}

async fn sequence(cx: Context) -> Result<Finding> {
    let topic = cx.topic(&[]).await?;
    let (subscriber, mut last) = (topic.subscriber(&[]).await?, None);
    for message in numbered("message", 3) {
        let text = topic.publish(&message).await?.sequence_number.unwrap_or_default();
        let number = text.parse::<u128>().ok();
        ensure!(number > last, "the sequence number {text:?} follows {last:?}");
        last = number;
        let found = envelope(&subscriber.next().await?)?;
        ensure!(found["SequenceNumber"] == text, "number {text} came as {found}");
        for field in ["Signature", "SignatureVersion", "SigningCertURL"] {
            ensure!(found.get(field).is_none(), "a FIFO envelope has a {field}");
        }
    }
    Ok(Finding::AsSqs)
}

/// The queue deduplicates by group, so that it cannot do the topic's work across groups.
async fn same_id_thrice(cx: &Context, attributes: Pairs<'_>, wanted: &[&str]) -> Result<Finding> {
    promised(cx.card().dedup.group_scope, "dedup.group_scope")?;
    let topic = cx.topic(attributes).await?;
    let early = topic.subscriber(&[RAW]).await?;
    early.queue.set("DeduplicationScope", "messageGroup".into()).await?;
    publish_as(&topic, "a", "same", "first").await?;
    publish_as(&topic, "b", "same", "in another group").await?;
    // This queue has not seen the id, so only the topic can drop the repeat.
    let late = topic.subscriber(&[RAW]).await?;
    publish_as(&topic, "a", "same", "repeat").await?;
    early.queue.holds_only(wanted).await?;
    late.queue.stays_empty("its deduplication id was used before").await?;
    Ok(Finding::AsSqs)
}

async fn topic_scope(cx: Context) -> Result<Finding> {
    same_id_thrice(&cx, &[], &["first"]).await
}

async fn group_scope(cx: Context) -> Result<Finding> {
    let by_group = [("FifoThroughputScope", "MessageGroup")];
    same_id_thrice(&cx, &by_group, &["first", "in another group"]).await
}

async fn content_based(cx: Context) -> Result<Finding> {
    let topic = cx.topic(&[("ContentBasedDeduplication", "true")]).await?;
    let subscriber = topic.subscriber(&[RAW]).await?;
    for message in ["hello", "hello", "other"] {
        topic.publish_with(message, |it| it.set_message_deduplication_id(None)).await?;
    }
    publish_as(&topic, "group", "own", "hello").await?;
    subscriber.queue.holds_only(&["hello", "other", "hello"]).await?;
    Ok(Finding::AsSqs)
}

async fn errors(cx: Context) -> Result<Finding> {
    let topic = cx.topic(&[]).await?;
    let answer = topic.publish_with("bad", |it| it.set_message_group_id(None)).await;
    rejected(answer, INVALID, "a publish without a group")?;
    let answer = topic.publish_with("bad", |it| it.set_message_deduplication_id(None)).await;
    rejected(answer, INVALID, "a publish without a deduplication id")?;

    let (_, queue_arn) = topic.queue().await?;
    let redrive = json!({ "deadLetterTargetArn": queue_arn.replace(".fifo", "") }).to_string();
    let answer = topic.subscribe(&queue_arn, &[("RedrivePolicy", &redrive)]).await;
    rejected(answer, INVALID, "a standard dead-letter queue")?;

    let name = queue_name(&cx.options.queue_prefix, QueueType::Classic);
    let standard = cx.topic_named(&name, &[]).await?;
    rejected(standard.subscribe(&queue_arn, &[]).await, INVALID, "a standard topic's FIFO queue")?;
    rejected(standard.set(ARCHIVE.0, ARCHIVE.1).await, INVALID, "a standard topic's archive")?;
    let answer = standard.publish_with("bad", |it| it.message_deduplication_id("id")).await;
    rejected(answer, INVALID, "a deduplication id on a standard topic")
}

async fn to_standard(cx: Context) -> Result<Finding> {
    let topic = cx.topic_named(&queue_name(&cx.options.queue_prefix, QueueType::Fifo), &[]).await?;
    let subscriber = topic.subscriber(&[RAW]).await?;
    publish_as(&topic, "a", "same", "first").await?;
    publish_as(&topic, "a", "same", "repeat").await?;
    subscriber.queue.holds_only(&["first"]).await?;
    Ok(Finding::AsSqs)
}

const ARCHIVE: (&str, &str) = ("ArchivePolicy", r#"{"MessageRetentionPeriod":"1"}"#);

/// Publishes each message at a time of its own, and returns their envelopes.
async fn archive(topic: &Topic, messages: &[&str]) -> Result<Vec<Value>> {
    let (witness, mut envelopes) = (topic.subscriber(&[]).await?, Vec::new());
    for message in messages {
        let kind = typed("String", message)?;
        topic.publish_with(message, |it| it.message_attributes("kind", kind)).await?;
        envelopes.push(envelope(&witness.next().await?)?);
        sleep(CLOCK_SLACK).await;
    }
    Ok(envelopes)
}

async fn completes(subscriber: &Subscriber) -> Result<()> {
    let give_up = Instant::now() + subscriber.queue.cx.options.timeout;
    loop {
        match subscriber.attributes().await?.remove("ReplayStatus").as_deref() {
            Some("Completed") => return Ok(()),
            Some("Pending" | "In progress") if Instant::now() < give_up => sleep(CLOCK_SLACK).await,
            other => bail!("ReplayStatus is {other:?}"),
        }
    }
}

async fn replay(cx: Context) -> Result<Finding> {
    let topic = cx.topic(&[ARCHIVE]).await?;
    let first = archive(&topic, &["too early", "one", "filtered", "two"]).await?;
    let policy = json!({ "PointType": "Timestamp", "StartingPoint": first[1]["Timestamp"] });
    let filter = json!({ "kind": [{ "anything-but": "filtered" }] }).to_string();
    let subscriber = topic.subscriber(&[("FilterPolicy", &filter)]).await?;
    subscriber.set("ReplayPolicy", &policy.to_string()).await?;
    for original in [&first[1], &first[3]] {
        let found = envelope(&subscriber.next().await?)?;
        let kept = ["Message", "MessageId", "Timestamp"].iter().all(|it| found[it] == original[it]);
        ensure!(kept && found.get("Replayed").is_some(), "{original} was replayed as {found}");
    }
    completes(&subscriber).await?;
    archive(&topic, &["new"]).await?;
    let found = envelope(&subscriber.next().await?)?;
    ensure!(found["Message"] == "new" && found.get("Replayed").is_none(), "then came {found}");
    topic.set(ARCHIVE.0, "{}").await.context("ending the archive")?;
    Ok(Finding::AsSqs)
}

async fn replay_end(cx: Context) -> Result<Finding> {
    let topic = cx.topic(&[ARCHIVE]).await?;
    let first = archive(&topic, &["one", "too late"]).await?;
    let start: jiff::Timestamp = first[0]["Timestamp"].as_str().unwrap_or_default().parse()?;
    let end = format!("{:.3}", start.checked_add(CLOCK_SLACK / 2)?);
    let policy = json!({ "PointType": "Timestamp", "StartingPoint": start, "EndingPoint": end });
    let subscriber = topic.subscriber(&[RAW, ("ReplayPolicy", &policy.to_string())]).await?;
    completes(&subscriber).await?;
    topic.publish("during the pause").await?;
    subscriber.queue.holds_only(&["one"]).await?;
    topic.set(ARCHIVE.0, "{}").await.context("ending the archive")?;
    Ok(Finding::AsSqs)
}
