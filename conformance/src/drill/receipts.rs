//! Whether a receipt handle outlives the process that issued it.

use crate::fixture::{unique, visibility_near};
use crate::lean::{Connection, Failure, Received};
use crate::process::GatewayProcess;
use anyhow::{Result, bail, ensure};
use qferry_profiles::{Card, QueueType};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::time::sleep_until;

const DELETED: &str = "deleted after the restart";
const LEFT: &str = "left to time out";
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AcrossRestart {
    /// The delete succeeded, and the message stayed away.
    Survived,
    /// The delete was rejected, and the message came back.
    Rejected,
    /// The delete succeeded, and the message came back all the same.
    Ignored,
}

/// The timeout must outlast a restart of every replica.
pub fn visibility(card: &Card, replicas: usize) -> u32 {
    visibility_near(card, 10 + 5 * replicas as u32)
}

/// Two messages that were received before a restart, of which one was deleted after it.
pub struct Probe {
    queue_url: String,
    delete_succeeded: bool,
    visible_again: Instant,
}

impl Probe {
    pub async fn begin(
        card: &Card,
        connection: &mut Connection,
        queue_url: &str,
        replicas: &mut [GatewayProcess],
    ) -> Result<Self> {
        let timeout = Duration::from_secs(visibility(card, replicas.len()).into());
        let hidden_until = Instant::now() + timeout;
        let handle = send_and_receive(card, connection, queue_url, DELETED).await?;
        send_and_receive(card, connection, queue_url, LEFT).await?;
        let visible_again = Instant::now() + timeout + Duration::from_secs(1);
        for replica in replicas.iter_mut() {
            replica.kill().await?;
        }
        for replica in replicas {
            replica.restart().await?;
        }
        let request = json!({ "QueueUrl": queue_url, "ReceiptHandle": handle });
        let delete_succeeded =
            match connection.call_with_retries::<IgnoredAny>("DeleteMessage", &request).await {
                Ok(_) => true,
                Err(Failure::Rejected(..)) => false,
                Err(failure) => return Err(failure.into()),
            };
        let in_time = delete_succeeded || Instant::now() < hidden_until;
        ensure!(in_time, "the restart took longer than the visibility timeout of {timeout:?}");
        Ok(Self { queue_url: queue_url.into(), delete_succeeded, visible_again })
    }

    /// Sees which of the two come back.
    pub async fn finish(self, connection: &mut Connection) -> Result<AcrossRestart> {
        sleep_until(self.visible_again.into()).await;
        let give_up = Instant::now() + TIMEOUT;
        let mut returned = Vec::new();
        let has = |returned: &[String], body| returned.iter().any(|it| it == body);
        while Instant::now() < give_up && returned.len() < 10 {
            let found = receive(connection, &self.queue_url).await?.messages;
            let expected =
                has(&returned, LEFT) && (self.delete_succeeded || has(&returned, DELETED));
            if found.is_empty() && expected {
                break;
            }
            returned.extend(found.into_iter().map(|message| message.body));
        }
        ensure!(has(&returned, LEFT), "a message in flight during a restart was lost");
        Ok(match (self.delete_succeeded, has(&returned, DELETED)) {
            (true, false) => AcrossRestart::Survived,
            (true, true) => AcrossRestart::Ignored,
            (false, true) => AcrossRestart::Rejected,
            (false, false) => bail!("a delete was rejected, and its message is gone all the same"),
        })
    }
}

async fn receive(connection: &mut Connection, queue_url: &str) -> Result<Received<String>> {
    let request = json!({ "QueueUrl": queue_url, "WaitTimeSeconds": 2 });
    Ok(connection.call_with_retries("ReceiveMessage", &request).await?)
}

/// Returns the receipt handle.
async fn send_and_receive(
    card: &Card,
    connection: &mut Connection,
    queue_url: &str,
    body: &str,
) -> Result<String> {
    let mut request = json!({ "QueueUrl": queue_url, "MessageBody": body });
    if card.queue_type == QueueType::Fifo {
        request["MessageGroupId"] = unique().into();
        request["MessageDeduplicationId"] = unique().into();
    }
    connection.call::<IgnoredAny>("SendMessage", &request).await?;
    let give_up = Instant::now() + TIMEOUT;
    while Instant::now() < give_up {
        if let Some(message) = receive(connection, queue_url).await?.messages.pop() {
            ensure!(message.body == body, "expected {body:?}, got {:?}", message.body);
            return Ok(message.receipt_handle);
        }
    }
    bail!("a message did not arrive in {TIMEOUT:?}")
}
