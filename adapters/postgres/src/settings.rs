//! The keys that say where a PostgreSQL backend is.

use qferry_contract::{Result, Secret};
use schemars::JsonSchema;
use serde::Deserialize;
use std::net::IpAddr;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PostgresBackend")]
pub struct Settings {
    /// A `postgres://` URL.
    pub url: Secret,
    /// The schema that holds the messages.
    #[serde(default = "default_message_schema")]
    pub schema: String,
    /// A direct connection for wake-ups, when `url` leads through a transaction pooler.
    pub listen_url: Option<Secret>,
    /// The most connections that one replica opens for queue calls.
    #[serde(default = "default_pool_size")]
    #[schemars(range(min = 1))]
    pub max_connections: u32,
}

fn default_message_schema() -> String {
    "qferry".into()
}

fn default_pool_size() -> u32 {
    10
}

impl Settings {
    /// Whether `url` names a Unix socket or a loopback address.
    pub fn is_on_this_machine(&self) -> bool {
        crate::open::options(self.url.expose()).is_ok_and(|options| {
            let host = options.get_host().trim_matches(['[', ']']);
            let is_loopback = host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
            is_loopback
                || host == "localhost"
                || host.starts_with('/')
                || options.get_socket().is_some()
        })
    }

    /// Checks that the database answers, and changes nothing in it.
    pub async fn probe(&self) -> Result<()> {
        for url in std::iter::once(&self.url).chain(&self.listen_url) {
            crate::probe(url.expose()).await?;
        }
        Ok(())
    }
}
