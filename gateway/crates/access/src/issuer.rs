//! An issuer's public keys: where they come from, and following their rotation.

use crate::settings::Role;
use anyhow::{Context, ensure};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use parking_lot::Mutex;
use qferry_profiles::input::read_text;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout};
use url::{Host, Url};

/// How long a key that the issuer has withdrawn may still be believed.
const REREAD_AFTER: Duration = Duration::from_secs(300);

/// How long the last keys are still used while the issuer does not answer.
const KEPT_FOR: Duration = Duration::from_secs(86_400);

/// The least time between two readings. Anyone can present a token with an unknown key, and that
/// must not flood the issuer with requests.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub struct Key {
    id: Option<String>,
    pub decoding: DecodingKey,
}

/// Roles with the same source share its keys.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    issuer: String,
    jwks_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    token_file: Option<PathBuf>,
}

pub struct Issuer {
    source: Source,
    known: Mutex<Known>,
    /// It is locked during a reading, and holds the earliest time for the next one. That time is
    /// set first, so it applies even if the caller gives up.
    reading: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Known {
    keys: Vec<Arc<Key>>,
    read_at: Option<Instant>,
    /// When the last reading began, whatever came of it.
    tried_at: Option<Instant>,
}

/// The issuer's keys cannot be had. The log says why.
pub struct Unreachable;

impl Issuer {
    pub fn new(source: Source) -> Self {
        Self { source, known: Mutex::default(), reading: tokio::sync::Mutex::default() }
    }

    /// The keys that may have signed a token with this `kid`.
    pub async fn keys_for(&self, id: Option<&str>) -> Result<Vec<Arc<Key>>, Unreachable> {
        let asked_at = Instant::now();
        let is_recent = self.known.lock().tried_at.is_some_and(|at| at + REREAD_AFTER > asked_at);
        if !is_recent || self.matching(id).is_empty() {
            self.read_after(asked_at).await;
        }
        let (keys, known) = (self.matching(id), self.known.lock());
        if keys.is_empty() && known.read_at != known.tried_at { Err(Unreachable) } else { Ok(keys) }
    }

    fn matching(&self, id: Option<&str>) -> Vec<Arc<Key>> {
        let known = self.known.lock();
        let usable = known.read_at.is_some_and(|at| at.elapsed() < KEPT_FOR);
        let fits = |key: &&Arc<Key>| id.is_none() || key.id.is_none() || key.id.as_deref() == id;
        known.keys.iter().filter(|_| usable).filter(fits).cloned().collect()
    }

    /// Callers that wait together share one reading.
    async fn read_after(&self, asked_at: Instant) {
        let mut not_before = self.reading.lock().await;
        if self.known.lock().tried_at.is_some_and(|began| began >= asked_at) {
            return;
        }
        sleep_until(not_before.unwrap_or(asked_at)).await;
        let began = Some(Instant::now());
        *not_before = Some(Instant::now() + LEAST_PAUSE);
        let read = timeout(TIMEOUT, self.source.read()).await.context("no answer in time");
        let mut known = self.known.lock();
        known.tried_at = began;
        match read.flatten() {
            Ok(keys) => (known.keys, known.read_at) = (keys, began),
            Err(error) => {
                let (issuer, error) = (&self.source.issuer, format!("{error:#}"));
                tracing::warn!(issuer, error, "the issuer's keys cannot be read");
            }
        }
    }
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

impl Source {
    pub fn of(role: &Role) -> Self {
        Self {
            issuer: role.issuer.clone(),
            jwks_file: role.jwks_file.clone(),
            ca_file: role.issuer_ca_file.clone(),
            token_file: role.issuer_token_file.clone(),
        }
    }

    pub async fn read(&self) -> anyhow::Result<Vec<Arc<Key>>> {
        if let Some(file) = &self.jwks_file {
            return keys_in_file(file);
        }
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = match &self.ca_file {
            Some(file) => client.tls_certs_only(reqwest::Certificate::from_pem_bundle(
                read_text(file)?.as_bytes(),
            )?),
            None => client,
        };
        // An issuer on loopback is called directly, since the operator's proxy could not reach it.
        let is_local = check_url(&self.issuer).is_ok_and(|url| is_loopback(&url));
        let client = if is_local { client.no_proxy() } else { client }.build()?;
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let found: Discovery = serde_json::from_slice(&self.fetch(&client, &url).await?)
            .context("its discovery document")?;
        ensure!(found.issuer == self.issuer, "it calls itself {:?}", found.issuer);
        keys_in(&self.fetch(&client, &found.jwks_uri).await?)
    }

    async fn fetch(&self, client: &reqwest::Client, url: &str) -> anyhow::Result<Vec<u8>> {
        let mut request = client.get(check_url(url).map_err(|why| anyhow::anyhow!("{url} {why}"))?);
        if let Some(file) = &self.token_file {
            request = request.bearer_auth(read_text(file)?.trim());
        }
        let (mut response, mut body) = (request.send().await?, Vec::new());
        ensure!(response.status().is_success(), "{url} answers {}", response.status());
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            ensure!(body.len() <= MAX_DOCUMENT_BYTES, "{url} has over {MAX_DOCUMENT_BYTES} bytes");
        }
        Ok(body)
    }
}

/// Requires TLS beyond loopback, since anyone who could change the keys in transit could take any
/// role.
pub fn check_url(url: &str) -> Result<Url, &'static str> {
    let is_safe =
        |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    Url::parse(url)
        .ok()
        .filter(is_safe)
        .ok_or("must be an https:// URL for keys to be read from it")
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

pub fn keys_in_file(file: &Path) -> anyhow::Result<Vec<Arc<Key>>> {
    keys_in(read_text(file)?.as_bytes())
}

/// Passes over a key of an unknown kind, and a symmetric one, which anyone could sign with.
fn keys_in(set: &[u8]) -> anyhow::Result<Vec<Arc<Key>>> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<serde_json::Value>,
    }
    let usable = |written| {
        let key: Jwk = serde_json::from_value(written).ok()?;
        let decoding = DecodingKey::from_jwk(&key).ok()?;
        let signs = key.common.public_key_use != Some(PublicKeyUse::Encryption);
        (signs && decoding.family() != AlgorithmFamily::Hmac)
            .then(|| Arc::new(Key { id: key.common.key_id, decoding }))
    };
    let set: Set = serde_json::from_slice(set).context("it is not a JWK set")?;
    let keys: Vec<_> = set.keys.into_iter().filter_map(usable).collect();
    ensure!(!keys.is_empty(), "it has no public key for signatures");
    Ok(keys)
}
