//! The keys of a `servicebus` backend.

use crate::client::{Credential, Endpoint, Namespace};
use crate::{Inventory, Tier};
use qferry_azure::{ConnectionString, Identity};
use qferry_contract::{Error, ErrorKind, Meter, Objection, Result, Secret, names};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ServiceBusBackend")]
pub struct Settings {
    /// A namespace's connection string, with a shared access key. Or else give `namespace`.
    pub connection_string: Option<Secret>,
    /// The namespace's host name, such as `orders.servicebus.windows.net`.
    pub namespace: Option<String>,
    /// Who signs in to `namespace`. Default: the workload identity.
    pub identity: Option<Identity>,
    /// What the names of this backend's queues start with.
    #[serde(default = "names::default_prefix")]
    pub prefix: String,
    /// The namespace's tier, which sets the largest message and queue. Default: `standard`.
    #[serde(default)]
    pub tier: Tier,
    /// How many groups of one FIFO queue a replica has in flight at most.
    #[serde(default = "default_session_slots")]
    #[schemars(range(min = 1, max = 4000))]
    pub session_slots: u32,
    /// Queues that you have made. With it, qferry creates and deletes none.
    pub inventory: Option<Inventory>,
    /// The port of the management API, where an emulator has one of its own for that.
    pub management_port: Option<u16>,
}

fn default_session_slots() -> u32 {
    256
}

impl Settings {
    /// Every other key has its default.
    pub fn with_connection_string(text: &str) -> Self {
        Self {
            connection_string: Some(Secret::new(text)),
            namespace: None,
            identity: None,
            prefix: names::default_prefix(),
            tier: Tier::default(),
            session_slots: default_session_slots(),
            inventory: None,
            management_port: None,
        }
    }

    /// A client of the namespace, which connects on first use.
    pub fn client(&self, meter: Arc<Meter>) -> Result<Namespace> {
        let unsound =
            |it: Objection| Error::new(ErrorKind::Unusable, format!("{} {}", it.key, it.message));
        let (endpoint, key) = self.access().map_err(unsound)?;
        let credential = match key {
            Some(key) => key,
            None => Credential::Entra(self.identity.clone().unwrap_or_default().credential()?),
        };
        let endpoint = Endpoint { management_port: self.management_port, ..endpoint };
        Ok(Namespace::new(endpoint, credential, meter)?)
    }

    /// Where the namespace is, and its key unless an identity signs in.
    pub(crate) fn access(&self) -> std::result::Result<(Endpoint, Option<Credential>), Objection> {
        match (&self.connection_string, &self.namespace, &self.identity) {
            (Some(text), None, None) => {
                read(text.expose()).map_err(|why| Objection::to("connection_string", why))
            }
            (Some(_), Some(_), _) => {
                Err(Objection::to("namespace", "cannot go with connection_string"))
            }
            (Some(_), _, Some(_)) => {
                Err(Objection::to("identity", "cannot go with connection_string"))
            }
            (None, Some(host), _) => (Endpoint::parse(host).map(|endpoint| (endpoint, None)))
                .ok_or_else(|| Objection::to("namespace", "must be a host name")),
            (None, None, _) => {
                Err(Objection::to("namespace", "is needed, or else connection_string"))
            }
        }
    }
}

fn read(text: &str) -> std::result::Result<(Endpoint, Option<Credential>), String> {
    let parts = ConnectionString::parse(text);
    if parts.get("EntityPath").is_some() {
        return Err("has an EntityPath=, and must be that of a whole namespace".into());
    }
    let endpoint = Endpoint::parse(parts.require("Endpoint")?);
    let mut endpoint =
        endpoint.ok_or("must have an Endpoint= like sb://NAME.servicebus.windows.net/")?;
    endpoint.tls =
        !parts.get("UseDevelopmentEmulator").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let name = parts.require("SharedAccessKeyName")?.into();
    let key = Secret::new(parts.require("SharedAccessKey")?);
    Ok((endpoint, Some(Credential::Key { name, key })))
}
