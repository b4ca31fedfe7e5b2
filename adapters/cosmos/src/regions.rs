//! Refusing an account in which a read can miss a write, or two writes can both win.
//!
//! The driver knows the account's regions and does not show them, so this asks the account itself.

use crate::error::{self, Reply};
use crate::login::Login;
use azure_core::http::{HttpClient, Method, Request, Url, new_http_client};
use azure_core::time::{OffsetDateTime, to_rfc7231};
use parking_lot::Mutex;
use qferry_contract::{Clock, Error, ErrorKind, Micros, Result, seconds};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

const API_VERSION: &str = "2020-07-15";

/// An account can be changed while gateways run. Adding a region takes Azure minutes.
const PERIOD: Micros = seconds(30);

/// The longest that a repeated check holds up a call.
const CHECK_LIMIT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    #[serde(default)]
    enable_multiple_write_locations: bool,
    readable_locations: Vec<IgnoredAny>,
    user_consistency_policy: Consistency,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Consistency {
    default_consistency_level: String,
}

impl Properties {
    fn check(&self) -> Result<()> {
        let (regions, level) = (
            self.readable_locations.len(),
            &self.user_consistency_policy.default_consistency_level,
        );
        let refusal = if self.enable_multiple_write_locations {
            "the Cosmos DB account has multi-region writes, with which two replicas can both claim \
             one message. Turn those off"
                .to_owned()
        } else if regions > 1 && level != "Strong" {
            // After one failed connection the driver reads from the next region for a minute.
            format!(
                "the Cosmos DB account has {regions} regions and {level} consistency, so a read can \
                 miss a write, and messages can be lost. Use one region, or strong consistency"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Unusable, refusal))
    }
}

pub struct RegionCheck {
    url: Url,
    login: Login,
    http: Arc<dyn HttpClient>,
    clock: Arc<dyn Clock>,
    /// When the last check began, and the outcome of the last one that got an answer.
    last: Mutex<(Micros, Result<()>)>,
}

impl RegionCheck {
    /// Makes the first check.
    pub async fn start(url: Url, login: Login, clock: Arc<dyn Clock>) -> Result<Self> {
        let last = Mutex::new((clock.now(), Ok(())));
        let this = Self { url, login, http: new_http_client(None), clock, last };
        this.read().await?.check().map(|()| this)
    }

    /// Fails while the account is unfit. Once in each period, the caller asks the account again.
    pub async fn require_fit(&self) -> Result<()> {
        let is_due = {
            let (now, (checked_at, _)) = (self.clock.now(), &mut *self.last.lock());
            let is_due = (now - *checked_at).abs() >= PERIOD;
            *checked_at = if is_due { now } else { *checked_at };
            is_due
        };
        if is_due && let Ok(Ok(properties)) = timeout(CHECK_LIMIT, Box::pin(self.read())).await {
            self.last.lock().1 = properties.check();
        }
        self.last.lock().1.clone()
    }

    async fn read(&self) -> Result<Properties> {
        let date = to_rfc7231(&OffsetDateTime::now_utc());
        let mut request = Request::new(self.url.clone(), Method::Get);
        request.insert_header("authorization", self.login.to_read_account(&date).await?);
        request.insert_header("x-ms-date", date);
        request.insert_header("x-ms-version", API_VERSION);
        let exchange =
            async { self.http.execute_request(&request).await?.try_into_raw_response().await };
        let response = exchange.await.map_err(|why| {
            Error::new(ErrorKind::Unavailable, format!("no usable answer from Cosmos DB: {why}"))
        })?;
        if !response.status().is_success() {
            let reply = Reply { status: response.status().into(), substatus: 0, retry_after: None };
            return Err(reply.classify(&error::excerpt(response.body())));
        }
        serde_json::from_slice(response.body()).map_err(|why| {
            Error::new(ErrorKind::Failed, format!("the account's regions cannot be read: {why}"))
        })
    }
}
