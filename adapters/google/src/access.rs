//! The keys that every Google backend has, and the connection that they lead to.

use crate::connection::Connection;
use crate::credentials::credentials_from;
use qferry_contract::{Meter, Objection, Result, Secret};
use std::sync::Arc;

const RESOURCE_MANAGER: &str = "https://cloudresourcemanager.googleapis.com";

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub project: &'a str,
    pub endpoint: &'a str,
    pub credentials: Option<&'a Secret>,
}

impl Access<'_> {
    pub fn is_emulator(self) -> bool {
        self.endpoint.starts_with("http://")
    }

    /// It makes no request until it is used.
    pub fn connect(self, meter: Arc<Meter>) -> Result<Connection> {
        let given = self.credentials.map(Secret::expose);
        let credentials = (!self.is_emulator()).then(|| credentials_from(given)).transpose()?;
        Connection::new(self.endpoint, credentials, meter)
    }

    /// To the service that knows the project's permissions. An emulator stands in for that too.
    pub fn connect_to_resource_manager(self) -> Result<Connection> {
        let endpoint = if self.is_emulator() { self.endpoint } else { RESOURCE_MANAGER };
        Self { endpoint, ..self }.connect(Arc::default())
    }

    pub fn objections(self) -> Vec<Objection> {
        let mut objections = Vec::new();
        let mut check = |key, sound: bool, rule: &str| {
            objections.extend((!sound).then(|| Objection::to(key, rule)));
        };
        let is_id =
            self.project.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.:".contains(&it));
        check("project", is_id, "must be a project's id, such as acme-prod");
        let uri = self.endpoint.parse::<http::Uri>().ok();
        let is_url = uri.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        check("endpoint", is_url, "must be an https:// URL, or http:// for an emulator");
        if let Some(json) = self.credentials.and_then(Secret::if_read) {
            check("credentials", !self.is_emulator(), "are not sent to an http:// endpoint");
            let has_type = serde_json::from_str(json)
                .is_ok_and(|it: serde_json::Value| it["type"].is_string());
            check("credentials", has_type, "must be the JSON that Google gives, with its \"type\"");
        }
        objections
    }
}
