//! Declared queues, held to the rules that `CreateQueue` would apply at start.

use super::load::Inspection;
use qferry_engine::routes::{Choice, Unroutable};
use qferry_profiles::card::DeadLetterMode;
use qferry_profiles::input::{Fault, Key};
use qferry_replica::declared::DeclaredQueue;
use qferry_rules::accounts::{Account, FullName};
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
            let (account, region) = (queue.account.as_deref(), queue.region.as_deref());
            // An account or a region that is not served was reported when the file was loaded.
            let Ok(account) = self.router.accounts.configured(account, region) else { continue };
            // A name that is not valid is reported with the attributes.
            let name = &FullName::trusted(account.prefix("sqs") + &queue.name.replace(':', " "));
            let choice = self.router.choose(name);
            if let Some(why) = choice.as_ref().err().filter(|why| !self.blames_a_broken_route(why))
            {
                faults.push(Fault::error(key.join("name"), why.to_string()));
            }
            faults.extend(self.attribute_faults(&key, queue, choice.ok()));
            faults.extend(self.dead_letter_fault(&key, queue, name));
            faults.extend(policy_fault(&key, queue, account));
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

    /// A policy that does not parse has been reported with the other attributes.
    fn dead_letter_fault(&self, at: &Key, queue: &DeclaredQueue, name: &FullName) -> Option<Fault> {
        let key = at.join("attributes").join("RedrivePolicy");
        let policy = RedrivePolicy::parse(queue.attributes().get("RedrivePolicy")?).ok()?;
        let target_name = name.sibling(&policy.target);
        let target = target_name.as_ref().and_then(|name| self.declared_queue(name));
        let allow = target.map(|target| {
            let text = target.attributes().remove("RedriveAllowPolicy");
            text.and_then(|text| RedriveAllowPolicy::parse(&text).ok()).unwrap_or_default()
        });
        let account = self.router.accounts.of(name);
        if let Err(why) = check_pair(&account, &queue.name, &policy, allow.as_ref()) {
            let fix = if target.is_none() { " Declare it under [[queues]] too." } else { "" };
            return Some(Fault::error(key, format!("{}{fix}", why.message)));
        }
        let (from, to) = (self.router.choose(name).ok()?, self.router.choose(&target_name?).ok()?);
        let message = format!(
            "{} is on backend `{}` and {} on `{}`, so a dead-letter move is not atomic: \
             a crash can duplicate the message",
            queue.name, from.backend, policy.target, to.backend
        );
        let atomic = from.card.dead_letters.mode == DeadLetterMode::Atomic;
        (atomic && from.backend != to.backend).then(|| Fault::warning(key, message))
    }

    pub(super) fn declared_queue(&self, name: &FullName) -> Option<&DeclaredQueue> {
        let mut named = self.config.queues.iter().filter(|it| it.name == name.short());
        named.find(|it| it.full_name(&self.router.accounts).as_ref() == Ok(name))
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

fn policy_fault(at: &Key, queue: &DeclaredQueue, account: &Account) -> Option<Fault> {
    let policy = Policy::parse(queue.attributes().get("Policy")?).ok()?;
    let why = policy.check(Target::queue(account, &queue.name)).err()?;
    Some(Fault::error(at.join("attributes").join("Policy"), why.message))
}
