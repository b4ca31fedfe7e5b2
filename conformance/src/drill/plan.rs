//! Draws from the seed which faults happen, and when.

use super::faults::{Fault, FaultKind, Hazard};
use super::options::Options;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// With a command for it, one fault in this many is the backend's.
const BACKEND_EVERY: u32 = 5;

/// Longer than FIFO's five minutes of deduplication, and within the 15 that a signature allows.
const CLOCK_STEP_SECONDS: i64 = 600;

impl Hazard {
    /// How many replicas or relays it can affect.
    fn targets(self, options: &Options) -> usize {
        if self.needs_a_relay() { options.relays.len() } else { options.replicas }
    }

    fn on(self, target: usize, rng: &mut StdRng) -> FaultKind {
        let (replica, relay) = (target, target);
        match self {
            Self::Kill => FaultKind::Kill { replica, down_ms: rng.random_range(0..250) },
            Self::Freeze => FaultKind::Freeze { replica },
            Self::Clock => {
                let sign = if rng.random() { 1 } else { -1 };
                FaultKind::Clock { replica, seconds: sign * CLOCK_STEP_SECONDS }
            }
            Self::Latency => FaultKind::Latency { relay, round_trip_ms: rng.random_range(5..=50) },
            Self::Silence => FaultKind::Silence { relay },
            Self::Outage => FaultKind::Outage { relay },
        }
    }
}

/// Divides the messages into equal parts, and puts one fault in each part but the last.
pub fn plan(options: &Options) -> Vec<Fault> {
    let mut rng = StdRng::seed_from_u64(options.seed);
    let share = options.messages / options.faults.saturating_add(1);
    let backend_turn = rng.random_range(0..options.faults.clamp(1, BACKEND_EVERY));
    let mut hazards = options.hazards.iter().copied().cycle();
    let fault = |number: u32| {
        let after_messages = number * share + rng.random_range(share / 2..=share);
        let kind = if options.failover.is_some() && number == options.faults / 2 {
            FaultKind::Failover
        } else if options.backend_fault.is_some() && number % BACKEND_EVERY == backend_turn {
            FaultKind::Backend
        } else {
            let hazard = hazards.next().unwrap_or(Hazard::Kill);
            hazard.on(rng.random_range(0..hazard.targets(options).max(1)), &mut rng)
        };
        Fault { after_messages, kind, recovery_ms: None }
    };
    (0..options.faults).map(fault).collect()
}

/// Each kind on each replica or relay in turn, since any of them may be the one that a move uses.
pub fn round(options: &Options, rng: &mut StdRng) -> Vec<FaultKind> {
    let mut kinds = Vec::new();
    for hazard in &options.hazards {
        kinds.extend((0..hazard.targets(options)).map(|target| hazard.on(target, rng)));
    }
    kinds.extend(options.backend_fault.as_ref().map(|_| FaultKind::Backend));
    kinds
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drill::Failover;
    use crate::process::GatewayCommand;
    use qferry_profiles::{Card, Library};

    #[test]
    fn the_seed_decides_a_plan_that_is_spread_over_messages_replicas_and_the_backend() {
        let card = Card::clone(Library::built_in().get("postgres-fifo").unwrap());
        let options = |seed| Options {
            seed,
            replicas: 3,
            messages: 1_000_000,
            faults: 100,
            backend_fault: Some("true".into()),
            ..Options::new(GatewayCommand::new("unused", "unused"), card.clone())
        };
        let faults = plan(&options(7));
        assert_eq!(faults, plan(&options(7)));
        assert_ne!(faults, plan(&options(8)));
        assert!(faults.is_sorted_by(|a, b| a.after_messages < b.after_messages));
        assert!((950_000..1_000_000).contains(&faults[99].after_messages));
        assert_eq!(faults.iter().filter(|fault| fault.kind == FaultKind::Backend).count(), 20);
        for wanted in 0..3 {
            let kills = |kind| matches!(kind, FaultKind::Kill { replica, .. } if replica == wanted);
            assert!(faults.iter().any(|fault| kills(fault.kind)));
        }
    }

    #[test]
    fn the_chosen_faults_take_turns_around_one_failover() {
        let card = Card::clone(Library::built_in().get("postgres-fifo").unwrap());
        let options = Options {
            faults: 5,
            hazards: vec![Hazard::Freeze, Hazard::Silence],
            failover: Some(Failover { command: "true".into(), standby_port: 1 }),
            ..Options::new(GatewayCommand::new("unused", "unused"), card)
        };
        let (freeze, silence) = (FaultKind::Freeze { replica: 0 }, FaultKind::Silence { relay: 0 });
        let kinds: Vec<_> = plan(&options).iter().map(|fault| fault.kind).collect();
        assert_eq!(kinds, [freeze, silence, FaultKind::Failover, freeze, silence]);
    }
}
