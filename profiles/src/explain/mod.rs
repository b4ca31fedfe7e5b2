//! Whether each mapping fits a workload, why, and at what cost.

mod bill;
mod bounds;
mod capacity;
mod cost;
mod needs;
mod review;
mod settings;
mod workload;

pub use bill::{Bill, Billed};
pub use cost::{Amount, Cost, Item};
pub use workload::{Client, DedupScope, Need, Workload};

use crate::admission::Demand;
use crate::card::{Card, QueueType};
use crate::kind::BackendKind;
use crate::library::Library;
use crate::plan::Plan;
use review::Review;
use serde::{Deserialize, Serialize};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fits,
    /// Something that was not given could rule the mapping out.
    Unknown,
    No,
}

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    #[serde(rename = "type")]
    pub queue_type: QueueType,
    pub not_given: Vec<String>,
    /// Keys and needs that mean nothing for this type of queue.
    pub ignored: Vec<String>,
    /// The same workload on SQS itself.
    pub sqs: Fit,
    pub mappings: Vec<Mapping>,
    /// What every cost assumes and leaves out, beside its own lists.
    pub assumptions: Vec<String>,
    pub leaves_out: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Mapping {
    pub profile: String,
    pub queue_type: QueueType,
    /// Whether this binary has the adapter.
    pub built: bool,
    /// On the plan that suits the workload best.
    #[serde(flatten)]
    pub fit: Fit,
    pub other_plans: Vec<Fit>,
    pub caveats: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fit {
    pub verdict: Verdict,
    /// The findings that decide the verdict.
    pub reasons: Vec<String>,
    pub notes: Vec<String>,
    /// None unless what was given makes it one figure.
    pub monthly_cost_usd: Option<f64>,
    pub cost: Option<Cost>,
}

/// None if the library has no card for SQS itself, which the others are compared with.
pub fn explain(
    workload: &Workload,
    library: &Library,
    built: &[BackendKind],
) -> Option<Explanation> {
    let sqs = library.sqs_reference(workload.queue_type)?;
    let mappings = library.iter().map(|card| {
        let (fit, other_plans) = best_fit(workload, card, sqs);
        Mapping {
            profile: card.name.clone(),
            queue_type: card.queue_type,
            built: built.contains(&card.backend),
            fit,
            other_plans,
            caveats: card.caveats.clone(),
        }
    });
    Some(Explanation {
        queue_type: workload.queue_type,
        not_given: workload.not_given(),
        ignored: workload.ignored(),
        sqs: best_fit(workload, sqs, sqs).0,
        mappings: mappings.collect(),
        assumptions: cost::common_assumptions(workload),
        leaves_out: cost::ALWAYS_LEFT_OUT.map(String::from).into(),
    })
}

/// How the workload fits one card, on the plan that suits it best.
pub fn fit_on(workload: &Workload, card: &Card, library: &Library) -> Fit {
    let sqs = library.sqs_reference(workload.queue_type).map_or(card, |sqs| sqs);
    best_fit(workload, card, sqs).0
}

/// The first plan with the best verdict and the least against it, and then the other plans.
fn best_fit(workload: &Workload, card: &Card, sqs: &Card) -> (Fit, Vec<Fit>) {
    let plans = card.plans.iter().filter(|_| card.queue_type == workload.queue_type);
    let mut fits: Vec<_> = plans.map(|plan| fit(workload, card, Some(plan), sqs)).collect();
    fits.sort_by_key(|fit| {
        (fit.verdict, (fit.verdict == Verdict::No).then_some(fit.reasons.len()))
    });
    let mut fits = fits.into_iter();
    (fits.next().unwrap_or_else(|| fit(workload, card, None, sqs)), fits.collect())
}

fn fit(workload: &Workload, card: &Card, plan: Option<&Plan>, sqs: &Card) -> Fit {
    let card = plan.map_or_else(|| card.clone(), |plan| card.on_plan(plan));
    let mut review = Review::new(workload, &card);
    let served = review.admit(&[Demand::QueueType(workload.queue_type)]);
    review.require(&format!("type = {}", workload.queue_type), served.clone());
    if served.is_ok() {
        review.settings(sqs);
        review.needs();
        review.capacity();
    }
    let verdict = review.verdict();
    let cost = plan.map(|plan| cost::estimate(workload, &card, plan));
    Fit {
        verdict,
        reasons: review.reasons(verdict),
        notes: review.notes,
        monthly_cost_usd: cost.as_ref().and_then(|cost| cost.amount.usd()),
        cost,
    }
}

crate::card::display_as_written!(Verdict, Need, DedupScope);
