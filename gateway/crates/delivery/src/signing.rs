//! The RSA key that envelopes are signed with, and its certificate. Replicas share them.

use crate::sha1_key::Sha1Key;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use qferry_contract::{Error, ErrorKind, Result};
use qferry_engine::keys::Vault;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::sync::Semaphore;

/// Clients that verify signatures check that the certificate's URL has this name and ending.
pub const CERTIFICATE_PATH: &str = "/SimpleNotificationService-qferry.pem";

pub struct Signer {
    /// In PEM.
    pub certificate: String,
    for_sha1: Sha1Key,
    for_sha256: RsaKeyPair,
    /// Bounds the signatures that are being made.
    cores: Arc<Semaphore>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    certificate: String,
    pkcs8: Vec<u8>,
}

fn failed<E>(_: E) -> Error {
    Error::new(ErrorKind::Failed, "the key that signs notifications cannot be used")
}

fn generate() -> Result<Vec<u8>> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).map_err(failed)?;
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, "qferry");
    let certificate = params.self_signed(&key).map_err(failed)?.pem();
    serde_json::to_vec(&Stored { certificate, pkcs8: key.serialize_der() }).map_err(failed)
}

impl Signer {
    pub(crate) async fn load(vault: &Vault) -> Result<Arc<Self>> {
        let stored =
            vault.get_or_create("sns-signing", || tokio::task::block_in_place(generate)).await?;
        let Stored { certificate, pkcs8 } = serde_json::from_slice(&stored).map_err(failed)?;
        let for_sha1 = Sha1Key::from_pkcs8(&pkcs8).map_err(failed)?;
        let for_sha256 = RsaKeyPair::from_pkcs8(&pkcs8).map_err(failed)?;
        let cores =
            Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)).into();
        Ok(Arc::new(Self { certificate, for_sha1, for_sha256, cores }))
    }

    /// Version 1 is over SHA-1, and version 2 over SHA-256.
    pub async fn sign(self: &Arc<Self>, version: u32, text: String) -> Result<Vec<u8>> {
        // A signature takes as long as many requests do, so it is made on another thread.
        let turn = Arc::clone(&self.cores).acquire_owned().await.map_err(failed)?;
        let signer = Arc::clone(self);
        let sign = move || (signer.sign_here(version, &text), turn).0;
        tokio::task::spawn_blocking(sign).await.map_err(failed)?
    }

    fn sign_here(&self, version: u32, text: &str) -> Result<Vec<u8>> {
        if version == 1 {
            return self.for_sha1.sign(text).map_err(failed);
        }
        let (mut signature, random) =
            (vec![0; self.for_sha256.public_modulus_len()], aws_lc_rs::rand::SystemRandom::new());
        self.for_sha256
            .sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature)
            .map_err(failed)?;
        Ok(signature)
    }
}
