//! The keys of a `sqlite` backend.

use crate::backend::Sqlite;
use async_trait::async_trait;
use qferry_contract::{Backend, Error, ErrorKind, Host, Result, TrialName};
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use uuid::Uuid;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SqliteBackend")]
pub struct Settings {
    /// The store's own folder.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub data_dir: PathBuf,
}

impl Settings {
    /// Inside the store's own folder, so that it is on the same disk.
    fn folder_of(&self, trial: &TrialName) -> PathBuf {
        let is_isolated = self.data_dir.ends_with(trial.as_str());
        if is_isolated { self.data_dir.clone() } else { self.data_dir.join(trial.as_str()) }
    }
}

#[async_trait]
impl qferry_contract::Settings for Settings {
    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        let open = || Sqlite::open(&self.data_dir, host.control_id, host.clock);
        Ok(Box::new(tokio::task::block_in_place(open)?))
    }

    async fn probe(&self, control_id: Option<Uuid>) -> Result<()> {
        control_id.map_or(Ok(()), |control_id| Sqlite::probe(&self.data_dir, control_id))
    }

    fn data_folder(&self) -> Option<&Path> {
        Some(&self.data_dir)
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.data_dir = self.folder_of(trial);
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        let folder = self.folder_of(trial);
        match std::fs::remove_dir_all(&folder) {
            Err(why) if why.kind() != std::io::ErrorKind::NotFound => {
                Err(Error::new(ErrorKind::Failed, format!("{}: {why}", folder.display())))
            }
            _ => Ok(()),
        }
    }
}
