//! The keys that say where a PostgreSQL backend is.

use crate::address::Address;
use crate::database::Database;
use crate::{Postgres, Server, open};
use async_trait::async_trait;
use qferry_contract::{Backend, Host, PostgresSchema, Result, Secret};
use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;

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

#[async_trait]
impl qferry_contract::Settings for Settings {
    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Postgres::open(self, &host).await?))
    }

    fn postgres_schema(&self) -> Option<PostgresSchema<'_>> {
        let (url, listen_url, schema) = (&self.url, self.listen_url.as_ref(), &self.schema);
        Some(PostgresSchema { table: None, url, listen_url, schema })
    }

    /// Whether `url` names a Unix socket or a loopback address.
    fn is_on_this_machine(&self) -> bool {
        Address::parse(self.url.expose()).is_ok_and(|address| address.is_on_this_machine())
    }

    async fn probe(&self, control_id: Option<Uuid>) -> Result<()> {
        for url in std::iter::once(&self.url).chain(&self.listen_url) {
            open::probe(url).await?;
        }
        let database = Database::new(&Server::at(&self.url), &self.schema, 1);
        match control_id {
            Some(control_id) => open::inspect(&database, control_id).await,
            None => database.borrow().await.map(drop),
        }
    }
}
