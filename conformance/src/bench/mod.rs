//! Measures an endpoint: each connection sends, receives and deletes, over and over.

pub mod drain;
mod latency;
mod measurement;
mod requests;
mod stage;
mod worker;

pub use measurement::{Comparison, Measurement};

use crate::fixture::DEFAULT_QUEUE_PREFIX;
use crate::lean::Target;
use crate::sdk::Credentials;
use anyhow::{Context, Result, anyhow, ensure};
use qferry_profiles::QueueType;
use serde::Serialize;
use stage::Stage;
use std::sync::Arc;
use std::time::Instant;
use tokio_util::sync::CancellationToken;

/// The state that the endpoint is put in before the clock starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// One empty queue.
    Empty,
    /// Messages are waiting (1,000,000).
    Backlog,
    /// FIFO groups have a message waiting each, and the load goes to them all (100,000).
    Groups,
    /// Messages wait in one FIFO group whose head is in flight (100,000).
    Blocked,
    /// Queues exist, and the load goes to one of them (10,000).
    Queues,
    /// Queues exist, and the load goes to each in turn (10,000).
    Spread,
    /// Queues subscribe to a topic, and each delivery to one of them counts (10).
    FanOut,
}

/// The form in which a topic's messages reach its queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// The body alone.
    Raw,
    /// The envelope, signed with SHA-1.
    SignatureV1,
    /// The envelope, signed with SHA-256.
    SignatureV2,
}

impl Scenario {
    pub fn default_scale(self) -> u32 {
        match self {
            Self::Empty => 0,
            Self::Backlog => 1_000_000,
            Self::Groups | Self::Blocked => 100_000,
            Self::Queues | Self::Spread => 10_000,
            Self::FanOut => 10,
        }
    }

    pub fn needs_fifo(self) -> bool {
        matches!(self, Self::Groups | Self::Blocked)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Workload {
    pub queue_type: QueueType,
    /// Messages to a call. With 1, the single-message actions are used.
    pub batch: u8,
    /// Bytes in a body.
    pub size: u32,
    pub connections: u16,
    pub seconds: u32,
    /// Seconds of load before the clock starts.
    pub warmup: u32,
    /// Also reports the rate in each span of this many seconds.
    pub interval: Option<u32>,
    pub scenario: Scenario,
    /// How many messages, groups or queues the scenario has.
    pub scale: u32,
    /// The FIFO groups that send calls take in turn.
    pub groups: u32,
    /// Only for a fan-out, where it is raw by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
}

impl Workload {
    pub fn check(&self) -> Result<()> {
        let fifo = self.queue_type == QueueType::Fifo;
        ensure!(fifo || !self.scenario.needs_fifo(), "this scenario needs --queue-type fifo");
        let has_topic = self.scenario == Scenario::FanOut;
        ensure!(has_topic || self.delivery.is_none(), "--delivery needs --scenario fan-out");
        let bytes = u64::from(self.size) * u64::from(self.batch);
        ensure!(bytes <= 1 << 20, "a batch of {bytes} bytes is over SQS's limit of 1 MiB");
        Ok(())
    }
}

pub struct Options {
    pub workload: Workload,
    /// With these, each call is signed.
    pub credentials: Option<Credentials>,
    pub queue_prefix: String,
    /// Ends the measurement early. Its queues are still removed.
    pub interrupt: CancellationToken,
}

impl Options {
    pub fn new(workload: Workload) -> Self {
        let (queue_prefix, interrupt) = (DEFAULT_QUEUE_PREFIX.into(), CancellationToken::new());
        Self { workload, credentials: None, queue_prefix, interrupt }
    }
}

/// Sets the scenario up, measures, and removes its queues.
pub async fn measure(endpoint: &str, options: &Options) -> Result<Measurement> {
    options.workload.check()?;
    let target = Target::new(endpoint, options.credentials.clone())?;
    let stage = Stage::new(&target, options);
    let measured = options.interrupt.run_until_cancelled(async {
        let began = Instant::now();
        let requests = stage.set_up().await.context("cannot set the scenario up")?;
        let set_up = began.elapsed();
        Ok((worker::load(&target, Arc::new(requests), &options.workload).await?, set_up))
    });
    let counters =
        measured.await.unwrap_or_else(|| Err(anyhow!("the measurement was interrupted")));
    let removed = stage.remove_queues().await.context("cannot remove the queues");
    let (counters, set_up) = counters?;
    let measurement = Measurement::new(endpoint, options, counters, set_up);
    removed.map(|()| measurement)
}
