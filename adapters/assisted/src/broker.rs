//! What is asked of either broker: a native queue for each placement, and hints through it.

use crate::settings::BrokerSettings;
use bytes::Bytes;
use qferry_contract::{Host, Result};
use qferry_pubsub::proto::PubsubMessage;
use qferry_servicebus::Signals;
use qferry_servicebus::client::Namespace;
use std::sync::Arc;
use std::time::Duration;
use uuid::Uuid;

/// A hint is of use for a second, and a copy is published again if it is late.
const KEEP_SECONDS: u32 = 600;

const HINT: Bytes = Bytes::from_static(b"1");
const HINTS_PER_TAKE: u32 = 100;

pub enum Broker {
    PubSub(Arc<qferry_pubsub::Client>),
    ServiceBus { namespace: Arc<Namespace>, prefix: String },
}

/// One placement's hints.
pub enum HintChannel {
    PubSub(Arc<qferry_pubsub::Client>, String),
    ServiceBus(Box<Signals>),
}

impl Broker {
    /// It makes no request until it is used.
    pub fn new(settings: &BrokerSettings, host: &Host) -> Result<Self> {
        let meter = Arc::clone(&host.meter);
        Ok(match settings {
            BrokerSettings::Pubsub(it) => Self::PubSub(it.client(meter)?.into()),
            BrokerSettings::Servicebus(it) => {
                Self::ServiceBus { namespace: it.client(meter)?.into(), prefix: it.prefix.clone() }
            }
        })
    }

    pub async fn stamp(&self, owner: Uuid) -> Result<()> {
        match self {
            Self::PubSub(client) => client.stamp(owner).await,
            Self::ServiceBus { namespace, prefix } => {
                qferry_servicebus::check_stamp(namespace, prefix, owner, true).await
            }
        }
    }

    pub async fn ensure(&self, resource: &str, owner: Uuid) -> Result<()> {
        match self {
            Self::PubSub(client) => {
                let (name, retention_seconds) = (resource.into(), KEEP_SECONDS);
                client
                    .ensure(&qferry_pubsub::Wanted {
                        name,
                        owner,
                        retention_seconds,
                        ..Default::default()
                    })
                    .await
            }
            Self::ServiceBus { namespace, .. } => {
                Signals::new(Arc::clone(namespace), resource)
                    .ensure(Duration::from_secs(KEEP_SECONDS.into()))
                    .await
            }
        }
    }

    pub async fn remove(&self, resource: &str) -> Result<()> {
        match self {
            Self::PubSub(client) => client.remove(resource).await,
            Self::ServiceBus { namespace, .. } => Ok(namespace.delete(resource).await?),
        }
    }

    pub fn hint_channel(&self, resource: &str) -> HintChannel {
        match self {
            Self::PubSub(client) => HintChannel::PubSub(Arc::clone(client), resource.into()),
            Self::ServiceBus { namespace, .. } => {
                HintChannel::ServiceBus(Signals::new(Arc::clone(namespace), resource).into())
            }
        }
    }
}

impl HintChannel {
    pub async fn announce(&self) -> Result<()> {
        match self {
            Self::PubSub(client, name) => {
                client.publish(name, vec![PubsubMessage { data: HINT, ..Default::default() }]).await
            }
            Self::ServiceBus(signals) => signals.send(&[HINT]).await,
        }
    }

    /// Waits for hints, and calls `wake` as soon as there are some. Their content does not matter.
    pub async fn listen(&self, wait: Duration, wake: impl FnOnce()) -> Result<()> {
        match self {
            Self::PubSub(client, name) => {
                let hints = client.pull(name, HINTS_PER_TAKE as usize, wait).await?;
                (!hints.is_empty()).then(wake);
                client
                    .acknowledge(name, &hints.into_iter().map(|it| it.ack_id).collect::<Vec<_>>())
                    .await
            }
            Self::ServiceBus(signals) => {
                (!signals.take(HINTS_PER_TAKE, wait).await?.is_empty()).then(wake);
                Ok(())
            }
        }
    }
}
