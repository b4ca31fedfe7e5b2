//! Opening claimed messages, and what becomes of those that cannot be opened.

use crate::keys::Keyring;
use crate::queue_client::{LeasedQueue, QueueClient};
use qferry_contract::envelope::Content;
use qferry_contract::{Change, Delivery, Disposal, Settlement};
use std::collections::HashSet;
use std::sync::Arc;

/// Gives each message that can be opened to `opened`, in order. `name` is for the log.
///
/// A damaged message is set aside. One whose key is missing stays hidden until its timeout ends,
/// since the key may come back, and on a FIFO queue the later messages of its group are released.
pub async fn open_all(
    keys: &Keyring,
    client: &Arc<QueueClient>,
    queue: &LeasedQueue,
    name: &str,
    claimed: Vec<Delivery>,
    mut opened: impl FnMut(Delivery, Content),
) {
    let (mut damaged, mut blocked, mut behind) = (Vec::new(), HashSet::new(), Vec::new());
    for delivery in claimed {
        if blocked.contains(&delivery.message.group) {
            behind.push(delivery);
            continue;
        }
        match keys.open(&delivery.message.envelope).await {
            Ok(content) => opened(delivery, content),
            Err(why) => {
                tracing::error!(queue = name, id = %delivery.message.id, %why, "a message cannot be delivered");
                if why.is_sound() {
                    blocked.extend(queue.fifo.map(|_| delivery.message.group));
                } else {
                    damaged.push(Settlement {
                        receipt: delivery.receipt,
                        disposal: Disposal::SetAside,
                    });
                }
            }
        }
    }
    if !behind.is_empty() {
        Box::pin(client.release(queue, behind, Change::Undeliver)).await;
    }
    // If this fails, the next claim that meets them tries again.
    let _ = client.settle(queue, damaged).await;
}
