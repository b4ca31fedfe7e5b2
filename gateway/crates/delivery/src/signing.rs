//! The RSA key that envelopes are signed with, and its certificate. Replicas share them.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use qferry_contract::{Error, ErrorKind, Result};
use qferry_engine::keys::Vault;
use rsa::pkcs8::DecodePrivateKey;
use serde::{Deserialize, Serialize};

/// Clients that verify signatures check that the certificate's URL has this name and ending.
pub const CERTIFICATE_PATH: &str = "/SimpleNotificationService-qferry.pem";

/// What precedes a SHA-1 digest in a PKCS #1 signature (RFC 8017, section 9.2).
const SHA1_INFO: [u8; 15] =
    [0x30, 0x21, 0x30, 0x09, 0x06, 0x05, 0x2b, 0x0e, 0x03, 0x02, 0x1a, 0x05, 0x00, 0x04, 0x14];

pub struct Signer {
    /// In PEM.
    pub certificate: String,
    for_sha1: rsa::PrivateKey,
    for_sha256: RsaKeyPair,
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
    pub(crate) async fn load(vault: &Vault) -> Result<Self> {
        let stored =
            vault.get_or_create("sns-signing", || tokio::task::block_in_place(generate)).await?;
        let Stored { certificate, pkcs8 } = serde_json::from_slice(&stored).map_err(failed)?;
        let for_sha1 = rsa::PrivateKey::from_pkcs8_der(&pkcs8).map_err(failed)?;
        let for_sha256 = RsaKeyPair::from_pkcs8(&pkcs8).map_err(failed)?;
        Ok(Self { certificate, for_sha1, for_sha256 })
    }

    /// Version 1 is over SHA-1, and version 2 over SHA-256.
    pub fn sign(&self, version: u32, text: &str) -> Result<Vec<u8>> {
        // Signing can take milliseconds, so other tasks are moved off this thread first.
        tokio::task::block_in_place(|| self.sign_here(version, text))
    }

    fn sign_here(&self, version: u32, text: &str) -> Result<Vec<u8>> {
        if version == 1 {
            let padding = rsa::Pkcs1v15Sign { hash_len: None, prefix: SHA1_INFO.into() };
            let hashed = digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes());
            return self.for_sha1.sign(padding, hashed.as_ref()).map_err(failed);
        }
        let (mut signature, random) =
            (vec![0; self.for_sha256.public_modulus_len()], aws_lc_rs::rand::SystemRandom::new());
        self.for_sha256
            .sign(&RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature)
            .map_err(failed)?;
        Ok(signature)
    }
}
