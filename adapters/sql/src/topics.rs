//! Publishing to a topic.

use crate::Tables;
use crate::send::{NewMessage, arriving, store};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Accepted, Error, Published, Queue, Result};
use std::collections::BTreeMap;

/// The topic's groups stay locked until the commit, so each outbox gets a group in one order.
pub async fn publish(
    tables: &mut impl Tables,
    topic: &Queue,
    all: &[Published],
) -> Result<Vec<Accepted>> {
    let scope = tables.enter(topic).await?.ok_or_else(Error::fenced)?;
    let mut new_messages = arriving(topic, scope, all.iter().map(|one| &one.message));
    new_messages.iter_mut().zip(all).for_each(|(new, one)| new.kept = one.archived);
    let answers = store(tables, topic, scope, new_messages.clone(), DEDUP_WINDOW).await?;

    // In the order of their names, so that publishers cannot deadlock.
    let mut outboxes = BTreeMap::<&str, (&Queue, Vec<NewMessage>)>::new();
    for ((mut new, one), (accepted, is_new)) in new_messages.into_iter().zip(all).zip(&answers) {
        (new.row.sequence, new.known_by, new.kept) = (accepted.sequence, Vec::new(), true);
        for outbox in one.outboxes.iter().filter(|_| *is_new) {
            outboxes.entry(&outbox.resource).or_insert((outbox, Vec::new())).1.push(new.clone());
        }
    }
    for (outbox, new_messages) in outboxes.into_values() {
        if let Some(scope) = tables.enter(outbox).await? {
            store(tables, outbox, scope, new_messages, 0).await?;
        }
    }
    Ok(answers.into_iter().map(|(accepted, _)| accepted).collect())
}
