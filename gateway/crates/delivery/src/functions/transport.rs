//! Posting one call to a function.

use super::answer::{Answer, Failure};
use crate::addresses::AddressRules;
use crate::destination::DeliveryError;
use crate::web_client::{WebClient, unanswered};
use async_trait::async_trait;
use bytes::Bytes;
use reqwest::header::HeaderMap;
use std::time::Duration;

/// Lambda's limit on a call, and on its answer.
pub const MAX_PAYLOAD_BYTES: usize = 6 << 20;

#[derive(Clone)]
pub struct Invocation {
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The simulator has one that needs no socket.
#[async_trait]
pub trait Transport: Send + Sync {
    /// It must end within `time_limit`, and never retries.
    async fn post(
        &self,
        url: &str,
        call: Invocation,
        time_limit: Duration,
    ) -> Result<Answer, Failure>;
}

pub struct OverHttp(WebClient);

impl Default for OverHttp {
    fn default() -> Self {
        Self(WebClient::within(AddressRules::anywhere()))
    }
}

#[async_trait]
impl Transport for OverHttp {
    async fn post(
        &self,
        url: &str,
        call: Invocation,
        time_limit: Duration,
    ) -> Result<Answer, Failure> {
        let request = self.0.request(url).map_err(|error| Failure::Unreachable(text_of(error)))?;
        let request = request.headers(call.headers).body(call.body).timeout(time_limit);
        let mut response = request.send().await.map_err(failure_of)?;
        let mut body = Vec::new();
        while body.len() <= MAX_PAYLOAD_BYTES
            && let Some(chunk) = response.chunk().await.map_err(failure_of)?
        {
            body.extend_from_slice(&chunk);
        }
        let body = (body.len() <= MAX_PAYLOAD_BYTES).then_some(body);
        Ok(Answer {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }
}

fn text_of(error: DeliveryError) -> String {
    let (DeliveryError::Temporary(why) | DeliveryError::Permanent(why)) = error;
    why
}

/// Once there was a connection, the function may have begun.
fn failure_of(error: reqwest::Error) -> Failure {
    let failure = if error.is_connect() { Failure::Unreachable } else { Failure::Failed };
    failure(text_of(unanswered(error)))
}
