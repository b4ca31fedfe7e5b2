//! AES-256-GCM-SIV with a random nonce in front. A repeated nonce does not break it.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_contract::{Error, ErrorKind, Result};

pub struct Cipher(LessSafeKey);

/// The operator's key, as `openssl rand -base64 32` or `-hex 32` prints it.
pub fn parse_key(text: &str) -> std::result::Result<Vec<u8>, &'static str> {
    let bytes = hex::decode(text.trim()).ok().or_else(|| BASE64.decode(text.trim()).ok());
    let rule = "must be 32 random bytes in base64 or hex, as from `openssl rand -base64 32`";
    bytes.filter(|bytes| bytes.len() == 32).ok_or(rule)
}

fn failed<E>(_: E) -> Error {
    Error::new(ErrorKind::Failed, "the cipher failed")
}

impl Cipher {
    pub fn new(key: &[u8]) -> Result<Self> {
        Ok(Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key).map_err(failed)?)))
    }

    /// The result opens only under the same `label`.
    pub fn encrypt(&self, label: &str, mut plain: Vec<u8>) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let once = Nonce::assume_unique_for_key(nonce);
        self.0.seal_in_place_append_tag(once, Aad::from(label), &mut plain).map_err(failed)?;
        Ok([&nonce[..], &plain].concat())
    }

    pub fn decrypt(&self, label: &str, encrypted: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = encrypted.split_first_chunk()?;
        let (once, mut plain) = (Nonce::assume_unique_for_key(*nonce), rest.to_vec());
        let length = self.0.open_in_place(once, Aad::from(label), &mut plain).ok()?.len();
        plain.truncate(length);
        Some(plain)
    }
}
