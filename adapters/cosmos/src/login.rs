//! How the gateway proves itself to an account.

use azure_core::credentials::TokenCredential;
use azure_core::hmac::hmac_sha256;
use azure_core::http::Url;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use qferry_contract::{Error, ErrorKind, Result};
use std::sync::Arc;

const SCOPE: &str = "https://cosmos.azure.com/.default";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone)]
pub enum Login {
    Key(String),
    /// With the account's address at Resource Manager.
    Entra(Arc<dyn TokenCredential>, Url),
}

impl Login {
    /// The `authorization` header of `GET /`, after Microsoft's "Access control in the Azure Cosmos
    /// DB SQL API". The driver signs every other request.
    pub async fn to_read_account(&self, date: &str) -> Result<String> {
        let proof = match self {
            Self::Key(key) => {
                // The account itself has neither a resource type nor a link.
                let signed = format!("get\n\n\n{}\n\n", date.to_ascii_lowercase());
                let signature = hmac_sha256(&signed, &key.clone().into());
                let unusable = |_| Error::new(ErrorKind::Unusable, "the key is not base64");
                format!("type=master&ver=1.0&sig={}", signature.map_err(unusable)?)
            }
            Self::Entra(credential, _) => {
                let token = credential.get_token(&[SCOPE], None).await;
                let failed = |why| Error::new(ErrorKind::Failed, format!("identity: {why}"));
                format!("type=aad&ver=1.0&sig={}", token.map_err(failed)?.token.secret())
            }
        };
        Ok(utf8_percent_encode(&proof, ESCAPED).to_string())
    }
}
