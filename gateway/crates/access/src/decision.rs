//! Whether a call is allowed. This follows the IAM User Guide's "Policy evaluation logic", with a
//! key's rules in the place of its identity policy.

#[cfg(test)]
mod tests;

use crate::identities::Access;
use qferry_rules::accounts::Account;
use qferry_rules::caller::Caller;
use qferry_rules::error::{ApiError, Code, Result};
use qferry_rules::identity::split_principal;
use qferry_rules::policy::actions::{self, in_full};
use qferry_rules::policy::{Effect, Policy, Request, Target};
use wildmatch::WildMatch;

/// What counts as an Allow in the policy, beside its own statements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    None,
    /// The operator declared this delivery, or the caller's account made this subscription.
    Implied,
}

/// Terraform tells a denial from other errors by these words.
fn denial(caller: &Caller, action: &str, resource: &str, why: &str) -> ApiError {
    let principal = &caller.principal;
    Code::AccessDenied
        .because(format!("{principal} is not authorized to perform {action} on {resource}: {why}."))
}

impl Access {
    fn exempts(&self, caller: &Caller) -> bool {
        self.is_open() || caller.is_operator
    }

    /// Name an SNS action with its prefix, as `sns:Publish`, and an SQS action without one.
    pub fn authorize(
        &self,
        caller: &Caller,
        action: &str,
        account: &Account,
        name: &str,
        policy: Option<&Policy>,
    ) -> Result<()> {
        if self.exempts(caller) {
            return Ok(());
        }
        let action = &in_full(action);
        let service = action.split(':').next().unwrap_or_default();
        let target = Target { account, service, name };
        self.decide(&Request { caller, action, target, subscriber: None }, policy, Grant::None)
    }

    /// A Deny in the policy always wins. Otherwise a caller of the gateway's own account needs an
    /// Allow from either its key's rules or the policy, and a caller of another account needs both.
    pub fn decide(&self, request: &Request, policy: Option<&Policy>, grant: Grant) -> Result<()> {
        let Request { caller, action, target, .. } = request;
        if self.exempts(caller) {
            return Ok(());
        }
        let effect = policy.and_then(|policy| policy.effect_on(request));
        let is_granted = effect == Some(Effect::Allow) || grant == Grant::Implied;
        let rules_allow = || self.rules_allow(caller, action, |it| target.is_in_rule(it));
        let why = match caller.is_stranger_to(target.account) {
            _ if effect == Some(Effect::Deny) => "its policy denies it",
            true if actions::is_owners_only(action) => "only the account that owns it may",
            true if !is_granted => "another account needs its policy to allow it",
            true if !rules_allow() => "another account also needs the key's rules to allow it",
            false if !is_granted && !rules_allow() => {
                "neither the key's rules nor its policy allow it"
            }
            _ => return Ok(()),
        };
        Err(denial(caller, action, target.name, why))
    }

    /// Whoever names a dead-letter queue can put messages there. So they must be allowed to send
    /// to it, or be able to give themselves that permission.
    pub fn authorize_dead_letters(
        &self,
        caller: &Caller,
        target: Target,
        policy: Option<&Policy>,
    ) -> Result<()> {
        let send = Request { caller, action: "sqs:SendMessage", target, subscriber: None };
        let administers = self
            .authorize(caller, "SetQueueAttributes", target.account, target.name, policy)
            .is_ok();
        let grant = if administers { Grant::Implied } else { Grant::None };
        self.decide(&send, policy, grant)
            .map_err(|why| why.code.because(format!("RedrivePolicy: {why}")))
    }

    /// A subscription that the operator declared needs no grant in the queue's policy.
    pub fn authorize_delivery(
        &self,
        sns: &Caller,
        target: Target,
        policy: Option<&Policy>,
        is_declared: bool,
    ) -> Result<()> {
        let send = Request { caller: sns, action: "sqs:SendMessage", target, subscriber: None };
        self.decide(&send, policy, if is_declared { Grant::Implied } else { Grant::None })
    }

    /// Decides on a function or a stream that the gateway will call with its own AWS key. The
    /// gateway holds no policy for such a resource, so the caller's own rules must allow the
    /// action.
    pub fn authorize_outside(&self, caller: &Caller, action: &str, arn: &str) -> Result<()> {
        self.authorize_outside_as(caller, action, arn, None)
    }

    /// As [`Self::authorize_outside`], for a function that rules may also know by its declared `name`.
    pub fn authorize_outside_as(
        &self,
        caller: &Caller,
        action: &str,
        arn: &str,
        name: Option<&str>,
    ) -> Result<()> {
        let covers = |it: &str| {
            let subject = if it.contains(':') { Some(arn) } else { name };
            it == "*" || subject.is_some_and(|subject| WildMatch::new(it).matches(subject))
        };
        // A further account may use that key only for its own functions and streams.
        let owner =
            self.accounts.find(split_principal(arn).0, None).unwrap_or(self.accounts.home());
        let why = match caller.is_stranger_to(self.accounts.home()) && caller.is_stranger_to(owner)
        {
            _ if self.exempts(caller) => return Ok(()),
            true => "the gateway's own key does not act for another account",
            false if self.rules_allow(caller, action, covers) => return Ok(()),
            false => {
                "the gateway would call it with its own key, and the caller's rules do not allow that"
            }
        };
        Err(denial(caller, action, arn, why))
    }

    /// For an action that no policy can grant, on something of `account`. A rule must cover one of
    /// the `targets`.
    pub fn authorize_own(
        &self,
        caller: &Caller,
        action: &str,
        account: &Account,
        targets: &[Target],
    ) -> Result<()> {
        let covers = |pattern: &str| targets.iter().any(|target| target.is_in_rule(pattern));
        let why = match caller.is_stranger_to(account) {
            _ if self.exempts(caller) => return Ok(()),
            true => "only the account that owns it may",
            false if self.rules_allow(caller, action, covers) => return Ok(()),
            false => "the key's rules do not allow it",
        };
        Err(denial(caller, action, targets.first().map_or("it", |target| target.name), why))
    }

    /// The queues or topics that a list may show this caller. Fails if there can be none.
    pub fn listable<'a>(
        &'a self,
        caller: &'a Caller,
        action: &'a str,
        account: &'a Account,
    ) -> Result<impl Fn(&str) -> bool + 'a> {
        let why = match caller.is_stranger_to(account) {
            false
                if self.exempts(caller) || self.rules_allow(caller, &in_full(action), |_| true) =>
            {
                return Ok(move |name: &str| {
                    self.authorize(caller, action, account, name, None).is_ok()
                });
            }
            false => "the key's rules do not allow it",
            true => "only that account may",
        };
        Err(denial(caller, &in_full(action), &format!("account {}", account.id), why))
    }

    fn rules_allow(&self, caller: &Caller, action: &str, covers: impl Fn(&str) -> bool) -> bool {
        let allow = match (&caller.role, &caller.key_id) {
            (Some(name), _) => self.roles.get(name).map(|role| &role.allow),
            (None, id) => id.as_deref().and_then(|id| self.credential(id)).map(|key| &key.allow),
        };
        let Some(allow) = allow else { return false };
        allow.as_ref().is_none_or(|rules| {
            rules.iter().any(|rule| {
                rule.actions.iter().any(|pattern| actions::matches(pattern, action))
                    && rule.resources.iter().any(|pattern| covers(pattern))
            })
        })
    }
}
