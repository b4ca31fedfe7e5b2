//! The `[[accounts]]` tables.
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AccountSettings {
    /// The account's 12 digits. The home account may be listed, to give it more regions.
    pub id: String,
    /// The regions that it is served in. A call that names none is for the first. Default: `region`.
    #[schemars(length(min = 1))]
    pub regions: Option<Vec<String>>,
}
