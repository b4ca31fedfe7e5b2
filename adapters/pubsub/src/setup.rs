//! Checking and opening a backend from its settings.

use crate::backend::PubSub;
use crate::settings::Settings;
use async_trait::async_trait;
use qferry_contract::{Backend, Host, Objection, Result, Secret, names};
use std::sync::Arc;

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let mut objections = Vec::from_iter(names::check_prefix(&self.prefix));
        let mut check = |key, sound: bool, rule: &str| {
            objections.extend((!sound).then(|| Objection::to(key, rule)));
        };
        check("prefix", !self.prefix.starts_with("goog"), "cannot start with goog");
        let is_id =
            self.project.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.:".contains(&it));
        check("project", is_id, "must be a project's id, such as acme-prod");
        let uri = self.endpoint().parse::<http::Uri>().ok();
        let is_url = uri.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        check("endpoint", is_url, "must be an https:// URL, or http:// for an emulator");
        if let Some(json) = self.credentials.as_ref().and_then(Secret::if_read) {
            check("credentials", !self.is_emulator(), "are not sent to an http:// endpoint");
            let has_type = serde_json::from_str(json)
                .is_ok_and(|it: serde_json::Value| it["type"].is_string());
            check("credentials", has_type, "must be the JSON that Google gives, with its \"type\"");
        }
        objections
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        let client = self.client(Arc::clone(&host.meter))?;
        client.stamp(host.control_id).await?;
        Ok(Box::new(PubSub { client, host }))
    }

    async fn audit(&self) -> Result<Vec<String>> {
        crate::audit::audit(self).await
    }
}
