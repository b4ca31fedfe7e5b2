//! Outgoing HTTP for deliveries.

use crate::addresses::AddressRules;
use crate::destination::{ATTEMPT_TIMEOUT, Delivered, DeliveryError};
use qferry_contract::Objection;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// It is shorter than a call's timeout, so that a silent host is known not to have got the call.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub type Headers = Vec<(&'static str, String)>;

/// A client that follows no redirect, uses no proxy, and connects only where `rules` allows.
pub struct WebClient {
    pub rules: AddressRules,
    client: OnceLock<Option<reqwest::Client>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the address that its name resolves to {0}")]
struct Forbidden(&'static str);

/// The addresses that are checked are the ones connected to, so a name cannot change in between.
impl Resolve for AddressRules {
    fn resolve(&self, name: Name) -> Resolving {
        let rules = self.clone();
        Box::pin(async move {
            let found: Vec<_> =
                tokio::net::lookup_host((name.as_str().to_owned(), 0)).await?.collect();
            found.iter().try_for_each(|address| rules.check(address.ip())).map_err(Forbidden)?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

impl WebClient {
    pub fn within(rules: AddressRules) -> Self {
        Self { rules, client: OnceLock::new() }
    }

    /// Judges the answer by its status alone, as SNS does for an HTTP subscriber.
    pub async fn post(&self, url: &str, headers: Headers, body: String) -> Delivered {
        let status = self.send(url, headers, body).await?.status();
        match status.as_u16() {
            200..300 => Ok(()),
            429 | 500.. => Err(DeliveryError::Temporary(format!("status {status}"))),
            _ => Err(DeliveryError::Permanent(format!("status {status}"))),
        }
    }

    /// Posts `body`, and gives the answer whatever its status.
    pub async fn send(
        &self,
        url: &str,
        headers: Headers,
        body: String,
    ) -> Result<reqwest::Response, DeliveryError> {
        let request = headers
            .into_iter()
            .fold(self.request(url)?, |request, (name, value)| request.header(name, value));
        request.body(body).send().await.map_err(unanswered)
    }

    /// Begins a post.
    pub fn request(&self, url: &str) -> Result<reqwest::RequestBuilder, DeliveryError> {
        let url = self
            .rules
            .check_url(url)
            .map_err(|why| DeliveryError::Permanent(format!("its URL {why}")))?;
        let client = self.client.get_or_init(|| {
            let direct =
                reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            let named = direct.user_agent("Amazon Simple Notification Service Agent");
            let built = named
                .dns_resolver(Arc::new(self.rules.clone()))
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(ATTEMPT_TIMEOUT)
                .build();
            built.inspect_err(|error| tracing::error!(%error, "there is no HTTP client")).ok()
        });
        Ok(client
            .as_ref()
            .ok_or(DeliveryError::Temporary("there is no HTTP client".into()))?
            .post(url))
    }
}

/// The error's own text has the URL, which may hold a password.
pub fn unanswered(error: reqwest::Error) -> DeliveryError {
    let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
    match causes().find_map(|cause| cause.downcast_ref::<Forbidden>()) {
        Some(refusal) => DeliveryError::Permanent(refusal.to_string()),
        None if error.is_timeout() => DeliveryError::Temporary("no answer in time".into()),
        None => {
            let kind = causes().find_map(|it| it.downcast_ref().map(std::io::Error::kind));
            let kind = kind.map(|kind| format!(": {kind}")).unwrap_or_default();
            DeliveryError::Temporary(format!("the connection failed{kind}"))
        }
    }
}

/// Objects to a URL in the settings that no delivery may be sent to.
pub fn url_objection(key: &str, url: &str) -> Option<Objection> {
    AddressRules::anywhere().check_url(url).err().map(|why| Objection::to(key, why))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_is_held_to_the_rule_for_its_address() {
        let resolve = |on_loopback| {
            AddressRules::of_subscribers(&[], on_loopback).resolve("localhost".parse().unwrap())
        };
        assert!(resolve(false).await.err().unwrap().to_string().contains("sns.allow_networks"));
        assert!(resolve(true).await.is_ok());
    }
}
