//! Real servers and vendors' emulators for tests, on loopback. A server that cannot be started fails the test.
//!
//! This crate is internal to qferry.

mod azurite;
mod emulator;
mod gcloud;
mod machine;
mod moto;
mod pgbouncer;
mod port;
mod postgres;
mod pubsub;
mod relay;

pub use azurite::Azurite;
pub use gcloud::{Gcloud, GcloudEmulator};
pub use machine::Machine;
pub use moto::{Moto, aws_settings};
pub use pgbouncer::PgBouncer;
pub use port::ReservedPort;
pub use postgres::{Postgres, config_at};
pub use pubsub::PubSub;
pub use relay::Relay;

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::Command;

const TOOL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/tool");

/// The path of a program, which is installed if it is missing.
pub fn tool(name: &str) -> Result<PathBuf> {
    output_of(Command::new(TOOL).arg(name)).map(PathBuf::from)
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
