//! The control store's id, as the oldest message of the queue `<prefix>-owner`.
//!
//! A message needs no right to manage, and of two gateways that send one only one is first.

use crate::client::{BrokerMessage, Cause, Description, Fault, Namespace};
use qferry_contract::{Error, ErrorKind, Result, names};
use uuid::Uuid;

pub async fn check(
    namespace: &Namespace,
    prefix: &str,
    ours: Uuid,
    may_create: bool,
) -> Result<()> {
    let queue = names::stamp(prefix);
    let found = match may_create {
        true => namespace.ensure(&queue, &Description::default()).await,
        false => namespace.describe(&queue).await,
    };
    match found {
        Ok(found) if !found.as_ref().is_some_and(|it| it.enable_partitioning) => {}
        Err(fault) if fault.cause != Cause::NeedsPartitions => return Err(fault.into()),
        _ => return Err(Error::new(ErrorKind::Unusable, partitioned(&queue))),
    }
    let explain = |fault: Fault| match fault.cause {
        Cause::Missing => Error::new(ErrorKind::Unusable, missing(&queue)),
        _ => fault.into(),
    };
    let node = namespace.node(&queue).await.map_err(explain)?;
    let mut first = node.peek_first().await.map_err(explain)?;
    if first.is_none() {
        let id = ours.to_string();
        let stamp = BrokerMessage { body: id.clone().into(), id, ..BrokerMessage::default() };
        namespace.sender(&queue).await?.send(&[stamp]).await?;
        first = node.peek_first().await?;
    }
    let first =
        first.ok_or_else(|| Error::new(ErrorKind::Conflict, "the stamp is not there yet"))?;
    let owner = match Uuid::try_parse_ascii(&first.body) {
        Ok(owner) if owner == ours => return Ok(()),
        Ok(owner) => owner.to_string(),
        Err(_) => "(unreadable)".into(),
    };
    let place = format!("the prefix {prefix} in {}", namespace.host());
    Err(Error::foreign_owner(place, &owner, ours, "another prefix"))
}

pub fn missing(queue: &str) -> String {
    format!("an inventory needs a plain queue named {queue}, to keep the control store's id")
}

/// A peek at a partitioned queue need not give its oldest message, and duplicates are detected only
/// within a partition (`service-bus-partitioning`).
pub fn partitioned(queue: &str) -> String {
    format!(
        "the queue {queue} must not be partitioned, or two control stores could both take the \
         prefix. A partitioned Premium namespace allows no other queue, so use a namespace with \
         one partition"
    )
}
