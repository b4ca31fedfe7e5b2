//! The `qferry` binary, which alone reads the configuration and so its secrets.

use super::plan::Planned;
use crate::process::GatewayCommand;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::process::Command;

pub struct Program {
    pub binary: PathBuf,
    pub config: PathBuf,
}

impl Program {
    pub async fn plan(&self) -> Result<Vec<Planned>> {
        let printed = self.step(&["plan"]).await?;
        serde_json::from_slice(&printed)
            .context("qferry and this program are of different releases")
    }

    pub async fn check(&self, Planned { name, backend, .. }: &Planned) -> Result<()> {
        self.step(&["check", name, "--backend", backend]).await.map(drop)
    }

    pub async fn erase(&self, Planned { name, backend, .. }: &Planned) -> Result<()> {
        self.step(&["erase", name, "--backend", backend]).await.map(drop)
    }

    /// For a person to run, if this program could not.
    pub fn erase_command(&self, Planned { name, backend, .. }: &Planned) -> String {
        format!("qferry trial erase {name} --backend {backend} --config {}", self.config.display())
    }

    pub fn gateway(&self, trial: &Planned, data_dir: &Path, log: &Path) -> GatewayCommand {
        let command =
            GatewayCommand::new(&self.binary, log).config(&self.config).data_dir(data_dir);
        command.arg("--trial").arg(&trial.name).arg("--trial-backend").arg(&trial.backend)
    }

    async fn step(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut command = Command::new(&self.binary);
        command.arg("trial").args(arguments).arg("--config").arg(&self.config);
        // In a group of its own, so that a Ctrl-C at the terminal does not stop the erasing.
        let output =
            command.process_group(0).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.with_context(|| format!("cannot start {}", self.binary.display()))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }
}
