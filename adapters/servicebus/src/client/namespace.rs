//! One connection to a namespace, and the tokens that keep its links open.
//!
//! See "Claims-based authorization" in `service-bus-amqp-protocol-guide`.

use super::amqp::{Channel, Connection, Mode};
use super::fault::with_causes;
use super::{Answer, Cause, Credential, Endpoint, Fault, Link, Node, Receiver, Reopening, Sender};
use fe2o3_amqp::types::primitives::Value;
use futures::StreamExt;
use parking_lot::Mutex;
use qferry_contract::Meter;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const HTTP_TIMEOUT: Duration = Duration::from_secs(8);
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(8);
const REFRESH_PERIOD: Duration = Duration::from_millis(500);
const REFRESHES_AT_ONCE: usize = 16;

pub struct Namespace {
    pub(super) endpoint: Endpoint,
    pub(super) credential: Credential,
    pub(super) meter: Arc<Meter>,
    pub(super) http: reqwest::Client,
    line: Reopening<AuthorizedConnection>,
}

/// Tokens belong to a connection, and end with it.
struct AuthorizedConnection(Arc<Tokens>);

struct Tokens {
    connection: Connection,
    /// It is opened again on the same connection, since closing that would end every lock.
    cbs: Reopening<Node>,
    credential: Credential,
    /// By audience.
    grants: Mutex<HashMap<String, Grant>>,
}

struct Grant {
    refresh_at: Instant,
    /// Each link that needs the token has a clone.
    users: Arc<()>,
}

impl Link for AuthorizedConnection {
    fn is_open(&self) -> bool {
        self.0.connection.is_open()
    }
}

impl Namespace {
    /// It connects on first use.
    pub fn new(endpoint: Endpoint, credential: Credential, meter: Arc<Meter>) -> Answer<Self> {
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = if endpoint.tls { http } else { http.no_proxy().tls_certs_only([]) };
        let http = http.timeout(HTTP_TIMEOUT).build();
        let http = http.map_err(|error| Fault::new(Cause::Other, with_causes(&error)))?;
        Ok(Self { endpoint, credential, meter, http, line: Reopening::default() })
    }

    pub fn host(&self) -> &str {
        &self.endpoint.host
    }

    pub async fn sender(&self, queue: &str) -> Answer<Sender> {
        Sender::attach(self.channel_for(queue).await?, queue).await
    }

    /// What it fetches is locked until it is settled.
    pub async fn receiver(&self, queue: &str) -> Answer<Receiver> {
        Receiver::attach(self.channel_for(queue).await?, queue, Mode::PeekLock).await
    }

    /// What it fetches is gone from the queue.
    pub async fn deleting_receiver(&self, queue: &str) -> Answer<Receiver> {
        Receiver::attach(self.channel_for(queue).await?, queue, Mode::ReceiveAndDelete).await
    }

    /// Locks any session that has messages, if one is free within `wait`.
    pub async fn next_session(&self, queue: &str, wait: Duration) -> Answer<Option<Receiver>> {
        let channel = self.channel_for(queue).await?;
        match Receiver::attach(channel, queue, Mode::NextSession(wait)).await {
            Err(fault) if fault.cause == Cause::TimedOut => Ok(None),
            attached => attached.map(Some),
        }
    }

    /// The node that serves a queue's requests.
    pub async fn node(&self, queue: &str) -> Answer<Node> {
        let address = format!("{queue}/$management");
        Node::attach(self.channel_for(&address).await?, &address).await
    }

    async fn channel_for(&self, path: &str) -> Answer<Channel> {
        let line = self.line.get(Box::pin(self.connect())).await?;
        let user = line.0.authorize(&self.endpoint.audience(path)).await;
        line.0.connection.begin(user.map_err(Fault::without_effect)?)
    }

    async fn connect(&self) -> Answer<AuthorizedConnection> {
        let connection = Connection::open(&self.endpoint, Arc::clone(&self.meter)).await?;
        let (credential, (cbs, grants)) = (self.credential.clone(), Default::default());
        let tokens = Arc::new(Tokens { connection, cbs, credential, grants });
        tokio::spawn(keep_fresh(Arc::downgrade(&tokens)));
        Ok(AuthorizedConnection(tokens))
    }
}

impl Tokens {
    async fn authorize(&self, audience: &str) -> Answer<Arc<()>> {
        let known = self.grants.lock().get(audience).map(|grant| Arc::clone(&grant.users));
        match known {
            Some(user) => Ok(user),
            None => self.put(audience).await,
        }
    }

    async fn open_cbs(&self) -> Answer<Node> {
        let channel = self.connection.begin(Arc::default())?;
        self.connection.close_if_silent(Node::attach(channel, "$cbs")).await
    }

    async fn put(&self, audience: &str) -> Answer<Arc<()>> {
        let token = timeout(SIGN_IN_TIMEOUT, self.credential.token(audience)).await;
        let token = token.map_err(|_| Fault::unavailable("no token from Entra ID in time"))??;
        let about = [("type", token.kind), ("name", audience)];
        self.cbs
            .get(self.open_cbs())
            .await?
            .request("put-token", &about, Value::String(token.text))
            .await?;
        let refresh_at = Instant::now() + token.lasts / 2;
        let mut grants = self.grants.lock();
        let grant =
            grants.entry(audience.into()).or_insert(Grant { refresh_at, users: Arc::default() });
        grant.refresh_at = refresh_at;
        Ok(Arc::clone(&grant.users))
    }

    /// Forgets the tokens that are due and that no link needs, and names the other due ones.
    fn due(&self) -> Vec<String> {
        let (now, mut grants) = (Instant::now(), self.grants.lock());
        grants.retain(|_, grant| grant.refresh_at > now || Arc::strong_count(&grant.users) > 1);
        let due = grants.iter().filter(|(_, grant)| grant.refresh_at <= now);
        due.map(|(audience, _)| audience.clone()).collect()
    }
}

/// The broker drops an entity's links when its token expires, and their locks with them.
async fn keep_fresh(tokens: Weak<Tokens>) {
    loop {
        sleep(REFRESH_PERIOD).await;
        let Some(tokens) = tokens.upgrade().filter(|tokens| tokens.connection.is_open()) else {
            return;
        };
        let tokens = &tokens;
        let refresh = |audience: String| async move {
            if let Err(fault) = tokens.put(&audience).await {
                tracing::warn!(audience, %fault, "a token could not be refreshed");
                sleep(10 * REFRESH_PERIOD).await;
            }
        };
        futures::stream::iter(tokens.due()).for_each_concurrent(REFRESHES_AT_ONCE, refresh).await;
    }
}
