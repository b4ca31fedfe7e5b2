//! The cases, a module per feature. Each reads the card itself rather than asking the admission
//! step, so that a mistake there is not repeated here.

mod attributes;
mod counts;
mod dead_letters;
mod dedup;
mod delay;
mod delivery;
mod limits;
mod ordering;
mod purge;
mod queues;
mod receipts;
mod replay;
mod retention;
mod size;
pub mod sns;
mod visibility;

use super::case::Case;

pub fn all() -> Vec<Case> {
    let features = [
        delivery::cases,
        attributes::cases,
        size::cases,
        visibility::cases,
        receipts::cases,
        delay::cases,
        ordering::cases,
        dedup::cases,
        replay::cases,
        dead_letters::cases,
        retention::cases,
        purge::cases,
        counts::cases,
        queues::cases,
        limits::cases,
    ];
    features.iter().flat_map(|cases| cases()).collect()
}

/// What every module of cases uses.
mod prelude {
    pub use crate::run::answer::*;
    pub use crate::run::case::Case;
    pub use crate::run::context::Context;
    pub use crate::run::finding::{Finding, in_time, needs, promised};
    pub use crate::run::queue::{Delivery, Queue, parameter, seconds};
    pub use crate::run::watch::{CLOCK_SLACK, bodies, lapse, numbered, same_messages};
    pub use anyhow::{Context as _, Result, bail, ensure};
    pub use tokio::time::{Instant, sleep, sleep_until};
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn each_case_has_a_name_of_its_own_under_a_feature() {
        let mut names = HashSet::new();
        for case in super::all().into_iter().chain(super::sns::all()) {
            assert!(case.name.contains('/') && names.insert(case.name), "{}", case.name);
        }
    }
}
