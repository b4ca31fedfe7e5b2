//! Claiming one named message for an operator.

use crate::{MessageKey, Tables, groups};
use qferry_contract::{Error, Message, Queue, Result, Seized};
use std::collections::BTreeSet;

pub async fn seize(
    tables: &mut impl Tables,
    queue: &Queue,
    message: &Message,
    seconds: u32,
) -> Result<Option<Seized>> {
    let scope = tables.enter(queue).await?.ok_or_else(Error::fenced)?;
    let held = groups::lock(tables, scope, message.group.as_deref().as_slice()).await?;
    let key = MessageKey { sent_at: message.sent_at, id: message.id };
    let found = tables.lock_messages(scope, &[key]).await?.pop();
    let mut seized = None;
    if let Some(mut row) = found.filter(|row| row.group == message.group) {
        let was_in_flight_for = row.lease.seize(scope.now, seconds);
        tables.save_leases(scope, &[&row]).await?;
        let envelope = tables.envelopes(scope, &[&row]).await?.pop().unwrap_or_default();
        seized = Some(Seized { delivery: row.into_delivery(envelope), was_in_flight_for });
    }
    groups::refresh(tables, scope, &held, &BTreeSet::new()).await?;
    Ok(seized)
}
