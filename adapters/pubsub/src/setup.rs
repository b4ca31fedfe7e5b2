//! Checking and opening a backend from its settings.

use crate::backend::PubSub;
use crate::settings::Settings;
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Objection, Result, TrialName, names};
use std::collections::BTreeSet;
use std::sync::Arc;

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let mut objections = Vec::from_iter(names::check_prefix(&self.prefix));
        let is_reserved = self.prefix.starts_with("goog");
        objections.extend(is_reserved.then(|| Objection::to("prefix", "cannot start with goog")));
        objections.extend(self.access().objections());
        objections
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        let client = self.client(Arc::clone(&host.meter))?;
        client.stamp(host.control_id).await?;
        Ok(Box::new(PubSub::new(client, host)))
    }

    async fn audit(&self) -> Result<Vec<String>> {
        crate::audit::audit(self).await
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.prefix = trial.to_string();
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        let client = self.client(Arc::default())?;
        let (topics, subscriptions) = client.list().await?;
        let paths = topics.iter().map(|it| &it.name).chain(subscriptions.iter().map(|it| &it.name));
        let names: BTreeSet<&str> = paths.filter_map(|path| path.rsplit('/').next()).collect();
        for name in names.into_iter().filter(|name| trial.owns(name)) {
            client.remove(name).await?;
        }
        Ok(())
    }
}
