//! An endpoint, and the key that signs calls to it.

use crate::sdk::Credentials;
use anyhow::{Context, Result, ensure};
use http::Uri;
use std::sync::Arc;

/// Where calls go, and who makes them.
pub struct Target {
    pub(super) url: String,
    pub(super) host: String,
    pub(super) address: String,
    pub(super) path: String,
    pub(super) credentials: Option<Credentials>,
}

impl Target {
    /// Without credentials, calls carry a placeholder signature, which costs nothing to make.
    pub fn new(endpoint: &str, credentials: Option<Credentials>) -> Result<Arc<Self>> {
        let url: Uri = endpoint.parse().with_context(|| format!("{endpoint} is not a URL"))?;
        ensure!(url.scheme_str() == Some("http"), "{endpoint} is not an http:// URL");
        let authority = url.authority().with_context(|| format!("{endpoint} names no host"))?;
        Ok(Arc::new(Self {
            url: format!("http://{authority}{}", url.path()),
            host: authority.to_string(),
            address: format!("{}:{}", authority.host(), authority.port_u16().unwrap_or(80)),
            path: url.path().into(),
            credentials,
        }))
    }
}
