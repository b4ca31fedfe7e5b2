//! A namespace's tier, and the limits that follow from it.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ServiceBusTier")]
pub enum Tier {
    #[default]
    Standard,
    Premium,
}

/// The limits of `service-bus-quotas`.
impl Tier {
    /// With its properties. Premium's is what qferry sets: room for SQS's 1 MiB and an envelope.
    pub(crate) fn max_message_bytes(self) -> u64 {
        match self {
            Self::Standard => 256 << 10,
            Self::Premium => 2 << 20,
        }
    }

    pub(crate) fn max_queue_megabytes(self) -> u64 {
        match self {
            Self::Standard => 5 << 10,
            Self::Premium => 80 << 10,
        }
    }
}
