//! The part of a card that says what its backend costs.

use crate::ceilings::Ceilings;
use crate::input::{Fault, Key};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One way to pay for a backend, such as a vendor's tier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    #[schemars(length(min = 1))]
    pub name: String,
    /// The mapping needs a database server, whose price only its operator knows.
    #[serde(default)]
    pub needs_database: bool,
    /// The limit on a message as stored, where this plan's is lower than the card's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_encoded_bytes: Option<u64>,
    /// The ceilings that are lower on this plan than on the card.
    #[serde(default)]
    pub ceilings: Ceilings,
    /// What the usage figures take for granted.
    #[serde(default)]
    pub assumes: Vec<String>,
    /// What is billed and not included here.
    #[serde(default)]
    pub leaves_out: Vec<String>,
    #[serde(default)]
    pub charges: Vec<Charge>,
}

/// One line of the vendor's bill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Charge {
    #[schemars(length(min = 1))]
    pub item: String,
    pub usage: Usage,
    /// How many units each price is for.
    #[schemars(range(min = 1))]
    pub per: u64,
    /// In rising order of `from`. Units below the first are free.
    pub prices: Vec<Price>,
    /// The date of the source, as YYYY-MM-DD. For an undated source, the day that it was read.
    #[schemars(extend("format" = "date"))]
    pub as_of: String,
    /// Where the price was read.
    #[schemars(length(min = 1))]
    pub source: String,
}

/// How many units of a charge a workload uses in a month: the sum of these terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    /// Whatever the traffic, and once for all the queues of a backend.
    #[schemars(range(min = 0))]
    pub per_month: f64,
    /// For each message that is sent, received once and deleted.
    #[schemars(range(min = 0))]
    pub per_message: f64,
    /// For each started `chunk_bytes` of such a message, as encoded.
    #[schemars(range(min = 0))]
    pub per_chunk: f64,
    pub chunk_bytes: u64,
    /// A smaller message is billed as this many bytes.
    pub min_bytes: u64,
    /// A batch is billed as one message of its total size.
    pub batches: bool,
    /// For each request for a queue's counts.
    #[schemars(range(min = 0))]
    pub per_count_poll: f64,
    /// For each second in which the gateway polls an empty queue, for a consumer or for a move.
    #[schemars(range(min = 0))]
    pub per_idle_second: f64,
    /// For each byte of the mean backlog.
    #[schemars(range(min = 0))]
    pub per_stored_byte: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The month's units after which this price applies.
    #[serde(default)]
    pub from: u64,
    #[schemars(range(min = 0))]
    pub usd: f64,
}

impl Plan {
    pub(crate) fn faults(&self, at: &Key) -> Vec<Fault> {
        let mut faults = Vec::new();
        for (index, charge) in self.charges.iter().enumerate() {
            let key = at.join("charges").join(index);
            if charge.prices.is_empty() || !charge.prices.is_sorted_by(|a, b| a.from < b.from) {
                let message = "must hold at least one price, in rising order of `from`";
                faults.push(Fault::error(key.join("prices"), message));
            }
            if charge.usage.per_chunk > 0.0 && charge.usage.chunk_bytes == 0 {
                let message = "must be at least 1 when there is a per_chunk";
                faults.push(Fault::error(key.join("usage").join("chunk_bytes"), message));
            }
            if !is_date(&charge.as_of) {
                let message = format!("must be a date, as in 2026-01-31; found {:?}", charge.as_of);
                faults.push(Fault::error(key.join("as_of"), message));
            }
        }
        faults
    }
}

impl Charge {
    /// How many units of a month are free.
    pub fn allowance(&self) -> f64 {
        self.prices.iter().find(|price| price.usd > 0.0).map_or(0.0, |price| price.from as f64)
    }

    /// The bill for a month's units.
    pub fn usd_for(&self, units: f64) -> f64 {
        let ends = self.prices.iter().skip(1).map(|next| next.from as f64).chain([f64::INFINITY]);
        // A free band is skipped: it may be endless, and zero times infinity is no number.
        let bands = self.prices.iter().zip(ends).filter(|(price, _)| price.usd > 0.0);
        bands.fold(0.0, |usd, (price, end)| {
            usd + (units.min(end) - price.from as f64).max(0.0) * price.usd / self.per as f64
        })
    }
}

fn is_date(text: &str) -> bool {
    text.parse::<toml::value::Datetime>().is_ok_and(|at| at.date.is_some() && at.time.is_none())
}
