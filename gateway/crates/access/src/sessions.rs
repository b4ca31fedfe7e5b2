//! Temporary credentials. Nothing is stored: the session token says what they are for, and it and
//! the secret follow from a key of the control store, so every replica can check them.
//!
//! A token is URL-safe base64 of a [`Session`] in JSON, and its HMAC-SHA-256.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use qferry_contract::Micros;
use qferry_rules::error::{Code, Result};
use serde::{Deserialize, Serialize};

const TAG_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub key_id: String,
    /// The role's [key](crate::Role::key).
    pub role: String,
    /// The caller's `RoleSessionName`.
    pub name: String,
    pub issuer: String,
    pub subject: String,
    pub expires_at: Micros,
}

impl Session {
    /// As on AWS, a temporary key's id starts with `ASIA`.
    pub fn new_key_id() -> String {
        format!("ASIA{}", hex::encode_upper(rand::random::<[u8; 12]>()))
    }

    /// What `SenderId` and `UserId` show.
    pub fn user_id(&self) -> String {
        format!("{}:{}", self.role.rsplit('/').next().unwrap_or_default(), self.name)
    }
}

pub struct Sessions {
    tokens: hmac::Key,
    secrets: hmac::Key,
}

impl Sessions {
    pub fn new(store_key: &[u8]) -> Self {
        let key = |bytes: &[u8]| hmac::Key::new(hmac::HMAC_SHA256, bytes);
        let key_for = |purpose: &[u8]| key(hmac::sign(&key(store_key), purpose).as_ref());
        Self { tokens: key_for(b"session tokens 1"), secrets: key_for(b"session secrets 1") }
    }

    pub fn token_of(&self, session: &Session) -> String {
        let mut bytes = serde_json::to_vec(session).unwrap_or_default();
        bytes.extend(hmac::sign(&self.tokens, &bytes).as_ref());
        BASE64.encode(bytes)
    }

    pub fn secret_of(&self, key_id: &str) -> String {
        BASE64.encode(hmac::sign(&self.secrets, key_id.as_bytes()))
    }

    pub fn open(&self, key_id: &str, token: &str, now: Micros) -> Result<Session> {
        let session = self.read(token).filter(|session| session.key_id == key_id);
        match session {
            Some(session) if now < session.expires_at => Ok(session),
            Some(_) => Err(Code::ExpiredSession.because("The session token has expired.")),
            None => Err(Code::UnknownKey.because(format!(
                "This service did not issue that session token for the access key {key_id:?}."
            ))),
        }
    }

    fn read(&self, token: &str) -> Option<Session> {
        let bytes = BASE64.decode(token).ok()?;
        let (signed, tag) = bytes.split_last_chunk::<TAG_BYTES>()?;
        hmac::verify(&self.tokens, signed, tag).ok()?;
        serde_json::from_slice(signed).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_opens_only_unchanged_in_time_and_for_its_own_key() {
        let [key_id, role, name, issuer, subject] = ["K", "r", "n", "i", "s"].map(String::from);
        let session = Session { key_id, role, name, issuer, subject, expires_at: 10 };
        let (sessions, refusal) = (Sessions::new(b"key"), |it: Result<_>| it.unwrap_err().code);
        let token = sessions.token_of(&session);
        assert_eq!(Sessions::new(b"key").open("K", &token, 9), Ok(session));
        assert_eq!(refusal(sessions.open("K", &token, 10)), Code::ExpiredSession);
        assert_eq!(refusal(sessions.open("L", &token, 9)), Code::UnknownKey);
        assert_eq!(refusal(Sessions::new(b"other").open("K", &token, 9)), Code::UnknownKey);
        for at in 0..token.len() {
            let mut forged = token.clone();
            forged.replace_range(at..=at, if &token[at..=at] == "A" { "Q" } else { "A" });
            assert_eq!(refusal(sessions.open("K", &forged, 9)), Code::UnknownKey, "{at}");
        }
    }
}
