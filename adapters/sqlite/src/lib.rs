//! The embedded backend: one SQLite file, written by one thread, synced before each answer.
//!
//! This crate is internal to qferry. Its API may change in any release; the schema is versioned.

mod backend;
mod clock;
mod committer;
mod envelopes;
mod error;
mod folder;
mod halt;
mod known_queues;
mod open;
mod queues;
mod readers;
mod reserve;
mod settings;
mod snapshot;
mod sweep;
mod syncer;
mod tables;
mod transaction;
mod wake_signal;
mod writer;

pub use backend::Sqlite;
pub use folder::{FolderLock, private_file};
pub use settings::Settings;
pub use snapshot::snapshot;
