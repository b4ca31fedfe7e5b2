//! The kinds of subscriber. A new kind is a file in this folder and an entry in [`Destinations::new`].

mod email;
mod firehose;
mod http;
mod lambda;
pub(crate) mod queue;
mod webhook;

use crate::addresses::AddressRules;
use crate::aws_api::AwsApi;
use crate::destination::Destination;
use crate::functions::Functions;
use crate::kind::Kind;
use crate::web_client::WebClient;
use email::Email;
use ipnet::IpNet;
use qferry_access::Network;
use qferry_contract::Objection;
use qferry_engine::routes::LOCAL_BACKEND;
use qferry_rules::accounts::Accounts;
use qferry_rules::error::{Result, invalid};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;
use webhook::Webhook;

/// Where topics live, and the kinds of subscriber that can be reached.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The `sqlite` or `postgres` backend that holds new topics.
    pub backend: String,
    /// Private or loopback ranges that HTTP subscribers may be in. A gateway that listens only on
    /// loopback allows them all.
    #[schemars(with = "Vec<Network>")]
    pub allow_networks: Vec<IpNet>,
    /// Allows `email` and `email-json` subscriptions.
    pub email: Option<Email>,
    /// Allows `lambda` subscriptions to functions that are not in `[[functions]]`.
    pub lambda: Option<AwsApi>,
    /// Allows `firehose` subscriptions.
    pub firehose: Option<AwsApi>,
    /// Allows `sms` subscriptions.
    pub sms: Option<Webhook>,
    /// Allows `application` subscriptions, which are mobile push.
    pub push: Option<Webhook>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backend: LOCAL_BACKEND.into(),
            allow_networks: Vec::new(),
            email: None,
            lambda: None,
            firehose: None,
            sms: None,
            push: None,
        }
    }
}

pub struct Destinations {
    pub functions: Arc<Functions>,
    all: Vec<Box<dyn Destination>>,
}

impl Destinations {
    pub fn new(
        settings: &Settings,
        accounts: &Accounts,
        functions: Arc<Functions>,
        listens_on_loopback: bool,
    ) -> Self {
        let rules = AddressRules::of_subscribers(&settings.allow_networks, listens_on_loopback);
        // A subscriber chooses its own URL, so it may reach fewer addresses than the operator's URLs.
        let [to_subscribers, to_operator] =
            [rules, AddressRules::anywhere()].map(|it| Arc::new(WebClient::within(it)));
        let web = || Arc::clone(&to_operator);
        let all: Vec<Box<dyn Destination>> = vec![
            Box::new(queue::OwnQueue { accounts: accounts.clone() }),
            Box::new(http::Http::new("http", &to_subscribers)),
            Box::new(http::Http::new("https", &to_subscribers)),
            Box::new(email::Mail::of_text(&settings.email)),
            Box::new(email::Mail::of_json(&settings.email)),
            Box::new(lambda::Lambda {
                api: settings.lambda.clone(),
                web: web(),
                functions: Arc::clone(&functions),
            }),
            Box::new(firehose::Firehose { api: settings.firehose.clone(), web: web() }),
            Box::new(webhook::Sms { hook: settings.sms.clone(), web: web() }),
            Box::new(webhook::Push { hook: settings.push.clone(), web: web() }),
        ];
        Self { functions, all }
    }

    pub fn find(&self, protocol: &str) -> Result<&dyn Destination> {
        let found = self.all.iter().find(|it| it.kind().protocol == protocol);
        found.map(|it| &**it).ok_or_else(|| {
            let names = self.protocols(|_| true).join(", ");
            invalid(format!("Protocol must be one of {names}; got {protocol:?}."))
        })
    }

    pub fn kind(&self, protocol: &str) -> Result<&Kind> {
        self.find(protocol).map(Destination::kind)
    }

    pub fn objections(&self) -> Vec<Objection> {
        self.all.iter().flat_map(|it| it.objections()).collect()
    }

    pub(crate) fn protocols(&self, wanted: fn(&Kind) -> bool) -> Vec<&'static str> {
        self.all
            .iter()
            .map(|it| it.kind())
            .filter(|kind| wanted(kind))
            .map(|kind| kind.protocol)
            .collect()
    }
}
