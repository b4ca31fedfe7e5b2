//! The keys of a `queue-storage` backend.

use crate::account::{Access, Account};
use crate::backend::QueueStorage;
use crate::shared_key::SharedKey;
use async_trait::async_trait;
use azure_core::http::Url;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_azure::{ConnectionString, Identity};
use qferry_contract::{
    Backend, Error, ErrorKind, Host, Meter, Objection, Result, Secret, TrialName, names,
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "QueueStorageBackend")]
pub struct Settings {
    /// The account's connection string, with a key or a shared access signature.
    pub connection_string: Option<Secret>,
    /// Instead of it: `https://<account>.queue.core.windows.net`, reached as `identity`.
    pub account_url: Option<String>,
    /// Who signs in at `account_url`. Default: the pod's workload identity.
    pub identity: Option<Identity>,
    /// Starts the name of each native queue. Each control store needs its own.
    #[serde(default = "names::default_prefix")]
    pub prefix: String,
}

impl Settings {
    fn access(&self) -> std::result::Result<Access, Objection> {
        match (&self.connection_string, &self.account_url, &self.identity) {
            (Some(text), None, None) => from_connection_string(text.expose())
                .map_err(|why| Objection::to("connection_string", why)),
            (Some(_), ..) => Err(Objection::to(
                "connection_string",
                "cannot be set together with account_url or identity",
            )),
            (None, Some(url), identity) => {
                let url = Url::parse(url).ok().filter(|url| url.scheme() == "https");
                let url =
                    url.ok_or_else(|| Objection::to("account_url", "must be an https:// URL"))?;
                Ok(Access::Entra(url, identity.clone().unwrap_or_default()))
            }
            (None, None, _) => Err(Objection::to("account_url", "is needed, or connection_string")),
        }
    }

    /// It makes no request until it is used.
    pub fn account(&self, meter: Arc<Meter>) -> Result<Account> {
        let unusable = |it: Objection| Error::new(ErrorKind::Unusable, it.message);
        Account::new(self.access().map_err(unusable)?, meter)
    }
}

fn from_connection_string(text: &str) -> std::result::Result<Access, String> {
    let parts = ConnectionString::parse(text);
    let endpoint = match parts.get("QueueEndpoint") {
        Some(endpoint) => endpoint.to_owned(),
        None => format!(
            "{}://{}.queue.{}",
            parts.get("DefaultEndpointsProtocol").unwrap_or("https"),
            parts.require("AccountName")?,
            parts.get("EndpointSuffix").unwrap_or("core.windows.net"),
        ),
    };
    let url = Url::parse(endpoint.trim_end_matches('/')).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("does not give an http:// or https:// endpoint")?;
    if let Some(signature) = parts.get("SharedAccessSignature") {
        url.set_query(Some(signature.trim_start_matches('?')));
        return Ok(Access::Signature(url));
    }
    let key = parts.require("AccountKey")?;
    BASE64.decode(key).map_err(|_| "has an AccountKey that is not base64")?;
    Ok(Access::Key(url, SharedKey::new(parts.require("AccountName")?, key)))
}

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let unread = self.connection_string.as_ref().is_some_and(|it| it.if_read().is_none());
        let access = self.access().err().filter(|_| !unread);
        access.into_iter().chain(names::check_prefix(&self.prefix)).collect()
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        let account = self.account(Arc::clone(&host.meter))?;
        Ok(Box::new(QueueStorage::open(account, &self.prefix, host).await?))
    }

    async fn audit(&self) -> Result<Vec<String>> {
        crate::audit::audit(&self.account(Arc::default())?, &self.prefix).await
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.prefix = trial.to_string();
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        let account = self.account(Arc::default())?;
        let names = account.list(trial.as_str()).await?.into_iter().filter_map(|queue| queue.name);
        for name in names.filter(|name| trial.owns(name)) {
            match account.delete_queue(&name).await {
                // A queue is listed for a while after it has been deleted.
                Err(failure) if !matches!(failure.status, Some(404 | 409)) => {
                    return Err(failure.into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url_of(text: &str) -> std::result::Result<String, String> {
        let (Access::Key(url, _) | Access::Signature(url) | Access::Entra(url, _)) =
            from_connection_string(text)?;
        Ok(url.into())
    }

    #[test]
    fn connection_strings_as_the_portal_gives_them() {
        let keyed = "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=a2V5;\
                     EndpointSuffix=core.chinacloudapi.cn";
        assert_eq!(url_of(keyed).unwrap(), "https://acme.queue.core.chinacloudapi.cn/");
        let signed = "QueueEndpoint=https://acme.queue.core.windows.net/;\
                      SharedAccessSignature=sv=2022-11-02&sig=a%3D";
        let url = "https://acme.queue.core.windows.net/?sv=2022-11-02&sig=a%3D";
        assert_eq!(url_of(signed).unwrap(), url);
        assert_eq!(url_of("AccountName=acme").unwrap_err(), "has no AccountKey=");
        assert!(!url_of("AccountName=a;AccountKey=hush!").unwrap_err().contains("hush"));
    }
}
