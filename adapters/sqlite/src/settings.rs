//! The keys of a `sqlite` backend.

use crate::backend::Sqlite;
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Result};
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
}
