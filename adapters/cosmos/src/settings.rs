//! The keys of a `cosmos` backend.

use crate::account::Account;
use crate::capacity::Capacity;
use crate::login::Login;
use async_trait::async_trait;
use azure_core::credentials::TokenCredential;
use azure_core::http::Url;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_azure::{ConnectionString, Identity};
use qferry_contract::clock::SystemClock;
use qferry_contract::{
    Backend, Error, ErrorKind, Host, Objection, Result, Secret, TrialName, names,
};
use qferry_documents::{Documents, Home};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "CosmosBackend")]
pub struct Settings {
    /// `https://<account>.documents.azure.com`, reached with `key` or as `identity`.
    pub account_url: Option<String>,
    /// One of the account's read-write keys.
    pub key: Option<Secret>,
    /// Instead of `account_url` and `key`: the account's connection string.
    pub connection_string: Option<Secret>,
    /// Who signs in if there is no key. Default: the pod's workload identity.
    pub identity: Option<Identity>,
    /// Needed without a key: the account's resource id, which starts with `/subscriptions/`.
    /// In a sovereign cloud, put the URL of its Resource Manager in front.
    pub resource_id: Option<String>,
    /// A database that exists, and has no throughput of its own.
    #[schemars(length(min = 1))]
    pub database: String,
    /// What each new container gets. qferry never changes it afterwards.
    pub capacity: Capacity,
    /// Starts the name of each container. Each control store needs its own.
    #[serde(default = "names::default_prefix")]
    pub prefix: String,
    /// How often each queue is searched for expired messages, old markers and finished groups.
    #[serde(default = "default_sweep_seconds")]
    #[schemars(range(min = 1, max = 3600))]
    pub sweep_seconds: u32,
}

fn default_sweep_seconds() -> u32 {
    60
}

const RESOURCE_MANAGER: &str = "https://management.azure.com";

enum Access {
    Key(String),
    /// With the account's address at Resource Manager.
    Entra(Url),
}

type Checked<T> = std::result::Result<T, Objection>;

impl Settings {
    /// As `open`, with tokens from the caller's own source in place of `identity`.
    pub async fn open_as(
        &self,
        credential: Arc<dyn TokenCredential>,
        host: Host,
    ) -> Result<Box<dyn Backend>> {
        self.open_with(self.login(|| Ok(credential))?, host).await
    }

    async fn open_with(&self, login: (Url, Login), host: Host) -> Result<Box<dyn Backend>> {
        let account = Account::connect(
            login,
            &self.database,
            self.capacity,
            host.meter,
            Arc::clone(&host.clock),
        )
        .await?;
        let home = Home::new(Arc::new(account), host.clock, &self.prefix);
        Ok(Box::new(Documents::open(home, host.control_id, self.sweep_seconds).await?))
    }

    /// For a command, which has no gateway around it.
    async fn connect_by_itself(&self) -> Result<Account> {
        let (login, clock) = (self.login(|| self.credential())?, Arc::new(SystemClock));
        Account::connect(login, &self.database, self.capacity, Arc::default(), clock).await
    }

    fn credential(&self) -> Result<Arc<dyn TokenCredential>> {
        self.identity.clone().unwrap_or_default().credential()
    }

    fn login(
        &self,
        credential: impl FnOnce() -> Result<Arc<dyn TokenCredential>>,
    ) -> Result<(Url, Login)> {
        let unusable =
            |it: Objection| Error::new(ErrorKind::Unusable, format!("{} {}", it.key, it.message));
        Ok(match self.access().map_err(unusable)? {
            (url, Access::Key(key)) => (url, Login::Key(key)),
            (url, Access::Entra(managed_at)) => (url, Login::Entra(credential()?, managed_at)),
        })
    }

    fn access(&self) -> Checked<(Url, Access)> {
        let for_entra = self.identity.is_some() || self.resource_id.is_some();
        let object = |key, why| Err(Objection::to(key, why));
        match (&self.connection_string, &self.account_url, &self.key) {
            (Some(text), None, None) if !for_entra => {
                let (name, parts) = ("connection_string", ConnectionString::parse(text.expose()));
                let part = |part| parts.require(part).map_err(|why| Objection::to(name, why));
                Ok((address(name, part("AccountEndpoint")?)?, key(name, part("AccountKey")?)?))
            }
            (Some(_), ..) => object(
                "connection_string",
                "cannot be set together with account_url, key, identity or resource_id",
            ),
            (None, None, _) => object("account_url", "is needed, or connection_string"),
            (None, Some(_), Some(_)) if for_entra => {
                object("key", "cannot be set together with identity or resource_id")
            }
            (None, Some(url), Some(secret)) => {
                Ok((address("account_url", url)?, key("key", secret.expose())?))
            }
            (None, Some(url), None) => {
                Ok((address("account_url", url)?, Access::Entra(self.managed_at()?)))
            }
        }
    }

    fn managed_at(&self) -> Checked<Url> {
        let object = |why| Objection::to("resource_id", why);
        let id = self.resource_id.as_deref().ok_or_else(|| {
            object("is needed without a key: an identity creates containers at Resource Manager")
        })?;
        let host = if id.starts_with('/') { RESOURCE_MANAGER } else { "" };
        let url = address("resource_id", &format!("{host}{}", id.trim_end_matches('/')))?;
        let path = url.path().to_ascii_lowercase();
        let is_account = path.starts_with("/subscriptions/")
            && path.contains("/providers/microsoft.documentdb/databaseaccounts/");
        is_account.then_some(url).ok_or_else(|| object("is not the id of a Cosmos DB account"))
    }
}

/// Plain HTTP is for an emulator on this machine.
fn address(name: &'static str, text: &str) -> Checked<Url> {
    let is_local = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let is_safe = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_local(url));
    let url = Url::parse(text).ok().filter(is_safe);
    url.ok_or_else(|| Objection::to(name, "must give an https:// address"))
}

fn key(name: &'static str, text: &str) -> Checked<Access> {
    BASE64.decode(text).map_err(|_| Objection::to(name, "holds a key that is not base64"))?;
    Ok(Access::Key(text.into()))
}

#[async_trait]
impl qferry_contract::Settings for Settings {
    fn objections(&self) -> Vec<Objection> {
        let unread =
            self.key.iter().chain(&self.connection_string).any(|it| it.if_read().is_none());
        let access = self.access().err().filter(|_| !unread);
        [access, self.capacity.objection(), names::check_prefix(&self.prefix)]
            .into_iter()
            .flatten()
            .collect()
    }

    async fn open(&self, host: Host) -> Result<Box<dyn Backend>> {
        self.open_with(self.login(|| self.credential())?, host).await
    }

    async fn audit(&self) -> Result<Vec<String>> {
        let account = Arc::new(self.connect_by_itself().await?);
        let home = Home::new(Arc::clone(&account) as _, Arc::new(SystemClock), &self.prefix);
        crate::audit::audit(&account, &home).await
    }

    fn isolate(&mut self, trial: &TrialName) -> Result<()> {
        self.prefix = trial.to_string();
        Ok(())
    }

    async fn erase(&self, trial: &TrialName) -> Result<()> {
        let account = self.connect_by_itself().await?;
        for name in account.container_names().await?.iter().filter(|name| trial.owns(name)) {
            account.delete_container(name).await?;
        }
        Ok(())
    }
}
