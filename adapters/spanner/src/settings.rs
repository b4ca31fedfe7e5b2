//! The keys of a `spanner` backend, and checking and opening it.

use crate::client::Spanner;
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Meter, Objection, Result, Secret, TrialName, names};
use qferry_documents::table::{self, Table};
use qferry_google::{Access, Database, check_id};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

const GOOGLE: &str = "https://spanner.googleapis.com";
const ROLE: &str = "roles/spanner.databaseUser";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SpannerBackend")]
pub struct Settings {
    /// The id of the Google Cloud project.
    #[schemars(length(min = 1))]
    pub project: String,
    /// The id of the instance.
    pub instance: String,
    /// The id of a database that exists, in the GoogleSQL dialect.
    pub database: String,
    /// A regional endpoint; or with `http://`, an emulator, which gets no credentials.
    pub endpoint: Option<String>,
    /// The JSON of a service account's key, or of workload identity federation.
    /// Default: Application Default Credentials, which on GKE is the pod's workload identity.
    pub credentials: Option<Secret>,
    /// Starts the name of each table and index. Each control store needs its own.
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

    fn connect(&self, prefix: &str, meter: Arc<Meter>) -> Result<Spanner> {
        let Self { project, instance, database, .. } = self;
        let name = format!("projects/{project}/instances/{instance}/databases/{database}");
        let connection = self.access().connect(meter)?;
        Ok(Spanner::new(Database { connection, name, role: ROLE }, prefix))
    }

    /// The table, which is created if it is missing.
    pub async fn table(&self, meter: Arc<Meter>) -> Result<Arc<dyn Table>> {
        let spanner = self.connect(&self.prefix, meter)?;
        spanner.ensure_schema().await?;
        table::probe_commits(&spanner).await?;
        Ok(Arc::new(spanner))
    }
}

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let ids = [check_id("instance", &self.instance), check_id("database", &self.database)];
        let own = ids.into_iter().chain([names::check_prefix(&self.prefix)]);
        own.flatten().chain(self.access().objections()).collect()
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        let table = self.table(Arc::clone(&host.meter)).await?;
        table::open(table, &host, &self.prefix, self.sweep_seconds).await
    }

    async fn audit(&self) -> Result<Vec<String>> {
        let spanner = self.connect(&self.prefix, Arc::default())?;
        let (missing, is_unused) = spanner.missing_parts().await?;
        if is_unused {
            let lacking = spanner.lacking_permissions_to_create().await?.join(" and ");
            let finding = format!("creating its tables needs {lacking}, which {ROLE} has");
            return Ok(Vec::from_iter((!lacking.is_empty()).then_some(finding)));
        }
        if missing.is_empty() {
            return table::probe_commits(&spanner).await.map(|()| Vec::new());
        }
        let names = missing.iter().map(|it| format!("the {} {}", it.kind.to_lowercase(), it.name));
        let names = names.collect::<Vec<_>>().join(" and ");
        Ok(vec![format!("the database lacks {names}, which a gateway creates when it starts")])
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.prefix = trial.to_string();
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        self.connect(trial.as_str(), Arc::default())?.drop_schema().await
    }
}
