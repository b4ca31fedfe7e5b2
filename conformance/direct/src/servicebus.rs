//! Send, receive and complete over AMQP. Each worker has links of its own, as an application would.

use crate::{BODY_BYTES, WORKERS, measure};
use anyhow::Result;
use futures::future::try_join_all;
use qferry_servicebus::Settings;
use qferry_servicebus::client::{BrokerMessage, Description, Outcome, Receiver};
use std::cell::Cell;
use std::time::Duration;
use uuid::Uuid;

const WAIT: Duration = Duration::from_secs(1);
const GROUPS: usize = 1000;

/// With `sessions`, the broker detects duplicates, and each receive locks a session.
pub async fn rate(
    settings: Settings,
    queue: &str,
    sessions: bool,
    batch: usize,
    length: Duration,
) -> Result<f64> {
    let namespace = settings.client(Default::default())?;
    let description = Description {
        requires_session: sessions,
        requires_duplicate_detection: sessions,
        ..Description::default()
    };
    namespace.create(queue, &description).await?;
    let open_links = async |_| {
        let receiver = if sessions { None } else { Some(namespace.receiver(queue).await?) };
        anyhow::Ok((namespace.sender(queue).await?, receiver))
    };
    let (links, turn) = (try_join_all((0..WORKERS).map(open_links)).await?, Cell::new(0));
    let cycle = async |worker: usize| {
        let (sender, receiver) = &links[worker];
        let group = turn.replace(turn.get() + 1) % GROUPS;
        let letter = |_| BrokerMessage {
            id: Uuid::new_v4().to_string(),
            session: sessions.then(|| group.to_string()),
            body: vec![b'x'; BODY_BYTES].into(),
            ..BrokerMessage::default()
        };
        sender.send(&(0..batch).map(letter).collect::<Vec<_>>()).await?;
        let session = if sessions { namespace.next_session(queue, WAIT).await? } else { None };
        match receiver.as_ref().or(session.as_ref()) {
            Some(link) => complete_some(link, batch.try_into()?).await,
            None => Ok(0),
        }
    };
    let rate = measure(length, cycle).await;
    namespace.delete(queue).await?;
    rate
}

async fn complete_some(link: &Receiver, most: u32) -> Result<usize> {
    let arrivals = link.fetch(most, WAIT).await?;
    let complete = arrivals.into_iter().map(|it| link.settle(it.delivery_id, Outcome::Complete));
    Ok(try_join_all(complete).await?.len())
}
