//! The listeners' certificates.

use crate::config::{Config, Files, Tls};
use anyhow::Context;
use arc_swap::ArcSwap;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// By the key of the table that names each.
pub struct Certificates(BTreeMap<&'static str, Arc<ArcSwap<ServerConfig>>>);

impl Certificates {
    pub fn read(config: &Config, files: &mut Files) -> anyhow::Result<Self> {
        let read_one =
            |(table, tls)| Ok((table, Arc::new(ArcSwap::from_pointee(read(table, tls, files)?))));
        // All are read before any is judged, so that all their files are watched.
        let all: Vec<anyhow::Result<_>> = config.certificates().map(read_one).collect();
        all.into_iter().collect::<Result<_, _>>().map(Self)
    }

    pub fn of(&self, table: &str) -> Option<Arc<ArcSwap<ServerConfig>>> {
        self.0.get(table).cloned()
    }

    /// Gives the listeners newer certificates.
    pub fn replace(&self, newer: &Self) {
        for (table, slot) in &self.0 {
            newer.of(table).into_iter().for_each(|newer| slot.store(newer.load_full()));
        }
    }
}

fn read(
    table: &str,
    Tls { cert_file, key_file }: &Tls,
    files: &mut Files,
) -> anyhow::Result<ServerConfig> {
    let (chain, key) = (files.read(cert_file), files.read(key_file));
    let (cert_name, key_name) = (format!("{table}.cert_file"), format!("{table}.key_file"));
    let chain = CertificateDer::pem_slice_iter(chain.context(cert_name.clone())?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| format!("{cert_name} {}", cert_file.display()))?;
    let key = PrivateKeyDer::from_pem_slice(key.context(key_name.clone())?.as_bytes())
        .with_context(|| format!("{key_name} {}", key_file.display()))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = builder.with_single_cert(chain, key);
    config
        .with_context(|| format!("{cert_name} and {key_name} must hold a certificate and its key"))
}
