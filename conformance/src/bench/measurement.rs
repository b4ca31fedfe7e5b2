//! A measurement's figures, as JSON and as text.

use super::latency::Latencies;
use super::worker::Counters;
use super::{Options, Scenario, Workload};
use serde::Serialize;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub endpoint: String,
    #[serde(flatten)]
    pub workload: Workload,
    pub signed: bool,
    /// For a backlog, this is the time that batch sends took to fill it.
    pub set_up_seconds: f64,
    /// Messages that were received and deleted while the clock ran.
    pub messages: u64,
    pub messages_per_second: f64,
    pub send: Operation,
    pub receive: Operation,
    pub delete: Operation,
    /// Messages a second in each `interval`.
    pub intervals: Vec<f64>,
    /// Long polls that found nothing, though a message had been sent.
    pub empty_receives: u64,
    pub errors: u64,
    pub first_error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    pub calls: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

impl From<&Latencies> for Operation {
    fn from(all: &Latencies) -> Self {
        Self { calls: all.calls(), p50_ms: all.percentile_ms(50), p99_ms: all.percentile_ms(99) }
    }
}

impl Measurement {
    pub(super) fn new(
        endpoint: &str,
        options: &Options,
        counters: Counters,
        set_up: Duration,
    ) -> Self {
        let workload = options.workload.clone();
        let messages = counters.completed.iter().sum();
        let rates = |interval: u32| {
            let starts = (0..workload.seconds).step_by(interval.max(1) as usize);
            // The last interval may be a short one.
            let lengths = starts.map(|start| interval.min(workload.seconds - start));
            let rate = |(count, length): (&u64, u32)| *count as f64 / f64::from(length);
            counters.completed.iter().zip(lengths).map(rate).collect()
        };
        Self {
            endpoint: endpoint.into(),
            signed: options.credentials.is_some(),
            set_up_seconds: set_up.as_secs_f64(),
            messages,
            messages_per_second: messages as f64 / f64::from(workload.seconds),
            send: (&counters.send).into(),
            receive: (&counters.receive).into(),
            delete: (&counters.delete).into(),
            intervals: workload.interval.map(rates).unwrap_or_default(),
            empty_receives: counters.empty_receives,
            errors: counters.errors,
            first_error: counters.first_error,
            workload,
        }
    }

    /// Messages went through, and no call failed.
    pub fn is_sound(&self) -> bool {
        self.messages > 0 && self.errors == 0
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Workload { queue_type, batch, size, connections, seconds, .. } = self.workload;
        writeln!(f, "{}: {:.0} messages a second", self.endpoint, self.messages_per_second)?;
        write!(
            f,
            "  {queue_type}, batch {batch}, {size} bytes, {connections} connections, {seconds} s"
        )?;
        if self.workload.scenario != Scenario::Empty {
            f.write_str(", ")?;
            self.workload.scenario.serialize(&mut *f)?;
            write!(f, " {}", self.workload.scale)?;
        }
        if let Some(delivery) = self.workload.delivery {
            f.write_str(", ")?;
            delivery.serialize(&mut *f)?;
        }
        writeln!(f, "{}", if self.signed { ", signed" } else { "" })?;
        let operations =
            [("send", &self.send), ("receive", &self.receive), ("delete", &self.delete)];
        for (name, Operation { calls, p50_ms, p99_ms }) in operations {
            if let (Some(p50), Some(p99)) = (p50_ms, p99_ms) {
                writeln!(f, "  {name:<8} p50 {p50:>8.2} ms   p99 {p99:>8.2} ms   {calls} calls")?;
            }
        }
        if let Some(interval) = self.workload.interval {
            let rates: Vec<_> = self.intervals.iter().map(|rate| format!("{rate:.0}")).collect();
            writeln!(f, "  by {interval} s: {}", rates.join(" "))?;
        }
        write!(f, "  {} errors, {} empty receives", self.errors, self.empty_receives)?;
        self.first_error.iter().try_for_each(|error| write!(f, "\n  one error: {error}"))
    }
}

/// A measurement, and that of the endpoint that it is compared with.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub measured: Measurement,
    pub vs: Option<Measurement>,
    /// The rate of `measured` over that of `vs`.
    pub ratio: Option<f64>,
}

impl Comparison {
    pub fn new(measured: Measurement, vs: Option<Measurement>) -> Self {
        let baseline = vs.as_ref().map(|vs| vs.messages_per_second).filter(|rate| *rate > 0.0);
        Self { ratio: baseline.map(|rate| measured.messages_per_second / rate), measured, vs }
    }

    pub fn is_sound(&self) -> bool {
        self.measured.is_sound() && self.vs.iter().all(Measurement::is_sound)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.measured)?;
        self.vs.iter().try_for_each(|vs| write!(f, "\n{vs}"))?;
        self.ratio.iter().try_for_each(|ratio| write!(f, "\nratio: {ratio:.2}x"))
    }
}
