//! The `Principal` element of a policy.

use crate::accounts::Account;
use crate::caller::{Caller, SNS_SERVICE};
use crate::identity::{Identity, is_principal, split_principal};
use wildmatch::WildMatch;

/// One entry of a `Principal` or a `NotPrincipal`.
#[derive(Clone, Debug)]
pub(super) enum Principal {
    Everyone,
    /// An account, or someone in one.
    Aws(String),
    Service(String),
    /// A kind that never calls here, such as a web identity.
    Other,
    /// It is refused in a new policy, but one that is stored may have it.
    Malformed {
        kind: String,
        text: String,
    },
}

/// How closely an entry names the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Naming {
    None,
    /// It is malformed, and may have been meant for the caller.
    Perhaps,
    TheirAccount,
    Them,
}

impl Principal {
    pub fn read(kind: &str, text: String) -> Self {
        let has_wildcard = text.contains(['*', '?']);
        match kind {
            "AWS" if text == "*" => Self::Everyone,
            "AWS" if is_principal(&text) => Self::Aws(text),
            "Service" if !has_wildcard && !text.contains(':') && text.contains('.') => {
                Self::Service(text)
            }
            "Federated" | "CanonicalUser" if !has_wildcard && !is_principal(&text) => Self::Other,
            _ => Self::Malformed { kind: kind.into(), text },
        }
    }

    /// AWS shows a user or a role that was deleted by such an id, which then names nobody.
    pub fn is_deleted(&self) -> bool {
        matches!(self, Self::Malformed { kind, text }
            if kind == "AWS" && (text.starts_with("AIDA") || text.starts_with("AROA")))
    }

    /// Whether it stands for every key of the gateway's own account.
    pub fn is_all_of(&self, account: &Account) -> bool {
        match self {
            Self::Everyone => true,
            Self::Aws(arn) => {
                Identity::of(arn) == Some(Identity::Root)
                    && account.is_known_as(split_principal(arn).0)
            }
            _ => false,
        }
    }

    pub fn naming(&self, caller: &Caller, account: &Account) -> Naming {
        let (naming, applies) = match self {
            Self::Everyone => (Naming::Them, true),
            Self::Aws(arn) => return naming_by_arn(arn, caller, account),
            // Some regions and partitions have their own name for the service.
            Self::Service(name) => {
                (Naming::Them, caller.principal == SNS_SERVICE && name.starts_with("sns."))
            }
            Self::Other => (Naming::None, false),
            // A refused delivery is dropped, so a malformed stored grant still applies if it
            // plainly means SNS.
            Self::Malformed { text, .. } if caller.principal == SNS_SERVICE => {
                (Naming::Them, WildMatch::new(text).matches(SNS_SERVICE))
            }
            Self::Malformed { text, .. } => (Naming::Perhaps, may_mean(text, caller, account)),
        };
        if applies { naming } else { Naming::None }
    }
}

fn naming_by_arn(arn: &str, caller: &Caller, account: &Account) -> Naming {
    if !caller.account().is_some_and(|theirs| account.are_one(theirs, split_principal(arn).0)) {
        return Naming::None;
    }
    match (Identity::of(arn), caller.identity()) {
        (Some(Identity::Role(listed)), Some(Identity::Session(role, _))) if listed == role => {
            Naming::Them
        }
        (listed, theirs) if listed == theirs => Naming::Them,
        (Some(Identity::Root), _) => Naming::TheirAccount,
        _ => Naming::None,
    }
}

/// Whether a malformed principal may have been meant for the caller, as a key's id or as a pattern
/// of ARNs.
fn may_mean(text: &str, caller: &Caller, account: &Account) -> bool {
    let (pattern, (listed_account, listed)) = (WildMatch::new(text), split_principal(text));
    let is_their_account = caller.account().is_some_and(|it| account.are_one(it, listed_account));
    pattern.matches(&caller.principal)
        || caller.key_id.as_deref().is_some_and(|id| pattern.matches(id))
        || (is_their_account
            && (listed == "root"
                || WildMatch::new(listed).matches(split_principal(&caller.principal).1)))
}
