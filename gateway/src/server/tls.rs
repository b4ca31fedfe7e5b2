//! The listener's certificate.

use crate::config::{Files, Tls};
use anyhow::Context;
use std::sync::Arc;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub fn read(
    Tls { cert_file, key_file }: &Tls,
    files: &mut Files,
) -> anyhow::Result<Arc<ServerConfig>> {
    // Both are read before either is judged, so that both are watched.
    let (chain, key) = (files.read(cert_file), files.read(key_file));
    let chain = CertificateDer::pem_slice_iter(chain.context("tls.cert_file")?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| format!("tls.cert_file {}", cert_file.display()))?;
    let key = PrivateKeyDer::from_pem_slice(key.context("tls.key_file")?.as_bytes())
        .with_context(|| format!("tls.key_file {}", key_file.display()))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = builder.with_single_cert(chain, key);
    let config =
        config.context("tls.cert_file and tls.key_file must hold a certificate and its key")?;
    Ok(Arc::new(config))
}
