//! A month's bill for a workload on one plan.

use super::Workload;
use super::bounds::{Bounds, MINUTES_PER_MONTH, hundredths};
use crate::card::Card;
use crate::plan::{Charge, Plan, Usage};
use serde::Serialize;

/// Dollars, as far as the workload pins them down.
#[derive(Clone, Debug, Serialize)]
pub struct Amount {
    pub at_least_usd: f64,
    /// None if what was left out sets no bound.
    pub at_most_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Cost {
    pub plan: String,
    #[serde(flatten)]
    pub amount: Amount,
    /// The keys that would turn a range into a figure.
    pub not_given: Vec<&'static str>,
    pub items: Vec<Item>,
    pub assumptions: Vec<String>,
    pub leaves_out: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Item {
    pub item: String,
    #[serde(flatten)]
    pub amount: Amount,
    pub as_of: Option<String>,
    pub source: String,
}

impl Amount {
    fn of(usd: &Bounds) -> Self {
        let at_most_usd = Some(hundredths(usd.high)).filter(|usd| usd.is_finite());
        Self { at_least_usd: hundredths(usd.low), at_most_usd }
    }

    /// The one figure, if there is one.
    pub fn usd(&self) -> Option<f64> {
        self.at_most_usd.filter(|usd| *usd == self.at_least_usd)
    }
}

/// What holds for every cost.
pub fn common_assumptions(workload: &Workload) -> Vec<String> {
    let calls = match workload.messages_per_request {
        Some(batch) => format!("Calls carry {batch} messages, where a batch is billed as one."),
        None => "Calls carry one message, the dearest case; see messages_per_request.".into(),
    };
    vec![
        "List prices in US dollars. Other queues have spent the free allowances.".into(),
        "A fixed charge is shown in full, though all the queues of a backend share it.".into(),
        "A consumer always waits through one replica, so the gateway polls the queue.".into(),
        "Each message is sent, received once and deleted, and has the mean size.".into(),
        "The envelope is billed at its largest.".into(),
        calls,
    ]
}

/// What no cost takes in.
pub const ALWAYS_LEFT_OUT: [&str; 3] = [
    "The gateway's own machines, and its control store.",
    "Short polls that find nothing, redeliveries and visibility changes.",
    "Network transfer, tax and discounts.",
];

pub fn estimate(workload: &Workload, card: &Card, plan: &Plan) -> Cost {
    let mut lines = Vec::new();
    if plan.needs_database {
        let usd = Bounds::of("database_usd_per_month", workload.database_usd_per_month);
        lines.push(("database server", usd, None, "the workload's database_usd_per_month"));
    }
    for charge in plan.charges.iter().filter(|charge| is_included(workload, charge)) {
        let besides = charge.allowance() + charge.usage.per_month + idle_units(&charge.usage);
        let usd = units(workload, card, &charge.usage).map(|units| charge.usd_for(besides + units));
        lines.push((&charge.item, usd, Some(charge.as_of.clone()), &charge.source));
    }
    let open = |usd: &Bounds| Amount::of(usd).usd().is_none();
    let total = lines.iter().fold(Bounds::exactly(0.0), |total, (_, usd, ..)| {
        total.plus(if open(usd) { usd.clone() } else { Bounds::exactly(hundredths(usd.low)) })
    });
    let items = lines.into_iter().map(|(item, usd, as_of, source)| Item {
        item: item.into(),
        amount: Amount::of(&usd),
        as_of,
        source: source.into(),
    });
    Cost {
        plan: plan.name.clone(),
        amount: Amount::of(&total),
        not_given: total.missing,
        items: items.collect(),
        assumptions: plan.assumes.clone(),
        leaves_out: left_out(workload, plan),
    }
}

/// A charge for storage alone is named as left out, so that it does not hide the rest of the bill.
fn is_included(workload: &Workload, charge: &Charge) -> bool {
    let besides_storage = Usage { per_stored_byte: 0.0, ..charge.usage.clone() };
    workload.mean_backlog_messages.is_some() || besides_storage != Usage::default()
}

pub fn left_out(workload: &Workload, plan: &Plan) -> Vec<String> {
    let billed = |rate: fn(&Usage) -> f64| plan.charges.iter().any(|c| rate(&c.usage) > 0.0);
    let mut left_out = plan.leaves_out.clone();
    if workload.mean_backlog_messages.is_none() && billed(|usage| usage.per_stored_byte) {
        left_out.push("Storage: mean_backlog_messages is not given.".into());
    }
    if workload.count_polls_per_minute.is_none() && billed(|usage| usage.per_count_poll) {
        left_out.push("Requests for counts: count_polls_per_minute is not given.".into());
    }
    left_out
}

/// What a month of polling an empty queue uses.
pub fn idle_units(usage: &Usage) -> f64 {
    usage.per_idle_second * MINUTES_PER_MONTH * 60.0
}

/// What the workload's own calls and storage use in a month.
pub fn units(workload: &Workload, card: &Card, usage: &Usage) -> Bounds {
    let envelope = workload.envelope_bytes(card);
    let encoded = |bytes: f64| card.size.encoded((bytes as u64).saturating_add(envelope)) as f64;
    let size = workload.mean_message(card).map(encoded);

    let batch = workload.messages_per_request.filter(|_| usage.batches).unwrap_or(1.0);
    let per_call = size.clone().map(|bytes| {
        let billed = (bytes * batch).max(usage.min_bytes as f64);
        usage.per_message + usage.per_chunk * (billed / usage.chunk_bytes.max(1) as f64).ceil()
    });
    // A size that changes nothing is not worth asking for.
    let flat = per_call.low == per_call.high;
    let per_call = if flat { Bounds::exactly(per_call.low) } else { per_call };
    let calls = Bounds::of_count("messages_per_month", workload.messages_per_month);

    let polls = workload.count_polls_per_minute.unwrap_or(0.0) * MINUTES_PER_MONTH;
    let stored = workload.mean_backlog_messages.unwrap_or(0) as f64;
    (calls.map(|messages| messages / batch) * per_call)
        .plus(Bounds::exactly(polls) * Bounds::exactly(usage.per_count_poll))
        .plus(size * Bounds::exactly(stored * usage.per_stored_byte))
}
