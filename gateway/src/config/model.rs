//! The configuration once it is loaded: defaults applied, secrets read, paths resolved.

pub use qferry_contract::Secret;

use super::backends::Backend;
use ipnet::IpNet;
use qferry_access::Network;
use qferry_access::{Access, Credential, Role};
use qferry_api::admin::Tokens;
use qferry_api::metrics::{MetricsSettings, TraceSettings};
use qferry_delivery::Destinations;
use qferry_delivery::functions::{FunctionSettings, Functions, OverHttp};
use qferry_engine::audit::AuditSettings;
use qferry_engine::keys::Encryption;
use qferry_engine::routes::{LOCAL_BACKEND, Route, Router, leads_to};
use qferry_profiles::card::ReceiptScope;
use qferry_profiles::{BackendKind, Library};
use qferry_replica::declared::{Declared, DeclaredQueue, DeclaredTopic};
use qferry_rules::accounts::{AccountSettings, Accounts};
use qferry_triggers::declared::DeclaredTrigger;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A qferry gateway's configuration.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where SQS, SNS, STS, CloudWatch and Lambda's event source mappings are served, with `/healthz` and `/readyz`.
    #[schemars(extend("format" = "socket-address"))]
    pub listen: SocketAddr,
    /// Where the console and `/metrics` are served. Default: loopback, on the port after `listen`'s.
    #[schemars(extend("format" = "socket-address"))]
    pub admin_listen: Option<SocketAddr>,
    /// The bearer token of the admin listener. Needed when it listens beyond loopback.
    pub admin_token: Option<Secret>,
    /// A second token of the admin listener. It sees counts and settings but no message, and changes nothing.
    pub admin_read_token: Option<Secret>,
    /// Serves `admin_listen` over TLS.
    pub admin_tls: Option<Tls>,
    /// Host names that lead to the admin listener, beside `localhost`. Needed only without a token.
    pub admin_hosts: Vec<String>,
    /// Where other replicas reach this one, to forward receipts that only it can use.
    /// Default: `listen`'s address on a free port. Used with `[control]` and a Service Bus backend.
    #[schemars(extend("format" = "socket-address"))]
    pub peer_listen: Option<SocketAddr>,
    /// The base of queue URLs. Default: the request's `Host`.
    pub public_url: Option<String>,
    /// The folder of the embedded stores. Default: `qferry-data`.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub data_dir: Option<PathBuf>,
    /// A folder of the operator's own profile cards.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub profiles_dir: Option<PathBuf>,
    /// The account in queue URLs and ARNs.
    pub account_id: String,
    /// Other accounts whose URLs and ARNs name the same queues. `queue` serves ElasticMQ's URLs.
    pub account_aliases: Vec<String>,
    /// The region in ARNs.
    pub region: String,
    /// Further accounts and regions, each with queues and topics of its own. `account_id` and `region`
    /// are the home.
    pub accounts: Vec<AccountSettings>,
    /// Whether AWS's 60 s bars after a purge or a delete apply.
    pub cooldowns: bool,
    /// Lets a gateway with no credentials listen beyond loopback.
    pub allow_anonymous: bool,
    /// Proxies whose `X-Forwarded-For` and `X-Forwarded-Proto` are believed.
    #[schemars(with = "Vec<Network>")]
    pub trusted_proxies: Vec<IpNet>,
    /// How log lines are written to stderr.
    pub log_format: LogFormat,
    /// Threads that serve requests. Default: one for each core, less one if a route leads to SQLite
    /// or to a PostgreSQL on this machine.
    #[schemars(range(min = 1, max = 1024))]
    pub worker_threads: Option<u16>,
    pub audit: AuditSettings,
    /// Serves `listen` over TLS.
    pub tls: Option<Tls>,
    pub limits: Limits,
    pub metrics: MetricsSettings,
    /// Sends a span for each sampled request to an OpenTelemetry collector.
    pub traces: Option<TraceSettings>,
    /// A PostgreSQL control store, which replicas share. Default: SQLite in `data_dir`.
    pub control: Option<Control>,
    /// Access keys. With at least one, every request must be signed.
    pub credentials: Vec<Credential>,
    /// Roles for workloads that have a service-account token. These too make signatures necessary.
    pub roles: Vec<Role>,
    /// Where messages are kept, by name. `local`, SQLite in `data_dir`, always exists.
    pub backends: BTreeMap<String, Backend>,
    /// Where new queues go; the first match wins. With no route, every queue goes to `local`.
    pub routes: Vec<Route>,
    /// Queues that are created if they are missing, and changed when their declarations change.
    pub queues: Vec<DeclaredQueue>,
    pub sns: qferry_delivery::Settings,
    /// Topics that are created if they are missing, and changed when their declarations change.
    pub topics: Vec<DeclaredTopic>,
    /// Functions that triggers and `lambda` subscriptions may call.
    pub functions: Vec<FunctionSettings>,
    /// Queues whose messages the gateway gives to a function, as Lambda does.
    pub triggers: Vec<DeclaredTrigger>,
    /// With this, every queue is encrypted unless it sets `SqsManagedSseEnabled` to false.
    pub encryption: Option<Encryption>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 9324).into(),
            admin_listen: None,
            admin_token: None,
            admin_read_token: None,
            admin_tls: None,
            admin_hosts: Vec::new(),
            peer_listen: None,
            public_url: None,
            data_dir: None,
            profiles_dir: None,
            account_id: "000000000000".into(),
            account_aliases: Vec::new(),
            region: "us-east-1".into(),
            accounts: Vec::new(),
            cooldowns: true,
            allow_anonymous: false,
            trusted_proxies: Vec::new(),
            log_format: LogFormat::default(),
            worker_threads: None,
            audit: AuditSettings::default(),
            tls: None,
            limits: Limits::default(),
            metrics: MetricsSettings::default(),
            traces: None,
            control: None,
            credentials: Vec::new(),
            roles: Vec::new(),
            backends: BTreeMap::new(),
            routes: Vec::new(),
            queues: Vec::new(),
            sns: Default::default(),
            topics: Vec::new(),
            functions: Vec::new(),
            triggers: Vec::new(),
            encryption: None,
        }
    }
}

