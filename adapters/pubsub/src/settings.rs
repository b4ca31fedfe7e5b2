//! The keys of a `pubsub` backend.

use crate::client::Client;
use qferry_contract::{Meter, Result, Secret, names};
use qferry_google::Access;
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

const GOOGLE: &str = "https://pubsub.googleapis.com";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PubSubBackend")]
pub struct Settings {
    /// The id of the Google Cloud project.
    #[schemars(length(min = 1))]
    pub project: String,
    /// A regional endpoint; or with `http://`, an emulator, which gets no credentials.
    pub endpoint: Option<String>,
    /// The JSON of a service account's key, or of workload identity federation.
    /// Default: Application Default Credentials, which on GKE is the pod's workload identity.
    pub credentials: Option<Secret>,
    /// Starts the name of each topic and subscription. Each control store needs its own.
    #[serde(default = "names::default_prefix")]
    pub prefix: String,
}

impl Settings {
    pub(crate) fn access(&self) -> Access<'_> {
        let endpoint = self.endpoint.as_deref().unwrap_or(GOOGLE);
        Access { project: &self.project, endpoint, credentials: self.credentials.as_ref() }
    }

    /// It makes no request until it is used.
    pub fn client(&self, meter: Arc<Meter>) -> Result<Client> {
        Ok(Client::new(self.access().connect(meter)?, &self.project, &self.prefix))
    }
}
