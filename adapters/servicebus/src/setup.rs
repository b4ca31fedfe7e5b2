//! Checking and opening a backend from its settings.

use crate::audit;
use crate::backend::ServiceBus;
use crate::settings::Settings;
use async_trait::async_trait;
use qferry_contract::{Backend, Error, ErrorKind, Host, Objection, Result, TrialName, names};
use std::sync::Arc;

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let unread = self.connection_string.as_ref().is_some_and(|it| it.if_read().is_none());
        let access = self.access().err().filter(|_| !unread);
        let stamp = names::stamp(&self.prefix);
        let inventory = self.inventory.as_ref().and_then(|it| it.objection(&stamp));
        [access, names::check_prefix(&self.prefix), inventory].into_iter().flatten().collect()
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        Ok(Box::new(ServiceBus::open(self, host).await?))
    }

    async fn audit(&self) -> Result<Vec<String>> {
        audit::audit(self, &self.client(Arc::default())?).await
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        if self.inventory.is_some() {
            let message = "a trial creates its own queues, and must not use those of the inventory";
            return Err(Error::new(ErrorKind::Refused, message));
        }
        self.prefix = trial.to_string();
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        let namespace = self.client(Arc::default())?;
        for (name, _) in namespace.queues().await?.iter().filter(|(name, _)| trial.owns(name)) {
            namespace.delete(name).await?;
        }
        Ok(())
    }
}
