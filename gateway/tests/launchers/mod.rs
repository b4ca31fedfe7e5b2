//! How the tests start each kind of backend. The `store` and `conformance` suites make their tests
//! from this list and from each kind's cards.
#![allow(dead_code, reason = "each suite reads its own part of a launcher")]

pub mod assisted;
pub mod aws;
pub mod cosmos;
pub mod firestore;
mod google;
mod launcher;
pub mod postgres;
pub mod pubsub;
pub mod queue_storage;
pub mod servicebus;
pub mod spanner;
pub mod sqlite;

pub use launcher::*;

/// Calls a macro with the name of each launcher's module.
macro_rules! with_each_launcher {
    ($then:ident) => {
        $then! {
            sqlite, postgres, aws, cosmos, assisted, pubsub, queue_storage, servicebus, firestore,
            spanner
        }
    };
}
#[allow(
    unused_imports,
    reason = "only the conformance suite makes a module for each launcher"
)]
pub(crate) use with_each_launcher;

macro_rules! list {
    ($($module:ident),*) => { &[$($module::LAUNCHER),*] };
}

pub const ALL: &[Launcher] = with_each_launcher!(list);

pub fn of_kind(kind: qferry_profiles::BackendKind) -> &'static Launcher {
    let found = ALL.iter().find(|launcher| launcher.kind == kind.name());
    found.unwrap_or_else(|| panic!("gateway/tests/launchers has no launcher for the kind {kind}"))
}
