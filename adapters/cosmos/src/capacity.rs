//! The throughput that new containers get.

use qferry_contract::Objection;
use schemars::JsonSchema;
use serde::Deserialize;

/// How containers are paid for. It must suit the account: serverless, or provisioned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
#[schemars(rename = "CosmosCapacity")]
pub enum Capacity {
    /// By the request, in a serverless account.
    Serverless {},
    /// A fixed rate for each container.
    Manual {
        /// Request units a second: 400 or more, in hundreds.
        request_units: u32,
    },
    /// A rate for each container that moves between a tenth of the maximum and all of it.
    Autoscale {
        /// Request units a second: 1,000 or more, in thousands.
        max_request_units: u32,
    },
}

impl Capacity {
    /// The smallest rates and their steps are from "Azure Cosmos DB service quotas".
    pub(crate) fn objection(self) -> Option<Objection> {
        let (name, found, least, step) = match self {
            Self::Serverless {} => return None,
            Self::Manual { request_units } => ("request_units", request_units, 400, 100),
            Self::Autoscale { max_request_units: most } => ("max_request_units", most, 1000, 1000),
        };
        let rule = format!("{name} must be {least} or more, in steps of {step}; found {found}");
        (found < least || !found.is_multiple_of(step)).then(|| Objection::to("capacity", rule))
    }
}
