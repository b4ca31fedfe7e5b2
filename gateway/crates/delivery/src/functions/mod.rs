//! The functions that the configuration declares. Triggers call them, and so may subscriptions.

mod answer;
mod settings;
mod transport;

pub use answer::{Answer, Failure};
pub use settings::{Format, FunctionSettings, is_function_arn, is_function_name};
pub use transport::{Invocation, MAX_PAYLOAD_BYTES, OverHttp, Transport};

use arc_swap::ArcSwap;
use qferry_access::Access;
use qferry_contract::SignedCall;
use qferry_engine::backends::Backends;
use qferry_rules::accounts::{Account, Accounts};
use qferry_rules::caller::Caller;
use qferry_rules::error::ApiError;
use qferry_rules::names::Arn;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, USER_AGENT};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub struct Functions {
    accounts: Accounts,
    by_name: ArcSwap<BTreeMap<String, Arc<FunctionSettings>>>,
    transport: Arc<dyn Transport>,
}

/// Whether the caller needs the function's result.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    AwaitResult,
    /// Lambda queues the call, and retries it itself. Any other function answers when it is done.
    HandOver,
}

impl FunctionSettings {
    /// Whether the caller may have the gateway call this function, which they know as `arn`.
    pub fn authorize_call(
        &self,
        access: &Access,
        caller: &Caller,
        arn: &str,
    ) -> Result<(), ApiError> {
        access.authorize_outside_as(
            caller,
            "lambda:InvokeFunction",
            self.arn.as_deref().unwrap_or(arn),
            Some(&self.name),
        )
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.into())
    }
}

impl Functions {
    pub fn new(
        declared: &[FunctionSettings],
        accounts: Accounts,
        transport: Arc<dyn Transport>,
    ) -> Self {
        let functions = Self { accounts, by_name: ArcSwap::default(), transport };
        functions.replace(declared);
        functions
    }

    pub fn replace(&self, declared: &[FunctionSettings]) {
        self.by_name.store(Arc::new(
            declared.iter().map(|it| (it.name.clone(), it.clone().into())).collect(),
        ));
    }

    pub fn named(&self, name: &str) -> Option<Arc<FunctionSettings>> {
        self.by_name.load().get(name).cloned()
    }

    /// The function that a client of `account` means by a name, or by an ARN here or at AWS.
    pub fn find(&self, account: &Account, given: &str) -> Option<Arc<FunctionSettings>> {
        let name = match Arn::of("lambda", given) {
            Some(arn) => Some(arn.name)
                .filter(|_| account.is_known_as(arn.account) && account.is_in(arn.region)),
            // Lambda also takes the end of an ARN, from the account's id on.
            None => given
                .split_once(':')
                .filter(|(id, _)| account.is_known_as(id))
                .map(|(_, rest)| rest),
        };
        let name = name.and_then(|it| it.strip_prefix("function:")).unwrap_or(given);
        let at_aws =
            self.by_name.load().values().find(|it| it.arn.as_deref() == Some(given)).cloned();
        let found = at_aws.or_else(|| self.named(name.trim_end_matches(":$LATEST")));
        found.filter(|it| it.account.as_deref().is_none_or(|id| account.is_known_as(id)))
    }

    /// The function that an ARN names, in any account that is served.
    pub fn with_arn(&self, arn: &str) -> Option<Arc<FunctionSettings>> {
        let Arn { account, region, .. } = Arn::of("lambda", arn)?;
        self.find(self.accounts.find(account, Some(region)).unwrap_or(self.accounts.home()), arn)
    }

    /// Makes one call, and gives the body of its answer.
    pub async fn invoke(
        &self,
        backends: &Backends,
        function: &FunctionSettings,
        mut call: Invocation,
        mode: Mode,
    ) -> Result<Vec<u8>, Failure> {
        let unusable = |why: &dyn std::fmt::Display| {
            Failure::Unreachable(format!("the call cannot be signed: {why}"))
        };
        call.headers.entry(USER_AGENT).or_insert(HeaderValue::from_static("qferry"));
        let SignedCall { url, headers } = match (&function.arn, &function.backend) {
            (Some(arn), Some(backend)) => signed(backends, backend, arn, &call.body, mode)
                .await
                .map_err(|why| unusable(&why))?,
            _ => {
                let bearer = function
                    .token
                    .iter()
                    .map(|it| (AUTHORIZATION.as_str(), format!("Bearer {}", it.expose())));
                SignedCall {
                    url: function.url.clone().unwrap_or_default(),
                    headers: bearer.collect(),
                }
            }
        };
        for (name, value) in headers {
            call.headers.insert(name, value.try_into().map_err(|why| unusable(&why))?);
        }
        self.transport.post(&url, call, function.timeout()).await?.judge(function)
    }
}

impl Invocation {
    pub fn of_json(body: Vec<u8>) -> Self {
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Self { headers, body: body.into() }
    }
}

async fn signed(
    backends: &Backends,
    backend: &str,
    arn: &str,
    body: &[u8],
    mode: Mode,
) -> qferry_contract::Result<SignedCall> {
    let kind =
        ("x-amz-invocation-type", if mode == Mode::HandOver { "Event" } else { "RequestResponse" });
    let headers = &[kind];
    let mut call = backends
        .get(backend)?
        .ask_inventory(|from| from.sign_invocation(arn, headers, body))
        .await?;
    call.headers.push((kind.0, kind.1.into()));
    Ok(call)
}
