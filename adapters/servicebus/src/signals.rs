//! A queue of tiny messages that may be lost or repeated, such as wake-up hints.

use crate::client::{BrokerMessage, Description, Namespace, Receiver, Reopening, Sender, Span};
use bytes::Bytes;
use qferry_contract::Result;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

pub struct Signals {
    namespace: Arc<Namespace>,
    queue: String,
    sender: Reopening<Sender>,
    receiver: Reopening<Receiver>,
}

impl Signals {
    pub fn new(namespace: Arc<Namespace>, queue: impl Into<String>) -> Self {
        let (sender, receiver) = Default::default();
        Self { namespace, queue: queue.into(), sender, receiver }
    }

    /// Creates the queue unless it is there. A signal that nobody takes is dropped after `keep`.
    pub async fn ensure(&self, keep: Duration) -> Result<()> {
        let default_message_time_to_live = Some(Span(keep.as_secs().max(1)));
        let wanted = Description { default_message_time_to_live, ..Description::default() };
        Ok(self.namespace.ensure(&self.queue, &wanted).await.map(drop)?)
    }

    /// One transfer, so together they must fit the tier's largest message.
    pub async fn send(&self, signals: &[Bytes]) -> Result<()> {
        let native = |body: &Bytes| BrokerMessage {
            id: Uuid::new_v4().to_string(),
            body: body.clone(),
            ..BrokerMessage::default()
        };
        let natives: Vec<_> = signals.iter().map(native).collect();
        Ok(self.sender.get(self.namespace.sender(&self.queue)).await?.send(&natives).await?)
    }

    /// Waits up to `wait` for a first signal. Those that it returns are gone from the queue.
    pub async fn take(&self, most: u32, wait: Duration) -> Result<Vec<Bytes>> {
        let receiver = self.receiver.get(self.namespace.deleting_receiver(&self.queue)).await?;
        Ok(receiver.fetch(most, wait).await?.into_iter().map(|it| it.native.body).collect())
    }
}
