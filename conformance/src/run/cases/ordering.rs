//! Message groups: FIFO order and blocking, and fairness on a standard queue.

use super::prelude::*;
use crate::fixture::lasting_visibility;

pub fn cases() -> Vec<Case> {
    let fifo = [
        Case::new("ordering/group-order", group_order, "Each group arrives in the order sent."),
        Case::new("ordering/group-required", group_required, "A FIFO message needs a group."),
        Case::new("ordering/blocked-head", blocked_head, "A held message blocks its group alone."),
        Case::new("ordering/group-batches", group_batches, "One receive holds much of a group."),
        Case::new("ordering/mixed-groups", mixed_groups, "One receive holds several groups."),
        Case::new("ordering/partly-settled", partly_settled, "A group waits for its whole batch."),
        Case::new("ordering/redelivery", redelivery, "A group that timed out starts at its head."),
        Case::new("ordering/hidden-middle", hidden_middle, "Redelivery stops at a hidden message."),
        Case::new("ordering/sequence-numbers", sequence_numbers, "Sends get rising numbers."),
    ];
    let fair = Case::new("ordering/fair", fair, "A quiet tenant does not wait for a noisy one.");
    fifo.into_iter().map(Case::fifo).chain([fair.classic()]).collect()
}

fn in_order(found: &[Delivery], expected: &[impl AsRef<str>]) -> Result<()> {
    let expected: Vec<&str> = expected.iter().map(AsRef::as_ref).collect();
    ensure!(bodies(found) == expected, "expected {expected:?}, got {:?}", bodies(found));
    Ok(())
}

fn hands_out_batches(cx: &Context) -> Result<()> {
    promised(cx.card().ordering.group_batches, "ordering.group_batches")
}

async fn group_order(cx: Context) -> Result<Finding> {
    const GROUPS: [&str; 3] = ["a", "b", "c"];
    let queue = cx.queue().await?;
    let turns = (0..8).flat_map(|number| GROUPS.map(|group| (group, format!("{group}-{number}"))));
    let turns: Vec<_> = turns.collect();
    let (single, batched) = turns.split_at(9);
    for (group, body) in single {
        queue.send_in(group, body).await?;
    }
    let entries = batched.iter().map(|(group, body)| queue.entry(body).message_group_id(*group));
    queue.send_entries(entries.collect()).await?;
    let found = queue.drain(turns.len()).await?;
    for group in GROUPS {
        let of_group = found.iter().filter(|one| one.system("MessageGroupId") == Some(group));
        in_order(&of_group.cloned().collect::<Vec<_>>(), &numbered(group, 8))?;
    }
    Ok(Finding::AsSqs)
}

async fn group_required(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    let answer = queue.send_with("none", |send| send.set_message_group_id(None)).await;
    rejected(answer, "MissingParameter", "a send without a group")?;
    let entries = vec![queue.entry("some"), queue.entry("none").set_message_group_id(None)];
    rejected(queue.try_batch(entries).await?, INVALID_PARAMETER, "an entry without a group")?;
    queue.stays_empty("its send was rejected").await?;
    Ok(Finding::AsSqs)
}

async fn blocked_head(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    queue.send_all_in("a", &["head", "behind"]).await?;
    let head = queue.take("head").await?;
    queue.send_in("b", "beside").await?;
    queue.take("beside").await?;
    queue.stays_behind(&head, "the head of its group is in flight").await?;
    queue.settle(&head).await?;
    queue.take("behind").await?;
    Ok(Finding::AsSqs)
}

async fn group_batches(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    let sent = numbered("a", 5);
    queue.send_all_in("a", &sent).await?;
    queue.until_visible(sent.len()).await?;
    let found = queue.next_batch(10).await?;
    if cx.card().ordering.group_batches {
        in_order(&found, &sent)?;
        return Ok(Finding::AsSqs);
    }
    in_order(&found, &["a-0"])?;
    queue.stays_empty("the card allows one message of a group in flight").await?;
    Ok(Finding::Refused("a group has one message in flight at a time".into()))
}

