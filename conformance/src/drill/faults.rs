//! The kinds of fault.

use qferry_checker::history::Id;
use serde::Serialize;

/// A kind of fault that the user asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Hazard {
    /// SIGKILL a replica, and start it again
    Kill,
    /// SIGSTOP a replica for 12 s
    Freeze,
    /// Set a replica's clock ten minutes off, and right again after 5 s
    Clock,
    /// Add 5 to 50 ms to each round trip through a relay, for 5 s
    Latency,
    /// Let a relay's established connections go silent for good
    Silence,
    /// Close a relay's connections, and refuse new ones for 6 s
    Outage,
}

/// The first relay's server is replaced by its standby.
#[derive(Clone)]
pub struct Failover {
    /// A shell command that stops the primary and promotes the standby.
    pub command: String,
    pub standby_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// It is injected once at least this many sends have been acknowledged.
    pub after_messages: Id,
    #[serde(flatten)]
    pub kind: FaultKind,
    /// From its end until every replica served again, where that is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum FaultKind {
    Kill { replica: usize, down_ms: u64 },
    Freeze { replica: usize },
    Clock { replica: usize, seconds: i64 },
    Latency { relay: usize, round_trip_ms: u64 },
    Silence { relay: usize },
    Outage { relay: usize },
    Failover,
    Backend,
}

impl Hazard {
    pub(super) fn needs_a_relay(self) -> bool {
        matches!(self, Self::Latency | Self::Silence | Self::Outage)
    }
}
