//! The keys of a `firestore` backend, and checking and opening it.

use crate::client::Firestore;
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Meter, Objection, Result, Secret, TrialName, names};
use qferry_documents::table::{self, Table};
use qferry_google::{Access, Database, check_id};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

const GOOGLE: &str = "https://firestore.googleapis.com";
const DEFAULT_DATABASE: &str = "(default)";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "FirestoreBackend")]
pub struct Settings {
    /// The id of the Google Cloud project.
    #[schemars(length(min = 1))]
    pub project: String,
    /// The id of a database that exists, in Native mode. It may be `(default)`.
    pub database: String,
    /// A regional endpoint; or with `http://`, an emulator, which gets no credentials.
    pub endpoint: Option<String>,
    /// The JSON of a service account's key, or of workload identity federation.
    /// Default: Application Default Credentials, which on GKE is the pod's workload identity.
    pub credentials: Option<Secret>,
    /// Names the collection, `<prefix>_documents`. Each control store needs its own.
    #[serde(default = "names::default_prefix")]
    pub prefix: String,
    /// How often each queue is searched for expired messages, old markers and finished groups.
    #[serde(default = "table::default_sweep_seconds")]
    #[schemars(range(min = 1, max = 3600))]
    pub sweep_seconds: u32,
}

impl Settings {
    fn access(&self) -> Access<'_> {
        let endpoint = self.endpoint.as_deref().unwrap_or(GOOGLE);
        Access { project: &self.project, endpoint, credentials: self.credentials.as_ref() }
    }

    fn connect(&self, prefix: &str, meter: Arc<Meter>) -> Result<Firestore> {
        let database = Database {
            connection: self.access().connect(meter)?,
            name: format!("projects/{}/databases/{}", self.project, self.database),
            role: "roles/datastore.user",
        };
        Ok(Firestore { database, collection: format!("{prefix}_documents") })
    }

    /// The table, once its indexes are there.
    pub async fn table(&self, meter: Arc<Meter>) -> Result<Arc<dyn Table>> {
        let firestore = self.connect(&self.prefix, meter)?;
        firestore.ensure_indexes().await?;
        table::probe_commits(&firestore).await?;
        Ok(Arc::new(firestore))
    }
}

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let database =
            check_id("database", &self.database).filter(|_| self.database != DEFAULT_DATABASE);
        let own = [database, names::check_prefix(&self.prefix)];
        own.into_iter().flatten().chain(self.access().objections()).collect()
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        let table = self.table(Arc::clone(&host.meter)).await?;
        table::open(table, &host, &self.prefix, self.sweep_seconds).await
    }

    async fn audit(&self) -> Result<Vec<String>> {
        let firestore = self.connect(&self.prefix, Arc::default())?;
        let missing = firestore.missing_indexes().await?;
        table::probe_commits(&firestore).await?;
        if !missing.is_empty() {
            return Ok(vec![firestore.describe_missing(&missing)]);
        }
        let finding = format!(
            "the collection {} has automatic indexes, which limit it to about 500 writes a second. \
             Exempt its field *",
            firestore.collection
        );
        let is_limited = firestore.has_automatic_indexes().await? == Some(true);
        Ok(Vec::from_iter(is_limited.then_some(finding)))
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.prefix = trial.to_string();
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        let firestore = self.connect(trial.as_str(), Arc::default())?;
        firestore.delete_all_documents().await?;
        firestore.delete_indexes().await
    }
}
