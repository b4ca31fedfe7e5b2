//! The benchmark's load with no gateway: 32 workers each send, receive and delete messages of
//! 1 KiB, with one native call for each step and no envelope. It prints the rate as JSON.
//!
//!     qferry-direct KIND SETTINGS_AS_JSON BATCH SECONDS
//!
//! The kinds are `pubsub`, `queue-storage`, `servicebus` and `servicebus-sessions`, and the peers
//! `nats` and `valkey`, whose settings are an address.

mod nats;
mod servicebus;
mod socket;
mod valkey;

use anyhow::{Result, bail};
use futures::future::try_join_all;
use qferry_pubsub::{Wanted, proto::PubsubMessage};
use std::time::{Duration, Instant};

const WORKERS: usize = 32;
const BODY_BYTES: usize = 1024;
const HIDDEN_SECONDS: u32 = 30;

/// One thread, as `bench` has.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [kind, settings, batch, seconds] = &arguments[..] else {
        bail!("usage: qferry-direct KIND SETTINGS_AS_JSON BATCH SECONDS");
    };
    let (batch, length) = (batch.parse()?, Duration::from_secs(seconds.parse()?));
    let queue = format!("direct-{}", uuid::Uuid::new_v4().simple());
    let rate = match kind.as_str() {
        "pubsub" => pubsub(serde_json::from_str(settings)?, queue, batch, length).await?,
        "queue-storage" => {
            queue_storage(serde_json::from_str(settings)?, &queue, batch, length).await?
        }
        "servicebus" | "servicebus-sessions" => {
            let (settings, sessions) = (serde_json::from_str(settings)?, kind != "servicebus");
            servicebus::rate(settings, &queue, sessions, batch, length).await?
        }
        "nats" => nats::rate(serde_json::from_str(settings)?, &queue, batch, length).await?,
        "valkey" => valkey::rate(serde_json::from_str(settings)?, &queue, batch, length).await?,
        other => bail!("there is no direct client for {other}"),
    };
    println!("{}", serde_json::json!({ "messages_per_second": rate }));
    Ok(())
}

/// `cycle` takes its worker's number, and returns how many messages it deleted.
async fn measure(length: Duration, cycle: impl AsyncFn(usize) -> Result<usize>) -> Result<f64> {
    let end = Instant::now() + length;
    let work = async |worker| {
        let mut in_time = 0;
        loop {
            let deleted = cycle(worker).await?;
            // As in `bench`, a last receive that waits in vain does not lower the rate.
            if Instant::now() > end {
                return anyhow::Ok(in_time);
            }
            in_time += deleted;
        }
    };
    let deleted: usize = try_join_all((0..WORKERS).map(work)).await?.iter().sum();
    Ok(deleted as f64 / length.as_secs_f64())
}

async fn pubsub(
    settings: qferry_pubsub::Settings,
    name: String,
    batch: usize,
    length: Duration,
) -> Result<f64> {
    let (client, queue) =
        (settings.client(Default::default())?, Wanted { name, ..Wanted::default() });
    client.ensure(&queue).await?;
    let message = PubsubMessage { data: vec![b'x'; BODY_BYTES].into(), ..Default::default() };
    let cycle = async |_| {
        client.publish(&queue.name, vec![message.clone(); batch]).await?;
        let pulled = client.pull(&queue.name, batch, Duration::from_secs(2)).await?;
        let ack_ids: Vec<_> = pulled.into_iter().map(|one| one.ack_id).collect();
        client.acknowledge(&queue.name, &ack_ids).await?;
        Ok(ack_ids.len())
    };
    let rate = measure(length, cycle).await;
    client.remove(&queue.name).await?;
    rate
}

async fn queue_storage(
    settings: qferry_queue_storage::Settings,
    queue: &str,
    batch: usize,
    length: Duration,
) -> Result<f64> {
    let account = settings.account(Default::default())?;
    account.create(queue, Default::default()).await?;
    let cycle = async |_| {
        try_join_all((0..batch).map(|_| account.put(queue, "x".repeat(BODY_BYTES), 0, -1))).await?;
        let got = account.get(queue, batch, HIDDEN_SECONDS).await?;
        let receipts =
            got.iter().filter_map(|one| one.message_id.as_ref().zip(one.pop_receipt.as_ref()));
        Ok(try_join_all(receipts.map(|(id, pop)| account.delete(queue, id, pop))).await?.len())
    };
    let rate = measure(length, cycle).await;
    account.delete_queue(queue).await?;
    rate
}
