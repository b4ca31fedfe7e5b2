//! Giving back messages that a pull brought after their receive had ended.
//!
//! Pub/Sub counts a released message as delivered, and dead-letters by that count. So a message
//! that is on its first counted delivery is published again instead, and no message is
//! dead-lettered this way before a consumer has seen it.

use crate::client::{Client, Pulled};
use crate::proto::PubsubMessage;
use qferry_contract::timing::micros;
use qferry_contract::{Host, Micros, Result};
use std::time::Duration;

/// A seek can take a minute to have its effect, and a pull can last another.
const PURGE_REACHES: Duration = Duration::from_secs(150);

fn purge_key(name: &str) -> String {
    format!("pubsub-purged/{name}")
}

/// Keeps every replica from publishing again what a purge is about to remove.
pub async fn record_purge(host: &Host, name: &str) -> Result<()> {
    let entry = (purge_key(name), host.clock.now().to_string());
    host.key_values.write(&[entry], PURGE_REACHES).await
}

async fn may_be_purged(host: &Host, name: &str) -> bool {
    let Ok(mut entries) = host.key_values.read(&[purge_key(name)]).await else { return true };
    let purged_at = entries.pop().flatten().and_then(|time| time.parse::<Micros>().ok());
    purged_at.is_some_and(|time| host.clock.now() - time < micros(PURGE_REACHES))
}

pub async fn give_back(client: &Client, host: &Host, name: &str, all: Vec<Pulled>) -> Result<()> {
    let is_unseen = |one: &Pulled| one.delivery_attempt == 1;
    let republishes = all.iter().any(is_unseen) && !may_be_purged(host, name).await;
    let (mut released, mut replaced, mut copies) = (Vec::new(), Vec::new(), Vec::new());
    for one in all {
        if republishes && is_unseen(&one) {
            let PubsubMessage { data, attributes, .. } = one.message.unwrap_or_default();
            copies.push(PubsubMessage { data, attributes, ..PubsubMessage::default() });
            replaced.push(one.ack_id);
        } else {
            released.push(one.ack_id);
        }
    }
    client.hide(name, &released, 0).await?;
    client.publish(name, copies).await?;
    client.acknowledge(name, &replaced).await
}
