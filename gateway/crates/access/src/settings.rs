//! The settings of keys, of roles and of trusted networks.

use qferry_contract::Secret;
use qferry_rules::accounts::Accounts;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Role {
    /// Clients ask for `arn:aws:iam::<account>:role/<name>`.
    pub name: String,
    /// The account that the role and its sessions belong to. Default: `account_id`.
    pub account: Option<String>,
    /// The token's `iss`, exactly.
    #[schemars(length(min = 1))]
    pub issuer: String,
    /// The issuer's public keys, as a JWK set. Default: discovered from the issuer.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub jwks_file: Option<PathBuf>,
    /// The authority of the issuer's certificate, in PEM. Default: the system's.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub issuer_ca_file: Option<PathBuf>,
    /// A bearer token for discovery, which a Kubernetes API server wants. It is read for each use.
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub issuer_token_file: Option<PathBuf>,
    /// What the token's `aud` must hold.
    #[serde(default = "default_audience")]
    #[schemars(length(min = 1))]
    pub audience: String,
    /// Patterns of the token's `sub`, such as `system:serviceaccount:shop:*`.
    pub subjects: Vec<String>,
    /// What the role may do, beside what policies grant it. Default: everything.
    pub allow: Option<Vec<AllowRule>>,
    /// The longest `DurationSeconds` that a client may ask for.
    #[serde(default = "Role::usual_session_seconds")]
    #[schemars(range(min = 3600, max = 43_200))]
    pub max_session_seconds: u32,
}

fn default_audience() -> String {
    "sts.amazonaws.com".into()
}

impl Role {
    pub fn usual_session_seconds() -> u32 {
        3600
    }

    /// What sessions know the role by: its name, after its account's id unless that is the home's.
    pub fn key(&self, accounts: &Accounts) -> String {
        Self::key_of(accounts, self.account.as_deref().unwrap_or(&accounts.home().id), &self.name)
    }

    pub fn key_of(accounts: &Accounts, account: &str, name: &str) -> String {
        if accounts.home().is_known_as(account) { name.into() } else { format!("{account}/{name}") }
    }

    pub fn arn(&self, accounts: &Accounts) -> String {
        let account = accounts.configured(self.account.as_deref(), None).unwrap_or(accounts.home());
        account.iam_arn(&format!("role/{}", self.name))
    }

    pub fn trusts(&self, subject: &str) -> bool {
        self.subjects.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(subject))
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// The key's id, as clients send it.
    #[schemars(length(min = 1))]
    pub access_key_id: String,
    /// The secret that clients sign with.
    pub secret_access_key: Secret,
    /// The ARN that policies know this key by. Default: `arn:aws:iam::<account>:user/<key id>`.
    pub principal: Option<String>,
    /// What the key may do, beside what queue policies grant it. Default: everything.
    pub allow: Option<Vec<AllowRule>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowRule {
    /// Patterns such as `sqs:SendMessage` or `sns:*`.
    pub actions: Vec<String>,
    /// Patterns of queue and topic names. One with a colon is a pattern of ARNs.
    pub resources: Vec<String>,
}

/// An address, or a range such as `10.0.0.0/8`.
#[derive(JsonSchema)]
#[schemars(extend("format" = "network", "examples" = ["10.0.0.0/8"]))]
pub struct Network(pub String);
