//! Messages that are stored, but that no receive can find yet.
//!
//! The drill asks for no delay. Yet a mapping may hold a message back until it has been through a
//! broker, and after a fault that takes longer than any visibility timeout of the drill's.

use super::caller::Caller;
use super::shared::{SECOND, Shared};
use anyhow::Result;
use qferry_checker::history::Time;
use serde_json::{Value, json};
use std::time::Duration;

/// What is still delayed after this long counts as lost.
const TIMEOUT: Time = 60 * SECOND;
const PERIOD: Duration = Duration::from_millis(250);

/// Waits while the queue counts any. A mapping without that count has nothing to wait for.
pub async fn wait_out(caller: &mut Caller, queue: &Shared) -> Result<()> {
    let request = json!({ "QueueUrl": queue.queue_url, "AttributeNames": ["All"] });
    let give_up = queue.now() + TIMEOUT;
    while queue.now() < give_up {
        if let Ok(answer) = caller.call::<Value>("GetQueueAttributes", &request).await? {
            let delayed = answer["Attributes"]["ApproximateNumberOfMessagesDelayed"].as_str();
            if delayed.is_none_or(|count| count == "0") {
                break;
            }
        }
        tokio::time::sleep(PERIOD).await;
    }
    Ok(())
}
