//! Calling a running gateway's admin listener, which the configuration names.

use super::ConfigFile;
use crate::config;
use qferry_contract::Secret;
use qferry_rules::names::Arn;
use qferry_rules::names::check_queue_name;
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Gateway {
    address: SocketAddr,
    token: Option<Secret>,
    client: reqwest::Client,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The same call may succeed later.
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Refused(String),
}

impl Gateway {
    pub fn named_in(file: &ConfigFile) -> anyhow::Result<Self> {
        let (mut address, token) = config::admin_access(&file.sources())?;
        if address.ip().is_unspecified() {
            let loopback: IpAddr = if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            };
            address.set_ip(loopback);
        }
        let plain = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let client = plain.redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build()?;
        Ok(Self { address, token, client })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Trouble> {
        self.call(Method::GET, path, Vec::new()).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Trouble> {
        let body = serde_json::to_vec(body).map_err(|error| Trouble::Refused(error.to_string()))?;
        self.call(Method::POST, path, body).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T, Trouble> {
        let address = self.address;
        let mut request = self.client.request(method, format!("http://{address}{path}"));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let silent = |error: reqwest::Error| {
            let cause = anyhow::Error::new(error).root_cause().to_string();
            Trouble::Passing(format!("no gateway answers at {address} (admin_listen): {cause}"))
        };
        let request = request.header("content-type", "application/json").body(body);
        let response = request.send().await.map_err(silent)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(silent)?);
        let text = || String::from_utf8_lossy(&body).trim().to_owned();
        match status {
            StatusCode::OK => serde_json::from_slice(&body).map_err(|error| {
                Trouble::Refused(format!("the answer of {address} cannot be read: {error}"))
            }),
            StatusCode::SERVICE_UNAVAILABLE => Err(Trouble::Passing(text())),
            _ => Err(Trouble::Refused(text())),
        }
    }
}

/// A queue's name or ARN, which is then safe in a path.
pub fn queue_name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.".contains(&byte));
    let name = Arn::of("sqs", text).filter(|_| is_plain).map_or(text, |arn| arn.name);
    check_queue_name(name).map(|()| text.into()).map_err(|error| error.message)
}
