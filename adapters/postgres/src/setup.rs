//! Checking and opening a backend from its settings.

use crate::address::Address;
use crate::database::Database;
use crate::settings::Settings;
use crate::{Postgres, Server, open};
use async_trait::async_trait;
use qferry_contract::{Backend, Host, PostgresSchema, Result, TrialName};
use uuid::Uuid;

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

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.schema = trial.to_string();
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        open::drop_schema(&self.url, trial.as_str()).await
    }
}