impl Config {
    pub fn data_dir(&self) -> &Path {
        self.data_dir.as_deref().unwrap_or(Path::new("qferry-data"))
    }

    /// The configured ones, and `local`.
    pub fn all_backends(&self) -> BTreeMap<String, Backend> {
        let mut all = self.backends.clone();
        all.insert(LOCAL_BACKEND.into(), self.local_backend());
        all
    }

    fn local_backend(&self) -> Backend {
        Backend::Sqlite(qferry_sqlite::Settings { data_dir: self.data_dir().into() })
    }

    /// Whether new queues can be placed on this backend.
    pub fn routes_to(&self, backend: &str) -> bool {
        leads_to(&self.routes, backend)
    }

    pub fn router(&self, library: &Library) -> Router {
        let backends = self.all_backends().into_iter().map(|(name, it)| (name, it.into_settings()));
        Router {
            accounts: self.accounts(),
            routes: self.routes.clone(),
            backends: backends.collect(),
            library: library.clone(),
            missing_adapter: |kind| {
                (!Backend::BUILT.contains(&kind)).then(|| Backend::not_built(kind))
            },
        }
    }

    pub fn accounts(&self) -> Accounts {
        Accounts::new(&self.account_id, &self.account_aliases, &self.region, &self.accounts)
    }

    pub fn access(&self) -> Access {
        Access::new(self.accounts(), &self.credentials, &self.roles)
    }

    /// Whether calls need no signature.
    pub fn is_open(&self) -> bool {
        self.credentials.is_empty() && self.roles.is_empty()
    }

    pub fn declared(&self) -> Declared {
        Declared {
            queues: self.queues.clone(),
            topics: self.topics.clone(),
            triggers: self.triggers.clone(),
        }
    }

    pub fn destinations(&self) -> Destinations {
        Destinations::new(
            &self.sns,
            &self.accounts(),
            Functions::new(&self.functions, self.accounts(), Arc::new(OverHttp::default())).into(),
            self.listen.ip().to_canonical().is_loopback(),
        )
    }

    /// The kind of a backend, `local` included.
    pub fn kind_of(&self, backend: &str) -> Option<BackendKind> {
        match backend {
            LOCAL_BACKEND => Some(self.local_backend().kind()),
            name => self.backends.get(name).map(Backend::kind),
        }
    }

    /// `None` where no receipt can need forwarding.
    pub fn peer_listen(&self) -> Option<SocketAddr> {
        let library = Library::built_in();
        let holds_links = |backend: &Backend| {
            library
                .of_kind(backend.kind())
                .any(|card| card.receipts.receipt_scope == ReceiptScope::Process)
        };
        let needed = self.control.is_some() && self.backends.values().any(holds_links);
        needed.then(|| self.peer_listen.unwrap_or((self.listen.ip(), 0).into()))
    }

    pub fn admin_tokens(&self) -> Tokens {
        Tokens { full: self.admin_token.clone(), read_only: self.admin_read_token.clone() }
    }

    /// The tables that name a listener's certificate, by their keys.
    pub fn certificates(&self) -> impl Iterator<Item = (&'static str, &Tls)> {
        let all = [("tls", &self.tls), ("admin_tls", &self.admin_tls)];
        all.into_iter().filter_map(|(key, table)| Some((key, table.as_ref()?)))
    }

    pub fn admin_listen(&self) -> SocketAddr {
        // Port 0 asks for any free port, and so has no next one.
        let port = match self.listen.port() {
            0 => 0,
            port => port.wrapping_add(1),
        };
        self.admin_listen.unwrap_or((Ipv4Addr::LOCALHOST, port).into())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    /// JSON, unless stderr is a terminal.
    #[default]
    Auto,
    Json,
    Text,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The certificate chain, in PEM.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub cert_file: PathBuf,
    /// The private key, in PEM.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub key_file: PathBuf,
}

/// Bounds on what clients can make the gateway hold.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Open client connections. A request on a further one gets a 503.
    #[schemars(range(min = 1))]
    pub max_connections: u32,
    /// Bytes of messages in memory, for each of five uses: requests, sends on their way to a backend, answers, deliveries and copies, and triggers. Beyond it, a call gets a smaller batch or a 503.
    #[schemars(range(min = 8_388_608))]
    pub max_buffered_bytes: u32,
    /// How long a client may take over a request's body, or stall on reading an answer.
    #[schemars(range(min = 1))]
    pub client_timeout_seconds: u32,
    /// How long a connection may go without a complete request head.
    #[schemars(range(min = 1))]
    pub idle_timeout_seconds: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 16_384,
            max_buffered_bytes: 64 << 20,
            client_timeout_seconds: 15,
            idle_timeout_seconds: 120,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Control {
    /// A `postgres://` URL.
    pub url: Secret,
    /// The schema that holds the control store's tables.
    #[serde(default = "default_control_schema")]
    pub schema: String,
}

fn default_control_schema() -> String {
    "qferry_control".into()
}
