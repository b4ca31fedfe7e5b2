//! `qferry plan`: what moving these queues would mean. It changes nothing.

use super::grouping::{self, Member};
use crate::decision::{Action, check_answers, decide};
use crate::estate::Estate;
use crate::origin::Dependants;
use crate::rejection::{Rejection, Result, or_refusal};
use crate::state::{AT_ONCE, Moves};
use crate::usage::{self, Observation};
use futures::{StreamExt, stream};
use qferry_engine::queue::LiveQueue;
use qferry_profiles::Card;
use qferry_profiles::explain::{Bill, Billed, Fit, Verdict, Workload, fit_on};
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub to: String,
    pub queues: Vec<Assessment>,
    pub monthly_cost_usd: Costs,
    pub cost_leaves_out: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Costs {
    pub before: f64,
    /// With every source finished, except those that have to stay as inlets.
    pub after: f64,
    /// With every source still swept.
    pub while_sweeping: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Assessment {
    pub name: String,
    pub arn: String,
    /// What commands call it: its name at home, and its ARN elsewhere.
    pub full_name: FullName,
    pub from: String,
    pub verdict: Verdict,
    pub reasons: Vec<String>,
    /// `None` if it cannot move, or is at the target already.
    pub wave: Option<u32>,
    pub moves_with: Vec<FullName>,
    pub observed: Observed,
    /// `None` where only the gateway uses the queue.
    pub at_aws: Option<Dependants>,
    /// What it adds to the bill, beyond all allowances and fixed charges.
    pub monthly_cost_usd: OwnCosts,
}

#[derive(Serialize, Deserialize)]
pub struct Observed {
    pub sent: u64,
    pub received: u64,
    pub messages_per_month: Option<u64>,
    pub peak_messages_per_second: Option<f64>,
    pub max_message_bytes: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct OwnCosts {
    pub before: f64,
    pub after: f64,
}

/// A queue that has been looked at, with what is needed to price it.
struct Looked {
    assessment: Assessment,
    seen: Observation,
    here: Place,
    /// `None` if it stays where it is.
    there: Option<Place>,
}

struct Place {
    card: Arc<Card>,
    /// The name of the card's plan that suits the queue best.
    plan: Option<String>,
}

impl Place {
    fn new(card: &Arc<Card>, fit: &Fit) -> Self {
        Self { card: Arc::clone(card), plan: fit.cost.as_ref().map(|cost| cost.plan.clone()) }
    }

    fn add_to(
        &self,
        bill: &mut Bill,
        backend: &str,
        workload: Option<&Workload>,
        is_polled: bool,
    ) -> f64 {
        let plan = self.card.plans.iter().find(|plan| Some(&plan.name) == self.plan.as_ref());
        plan.map_or(0.0, |plan| {
            bill.add(Billed { backend, card: &self.card, plan }, workload, is_polled)
        })
    }
}

/// Looks at these queues, and at those that would move with them. `progress` is told how many are
/// done, and of how many.
pub async fn survey(
    moves: &Moves,
    names: Vec<FullName>,
    to: &str,
    leave_triggers: bool,
    progress: &(dyn Fn(usize, usize) + Sync),
) -> Result<Survey> {
    moves.catalog.router().backend(to).map_err(Rejection::Refused)?;
    check_answers(moves, to).await?;
    usage::wait_for_other_replicas(&moves.catalog).await;
    let estate = &Estate::new(moves, to).await?;
    let (mut all, mut next) = (BTreeMap::new(), names);
    while !next.is_empty() {
        let total = all.len() + next.len();
        let looks = next
            .into_iter()
            .map(|name| async move { look(moves, estate, &name, to, leave_triggers).await });
        let mut looks = stream::iter(looks).buffer_unordered(AT_ONCE).boxed();
        while let Some(looked) = looks.next().await {
            all.extend(looked?.map(|it| (it.assessment.full_name.clone(), it)));
            progress(all.len(), total);
        }
        let members: BTreeSet<_> =
            all.values().flat_map(|it: &Looked| &it.assessment.moves_with).collect();
        next = members.into_iter().filter(|it| !all.contains_key(*it)).cloned().collect();
        // A member that was deleted meanwhile would be asked for again and again.
        if all.len() < total {
            break;
        }
    }
    let mut all: Vec<_> = all.into_values().collect();
    hold_back_families(&mut all);
    assign_waves(&mut all);
    Ok(priced(all, to))
}

/// `None` if the queue has been deleted meanwhile.
async fn look(
    moves: &Moves,
    Estate { families, consumers, origins }: &Estate<'_>,
    name: &FullName,
    to: &str,
    leave_triggers: bool,
) -> Result<Option<Looked>> {
    let Some(queue) = moves.catalog.fresh(name).await? else { return Ok(None) };
    let (seen, library) =
        (usage::seen_so_far(&moves.catalog, &queue).await?, &moves.catalog.router().library);
    let family = or_refusal(families.of(name).await)?;
    let action = or_refusal(decide(moves, &queue, to, None).await)?;
    let mut at_aws = origins.dependants(&queue).await;
    if let Some(at_aws) = at_aws.as_mut().filter(|_| consumers.has_trigger(&queue)) {
        at_aws.triggers.clear();
    }
    let objections = match &action {
        Ok(Action::Begin(target)) => {
            consumers.objections(&queue, &target.card, at_aws.as_ref().filter(|_| !leave_triggers))
        }
        _ => Vec::new(),
    };
    let (verdict, reasons, there) = match family.as_ref().and(action.as_ref()) {
        Ok(_) if !objections.is_empty() => (Verdict::No, objections, None),
        Err(why) => {
            (Verdict::No, why.trim().lines().map(|line| line.trim().into()).collect(), None)
        }
        Ok(Action::Begin(choice)) => {
            let fit =
                fit_on(&usage::as_tolerated(seen.workload.clone(), choice), &choice.card, library);
            let there = (fit.verdict != Verdict::No).then(|| Place::new(&choice.card, &fit));
            (fit.verdict, fit.reasons, there)
        }
        Ok(Action::Nothing) => {
            (Verdict::Fits, vec![format!("it is on {to}, or on its way there")], None)
        }
        Ok(Action::Reverse(_) | Action::CallOff) => (
            Verdict::No,
            vec![format!("it is moving away from {to}. Move it back by itself")],
            None,
        ),
    };

    let moves_with = family.into_iter().flatten().filter(|member| member != name).collect();
    let assessment =
        Assessment { verdict, reasons, moves_with, at_aws, ..described(&queue, &seen) };
    let here = Place::new(&queue.card, &fit_on(&seen.workload, &queue.card, library));
    Ok(Some(Looked { assessment, seen, here, there }))
}

fn described(queue: &LiveQueue, seen: &Observation) -> Assessment {
    let Workload { messages_per_month, peak_messages_per_second, max_message_bytes, .. } =
        seen.workload;
    Assessment {
        name: queue.record.name.short().into(),
        arn: queue.native.arn.clone(),
        full_name: queue.record.name.clone(),
        from: queue.placement.backend.clone(),
        verdict: Verdict::Unknown,
        reasons: Vec::new(),
        wave: None,
        moves_with: Vec::new(),
        observed: Observed {
            sent: seen.sent,
            received: seen.received,
            messages_per_month,
            peak_messages_per_second,
            max_message_bytes,
        },
        at_aws: None,
        monthly_cost_usd: OwnCosts::default(),
    }
}

/// A queue cannot move if one that must move with it cannot.
fn hold_back_families(all: &mut [Looked]) {
    let refused = all.iter().map(|it| &it.assessment).filter(|it| it.verdict == Verdict::No);
    let refused: BTreeSet<_> = refused.map(|it| it.full_name.clone()).collect();
    for Looked { assessment, there, .. } in all.iter_mut().filter(|it| it.there.is_some()) {
        if let Some(member) = assessment.moves_with.iter().find(|it| refused.contains(it)) {
            assessment.reasons = vec![format!("{member} would have to move with it, and cannot")];
            (assessment.verdict, *there) = (Verdict::No, None);
        }
    }
}

fn assign_waves(all: &mut [Looked]) {
    let moving = || all.iter().filter(|it| it.there.is_some()).map(|it| &it.assessment);
    let positions: BTreeMap<_, _> = moving().map(|it| &it.full_name).zip(0..).collect();
    let member = |queue: &Assessment| Member {
        is_fifo: qferry_rules::names::queue_type(&queue.name)
            == qferry_profiles::card::QueueType::Fifo,
        family: queue.moves_with.iter().filter_map(|it| positions.get(it).copied()).collect(),
    };
    let waves = grouping::waves(&moving().map(member).collect::<Vec<_>>());
    for (looked, wave) in all.iter_mut().filter(|it| it.there.is_some()).zip(waves) {
        looked.assessment.wave = Some(wave);
    }
}

fn priced(all: Vec<Looked>, to: &str) -> Survey {
    let [mut before, mut after, mut sweeping] = <[Bill; 3]>::default();
    let unseen = all.iter().filter(|it| it.seen.sent == 0).count();
    let queues = all.into_iter().map(|Looked { mut assessment, seen, here, there }| {
        let (from, traffic) = (assessment.from.as_str(), Some(&seen.workload));
        let (place, backend) = there.as_ref().map_or((&here, from), |there| (there, to));
        let mut own = OwnCosts {
            before: here.add_to(&mut before, from, traffic, seen.is_polled),
            after: place.add_to(&mut after, backend, traffic, seen.is_polled),
        };
        place.add_to(&mut sweeping, backend, traffic, seen.is_polled);
        if there.is_some() && !here.card.capabilities.retires_if_empty {
            here.add_to(&mut sweeping, from, None, true);
            let senders = assessment.at_aws.as_ref().map(Dependants::sending_services);
            if senders.is_some_and(|it| it.is_ok_and(|senders| !senders.is_empty())) {
                own.after += here.add_to(&mut after, from, None, true);
            }
        }
        assessment.monthly_cost_usd = own;
        assessment
    });
    let queues = queues.collect();
    let mut cost_leaves_out: BTreeSet<_> =
        before.left_out().chain(after.left_out()).map(String::from).collect();
    cost_leaves_out.insert("Storage, and messages that are sent straight to SQS.".into());
    cost_leaves_out.extend(
        (unseen > 0).then(|| format!("The traffic of {unseen} queues on which no send was seen.")),
    );
    let monthly_cost_usd =
        Costs { before: before.usd(), after: after.usd(), while_sweeping: sweeping.usd() };
    Survey { to: to.into(), queues, monthly_cost_usd, cost_leaves_out }
}