async fn mixed_groups(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    queue.send_all(&numbered("in-its-own-group", 5)).await?;
    queue.until_visible(5).await?;
    let groups = queue.next_batch(10).await?.len();
    if cx.card().ordering.mixed_groups {
        ensure!(groups > 1, "a receive for ten took one of five waiting groups");
        return Ok(Finding::AsSqs);
    }
    ensure!(groups == 1, "a receive held {groups} groups, though the card allows one");
    queue.hold(4).await?;
    Ok(Finding::Refused("a receive holds one group".into()))
}

async fn partly_settled(cx: Context) -> Result<Finding> {
    hands_out_batches(&cx)?;
    let queue = cx.queue().await?;
    queue.send_all_in("a", &numbered("a", 4)).await?;
    queue.until_visible(4).await?;
    let batch = queue.next_batch(3).await?;
    let [first, second, third] = &batch[..] else { bail!("asked for 3, got {:?}", bodies(&batch)) };
    queue.settle(first).await?;
    queue.settle(third).await?;
    queue.send_in("a", "a-4").await?;
    queue.stays_behind(second, "part of an earlier batch is in flight").await?;
    queue.settle(second).await?;
    in_order(&queue.drain(2).await?, &["a-3", "a-4"])?;
    Ok(Finding::AsSqs)
}

async fn redelivery(cx: Context) -> Result<Finding> {
    let queue = cx.brief_queue().await?;
    let sent = numbered("a", 4);
    queue.send_all_in("a", &sent).await?;
    for abandoned in queue.next_batch(2).await? {
        lapse(&abandoned).await;
    }
    in_order(&queue.drain(sent.len()).await?, &sent)?;
    Ok(Finding::AsSqs)
}

async fn hidden_middle(cx: Context) -> Result<Finding> {
    hands_out_batches(&cx)?;
    promised(cx.card().visibility.changes, "visibility.changes")?;
    let queue = cx.brief_queue().await?;
    queue.send_all_in("a", &numbered("a", 3)).await?;
    queue.until_visible(3).await?;
    let batch = queue.next_batch(3).await?;
    let [_, middle, last] = &batch[..] else { bail!("asked for 3, got {:?}", bodies(&batch)) };
    let middle = queue.extend(middle, lasting_visibility(cx.card())).await?;
    lapse(last).await;
    let again = queue.next_batch(10).await?;
    middle.still_held()?;
    in_order(&again, &["a-0"])?;
    Ok(Finding::AsSqs)
}

async fn sequence_numbers(cx: Context) -> Result<Finding> {
    promised(cx.card().ordering.sequence_on_send, "ordering.sequence_on_send")?;
    let queue = cx.queue().await?;
    let mut sent = Vec::new();
    for body in numbered("a", 3) {
        sent.push(queue.send_in("a", &body).await?.sequence_number.unwrap_or_default());
    }
    let numbers: Result<Vec<u128>, _> = sent.iter().map(|text| text.parse()).collect();
    let rising = numbers.is_ok_and(|numbers| numbers.is_sorted_by(|a, b| a < b));
    ensure!(rising, "three sends were numbered {sent:?}");
    let found = queue.drain(sent.len()).await?;
    let received: Vec<_> = found.iter().filter_map(|one| one.system("SequenceNumber")).collect();
    ensure!(received == sent, "sent as {sent:?}, but received as {received:?}");
    Ok(Finding::AsSqs)
}

async fn fair(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    if !cx.card().ordering.fair {
        let finding = refused(cx.card(), queue.send_in("a", "one").await, "a message group", &[])?;
        queue.stays_empty("its send was refused").await?;
        return Ok(finding);
    }
    needs(cx.card().ceilings.max_in_flight.is_none_or(|most| most >= 70), "needs 70 in flight")?;
    queue.send_all_in("noisy", &numbered("noisy", 100)).await?;
    queue.hold(40).await.context("a tenant's messages must not block each other")?;
    queue.send_in("quiet", "quiet").await?;
    let next = queue.hold(30).await?;
    let quiet = next.iter().find(|one| one.body() == "quiet");
    let quiet = quiet.context("a quiet tenant waited behind 30 more messages of a noisy one")?;
    let group = quiet.system("MessageGroupId");
    ensure!(group == Some("quiet"), "the tenant came back as {group:?}");
    Ok(Finding::AsSqs)
}
