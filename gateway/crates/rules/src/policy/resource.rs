//! The queue or the topic that a call is about, and the patterns that name it.

use crate::accounts::Account;
use crate::names::split_arn_of;
use wildmatch::WildMatch;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub account: &'a Account,
    /// `sqs` or `sns`.
    pub service: &'a str,
    pub name: &'a str,
}

impl<'a> Target<'a> {
    pub fn queue(account: &'a Account, name: &'a str) -> Self {
        Self { account, service: "sqs", name }
    }

    pub fn topic(account: &'a Account, name: &'a str) -> Self {
        Self { account, service: "sns", name }
    }

    /// A pattern of a key's rules is for ARNs if it has a colon, which no name has.
    pub fn is_in_rule(&self, pattern: &str) -> bool {
        match pattern.contains(':') {
            true => self.matches_arn(pattern),
            false => WildMatch::new(pattern).matches(self.name),
        }
    }

    /// A pattern may name any alias of the account. Where the gateway has one namespace it may also
    /// name any region, such as the one that the queue came from.
    pub(super) fn matches_arn(&self, pattern: &str) -> bool {
        if pattern == "*" {
            return true;
        }
        let mut parts: Vec<&str> = pattern.split(':').collect();
        if parts.first() == Some(&"arn") {
            let region = self.account.is_only().then_some((3, self.account.region.as_str()));
            for (position, ours) in region.into_iter().chain([(1, self.account.partition())]) {
                // As in IAM, a `*` that ends a part may stand for later parts too.
                if let Some(part) = parts.get_mut(position) {
                    *part = if part.ends_with('*') { "*" } else { ours };
                }
            }
        }
        let pattern = WildMatch::new(&parts.join(":"));
        self.account
            .ids()
            .any(|id| pattern.matches(&self.account.arn_as(self.service, id, self.name)))
    }

    /// Whether a `Resource` that does not match was probably meant to: it is this one's name or
    /// URL, or its ARN under an account that the gateway does not know.
    pub(super) fn may_be_meant_by(&self, pattern: &str) -> bool {
        match split_arn_of(self.service, pattern) {
            Some((_, name)) => name == self.name,
            None if pattern.starts_with("arn:") => false,
            None => {
                let last = pattern.trim_end_matches('/').rsplit(['/', ':']).next();
                last.is_some_and(|name| WildMatch::new(name).matches(self.name))
            }
        }
    }
}

/// Whether some ARN of the service could match.
pub(super) fn is_arn_pattern(pattern: &str, service: &str) -> bool {
    let parts: Vec<&str> = pattern.splitn(6, ':').collect();
    let is_whole = parts.len() == 6 || parts.iter().any(|part| part.ends_with('*'));
    let is_of_service = parts.get(2).is_none_or(|named| WildMatch::new(named).matches(service));
    pattern == "*" || (pattern.starts_with("arn:") && is_whole && is_of_service)
}
