//! Checking and opening a backend from its settings.

use crate::backend::{Assisted, FULL_BODY};
use crate::settings::{BrokerSettings, Settings};
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Objection, PostgresSchema, Result, TrialName};
use uuid::Uuid;

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let mut objections = self.broker.own().objections();
        if matches!(&self.broker, BrokerSettings::Servicebus(it) if it.inventory.is_some()) {
            objections.push(Objection::to(
                "inventory",
                "is not used for hints: qferry creates their queues",
            ));
        }
        let inner = |it: Objection| Objection { key: format!("broker.{}", it.key), ..it };
        objections.into_iter().map(inner).collect()
    }

    fn serves(&self, mapping: &str) -> bool {
        match self.broker {
            BrokerSettings::Pubsub(_) => matches!(mapping, "pubsub-fifo-wakeup" | FULL_BODY),
            BrokerSettings::Servicebus(_) => mapping == "servicebus-fifo-wakeup",
        }
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        Ok(Box::new(Assisted::open(self, host).await?))
    }

    async fn audit(&self) -> Result<Vec<String>> {
        self.broker.own().audit().await
    }

    async fn probe(&self, control_id: Option<Uuid>) -> Result<()> {
        self.database.probe(control_id).await
    }

    fn is_on_this_machine(&self) -> bool {
        self.database.is_on_this_machine()
    }

    fn postgres_schema(&self) -> Option<PostgresSchema<'_>> {
        Some(PostgresSchema { table: Some("database"), ..self.database.postgres_schema()? })
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.database.isolate(trial)?;
        match &mut self.broker {
            BrokerSettings::Pubsub(settings) => settings.isolate(trial),
            BrokerSettings::Servicebus(settings) => settings.isolate(trial),
        }
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        self.broker.own().erase(trial).await.and(self.database.erase(trial).await)
    }
}
