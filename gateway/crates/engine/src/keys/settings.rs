//! The `[encryption]` table.

use qferry_contract::Secret;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Encryption {
    /// Wraps the data keys: 32 random bytes, in base64 or hex.
    pub key: Secret,
    /// Also opens data keys, while `key` is being changed.
    pub other_key: Option<Secret>,
    /// How long a data key seals new messages.
    #[serde(default = "Encryption::default_rotation")]
    #[schemars(range(min = 1, max = 3650))]
    pub rotate_after_days: u32,
}

impl Encryption {
    pub fn default_rotation() -> u32 {
        30
    }
}
