//! The keys that say where a PostgreSQL backend is.

use qferry_contract::Secret;
use schemars::JsonSchema;
use serde::Deserialize;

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
