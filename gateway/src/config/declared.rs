//! Declared queues, held to the rules that `CreateQueue` would apply at start.

use super::load::Inspection;
use qferry_engine::routes::{Choice, Unroutable};
use qferry_profiles::card::DeadLetterMode;
use qferry_profiles::input::{Fault, Key};
use qferry_replica::declared::DeclaredQueue;
use qferry_rules::attributes::check_declared;
use qferry_rules::names::queue_type;
use qferry_rules::policy::{Policy, Target};
use qferry_rules::redrive::{RedriveAllowPolicy, RedrivePolicy, check_pair};
use qferry_rules::tags;

impl Inspection {
    pub(super) fn declared_queues(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        for (index, queue) in self.config.queues.iter().enumerate() {
            let key = Key::of("queues").join(index);
            let choice = self.router.choose(&queue.name);
            if let Some(why) = choice.as_ref().err().filter(|why| !self.blames_a_broken_route(why))
            {
                faults.push(Fault::error(key.join("name"), why.to_string()));
            }
            faults.extend(self.attribute_faults(&key, queue, choice.ok()));
            faults.extend(self.dead_letter_fault(&key, queue));
            faults.extend(self.policy_fault(&key, queue));
            if let Err(why) = tags::check(&queue.tags) {
                faults.push(Fault::error(key.join("tags"), why.message));
            }
        }
        faults
    }

    /// A queue with nowhere to go is still held to SQS's own limits.
    fn attribute_faults(&self, at: &Key, queue: &DeclaredQueue, to: Option<Choice>) -> Vec<Fault> {
        let sqs = || self.library.sqs_reference(queue_type(&queue.name));
        let Some(card) = to.as_ref().map(|to| &to.card).or_else(sqs) else { return Vec::new() };
        let tolerated = to.as_ref().map_or(&[][..], |to| &to.tolerate);
        let found = check_declared(&queue.name, &queue.attributes(), card, tolerated).into_iter();
        let faults = found.map(|(attribute, message)| match attribute {
            Some(name) => Fault::error(at.join("attributes").join(name), message),
            None => Fault::error(at.join("name"), message),
        });
        faults.collect()
    }

    fn policy_fault(&self, at: &Key, queue: &DeclaredQueue) -> Option<Fault> {
        let policy = Policy::parse(queue.attributes().get("Policy")?).ok()?;
        let why = policy.check(Target::queue(&self.config.account(), &queue.name)).err()?;
        Some(Fault::error(at.join("attributes").join("Policy"), why.message))
    }

    /// A policy that does not parse has been reported with the other attributes.
    fn dead_letter_fault(&self, at: &Key, queue: &DeclaredQueue) -> Option<Fault> {
        let key = at.join("attributes").join("RedrivePolicy");
        let policy = RedrivePolicy::parse(queue.attributes().get("RedrivePolicy")?).ok()?;
        let target = self.config.queues.iter().find(|target| target.name == policy.target);
        let allow = target.map(|target| {
            let text = target.attributes().remove("RedriveAllowPolicy");
            text.and_then(|text| RedriveAllowPolicy::parse(&text).ok()).unwrap_or_default()
        });
        let account = self.config.account();
        if let Err(why) = check_pair(&account, &queue.name, &policy, allow.as_ref()) {
            let fix = if target.is_none() { " Declare it under [[queues]] too." } else { "" };
            return Some(Fault::error(key, format!("{}{fix}", why.message)));
        }
        let (from, to) =
            (self.router.choose(&queue.name).ok()?, self.router.choose(&policy.target).ok()?);
        let message = format!(
            "{} is on backend `{}` and {} on `{}`, so a dead-letter move is not atomic: \
             a crash can duplicate the message",
            queue.name, from.backend, policy.target, to.backend
        );
        let atomic = from.card.dead_letters.mode == DeadLetterMode::Atomic;
        (atomic && from.backend != to.backend).then(|| Fault::warning(key, message))
    }

    fn blames_a_broken_route(&self, why: &Unroutable) -> bool {
        let mut routes = self.config.routes.iter().enumerate();
        routes.any(|(index, route)| {
            let key = Key::of("routes").join(index);
            match why {
                Unroutable::NoMatch(_) => !self.is_sound(&key.join("match")),
                Unroutable::Refused { pattern, .. } => {
                    *pattern == route.pattern
                        && (!self.is_sound(&key) || self.config.kind_of(&route.backend).is_none())
                }
            }
        })
    }
}
