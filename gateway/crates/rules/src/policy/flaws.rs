//! Why a statement would not do here what it says. A policy with such a statement cannot be set.

use super::actions;
use super::context::unknown_variable;
use super::principal::Principal;
use super::resource::{Target, is_arn_pattern};
use super::statement::{Effect, Statement};

impl Statement {
    pub(super) fn flaw(&self, target: Target) -> Option<String> {
        self.flaw_in_principals()
            .or_else(|| self.flaw_in_actions(target.service))
            .or_else(|| self.flaw_in_resources(target))
            .or_else(|| self.flaw_in_conditions(target))
    }

    fn flaw_in_principals(&self) -> Option<String> {
        let principals = &self.principals;
        if self.effect == Effect::Allow && principals.negated {
            return Some("NotPrincipal is for a Deny only".into());
        } else if self.effect == Effect::Deny && principals.listed.is_empty() {
            return Some("a Deny needs a Principal".into());
        }
        let counts = |it: &&Principal| self.restricts_by(principals) || !it.is_deleted();
        principals.listed.iter().filter(counts).find_map(|principal| match principal {
            Principal::Malformed { kind, text } => Some(format!(
                "{text:?} is no principal of the kind {kind}. Name \"*\", an account, a service, or \
                 the ARN of one user, role or session, with no wildcard"
            )),
            _ => None,
        })
    }

    /// An unknown action is harmless where it would grant, and AWS accepts it there.
    fn flaw_in_actions(&self, service: &str) -> Option<String> {
        let listed = &self.actions.listed;
        if !self.restricts_by(&self.actions) {
            return None;
        } else if listed.is_empty() {
            return Some("it lists no action".into());
        }
        let holds = |pattern: &str| {
            let meant = actions::as_meant(pattern, service);
            actions::covers_any(pattern, service)
                || (actions::covers_any(&meant, service)
                    && listed.iter().any(|other| actions::matches(other, &meant)))
        };
        let unknown = listed.iter().find(|pattern| !holds(pattern))?;
        Some(format!(
            "{unknown:?} is no action that this policy decides. An action starts with {service}:, \
             and a batch goes by its single form"
        ))
    }

    fn flaw_in_resources(&self, target: Target) -> Option<String> {
        let (listed, service) = (&self.resources.listed, target.service);
        // A grant for another service's ARN is harmless, as in a policy that several resources share.
        let is_sound = |it: &str| {
            is_arn_pattern(it, service)
                || (it.starts_with("arn:") && !self.restricts_by(&self.resources))
        };
        if let Some(other) = listed.iter().find(|it| !is_sound(it)) {
            return Some(format!("the resource {other:?} is not \"*\" or an ARN of {service}"));
        } else if !self.restricts_by(&self.resources)
            || listed.iter().any(|it| target.matches_arn(it))
        {
            return None;
        } else if listed.is_empty() && self.effect == Effect::Deny {
            return Some("it lists no resource".into());
        } else if let Some(name) = listed.iter().find_map(|it| unknown_variable(it)) {
            return Some(format!("the variable ${{{name}}} has no value here"));
        }
        let near = listed.iter().find(|it| !it.contains("${") && target.may_be_meant_by(it))?;
        Some(format!("the resource {near:?} is not in {}", target.account.in_words()))
    }

    fn flaw_in_conditions(&self, target: Target) -> Option<String> {
        if self.effect == Effect::Allow {
            return None;
        }
        let principals = &self.principals;
        let binds_all =
            principals.negated || principals.listed.iter().any(|it| it.is_all_of(target.account));
        self.conditions.iter().find_map(|condition| {
            let result = match condition.unknown_key(target.service) {
                Some(key) if !condition.when_absent => (key, "never apply"),
                Some(key) if binds_all => (key, "lock everyone out"),
                _ => return condition.flaw(),
            };
            Some(format!(
                "no request here has the condition key {}, so this Deny would {}",
                result.0, result.1
            ))
        })
    }
}
