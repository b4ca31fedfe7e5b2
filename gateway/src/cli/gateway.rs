//! Calling a running gateway's admin listener, which the configuration names.

use super::output::progress_bar;
use super::{BadUsage, ConfigFile, pinning};
use crate::config;
use qferry_api::admin::streaming::Line;
use qferry_contract::Secret;
use qferry_rules::names::Arn;
use qferry_rules::names::check_queue_name;
use reqwest::{Method, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Gateway {
    scheme: &'static str,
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

impl Trouble {
    fn of(status: u16, why: String) -> Self {
        if status == StatusCode::SERVICE_UNAVAILABLE {
            Self::Passing(why)
        } else {
            Self::Refused(why)
        }
    }
}

/// Gives a gateway that cannot be reached the exit code of bad usage.
pub fn or_unreachable<T>(outcome: anyhow::Result<T>) -> anyhow::Result<T> {
    outcome.map_err(|error| match error.downcast_ref() {
        Some(Trouble::Passing(_)) => BadUsage(format!("{error:#}")).into(),
        _ => error,
    })
}

/// A path with a query.
pub fn with_query(path: &str, pairs: &[(&str, String)]) -> String {
    format!(
        "{path}?{}",
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    )
}

impl Gateway {
    pub fn named_in(file: &ConfigFile) -> anyhow::Result<Self> {
        let config = config::admin_access(&file.sources())?;
        let mut address = config.admin_listen();
        if address.ip().is_unspecified() {
            let loopback: IpAddr = if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            };
            address.set_ip(loopback);
        }
        let builder = reqwest::Client::builder().no_proxy();
        let (scheme, builder) = match &config.admin_tls {
            Some(tls) => (
                "https",
                builder.tls_backend_preconfigured(pinning::trusting_only(&tls.cert_file)?),
            ),
            None => ("http", builder.tls_certs_only([])),
        };
        let client = builder
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(TIMEOUT)
            .read_timeout(TIMEOUT)
            .build()?;
        Ok(Self { scheme, address, token: config.admin_token, client })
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

    /// For a route that tells of its progress before it gives its result.
    pub async fn post_with_progress<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        doing: &'static str,
    ) -> Result<T, Trouble> {
        let body = serde_json::to_vec(body).map_err(|error| Trouble::Refused(error.to_string()))?;
        let mut response = self.send(Method::POST, path, body).await?;
        let bar =
            progress_bar("{bar:30} {msg} {human_pos} of {human_len} queues", 0).with_message(doing);
        let mut line = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.silent(error))? {
            for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(part);
                if part.ends_with(b"\n") {
                    match self.parse(&std::mem::take(&mut line))? {
                        Line::Progress { done, of } => {
                            bar.update(|it| (it.set_len(of as u64), it.set_pos(done as u64)).0)
                        }
                        Line::Result(result) => return Ok(result),
                        Line::Failure { status, why } => return Err(Trouble::of(status, why)),
                    }
                }
            }
        }
        Err(Trouble::Passing(format!("the answer of {} was cut short", self.address)))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T, Trouble> {
        let response = self.send(method, path, body).await?;
        self.parse(&response.bytes().await.map_err(|error| self.silent(error))?)
    }

    /// Gives the response only if it is a success.
    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Response, Trouble> {
        let mut request =
            self.client.request(method, format!("{}://{}{path}", self.scheme, self.address));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let request = request.header("content-type", "application/json").body(body);
        let response = request.send().await.map_err(|error| self.silent(error))?;
        let status = response.status();
        if status == StatusCode::OK {
            return Ok(response);
        }
        let body = response.bytes().await.map_err(|error| self.silent(error))?;
        Err(Trouble::of(status.as_u16(), String::from_utf8_lossy(&body).trim().into()))
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Trouble> {
        serde_json::from_slice(body).map_err(|error| {
            Trouble::Refused(format!("the answer of {} cannot be read: {error}", self.address))
        })
    }

    fn silent(&self, error: reqwest::Error) -> Trouble {
        let cause = anyhow::Error::new(error).root_cause().to_string();
        Trouble::Passing(format!("no gateway answers at {} (admin_listen): {cause}", self.address))
    }
}

/// A queue's name or ARN, which is then safe in a path.
pub fn queue_name(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.".contains(&byte));
    let name = Arn::of("sqs", text).filter(|_| is_plain).map_or(text, |arn| arn.name);
    check_queue_name(name).map(|()| text.into()).map_err(|error| error.message)
}

/// As [`queue_name`], where `*` and `?` may stand for parts of it.
pub fn queue_pattern(text: &str) -> Result<String, String> {
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.*?".contains(&byte));
    match text.contains(['*', '?']) {
        true if is_plain => Ok(text.into()),
        true => Err("a pattern has only the characters of a name or an ARN, and * and ?".into()),
        false => queue_name(text),
    }
}
