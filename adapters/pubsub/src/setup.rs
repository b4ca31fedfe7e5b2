//! Checking and opening a backend from its settings.

use crate::backend::PubSub;
use crate::settings::Settings;
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Objection, Result, names};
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
}
