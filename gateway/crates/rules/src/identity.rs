//! The ARNs that name a caller.

use crate::names::is_account_id;

/// Who an ARN names within its account. A path, as in `role/team/worker`, is no part of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Identity<'a> {
    Root,
    User(&'a str),
    Federated(&'a str),
    Role(&'a str),
    /// A role, and the name of one of its sessions.
    Session(&'a str, &'a str),
}

impl<'a> Identity<'a> {
    pub fn of(principal: &'a str) -> Option<Self> {
        if is_account_id(principal) {
            return Some(Self::Root);
        }
        let mut parts = principal.splitn(6, ':');
        let [Some("arn"), _, Some(service), Some(""), Some(account), Some(rest)] =
            std::array::from_fn(|_| parts.next())
        else {
            return None;
        };
        let (kind, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (before, name) = path.rsplit_once('/').unwrap_or(("", path));
        match (service, kind) {
            _ if !is_account_id(account) => None,
            ("iam", _) if rest == "root" => Some(Self::Root),
            _ if name.is_empty() => None,
            ("iam", "user") => Some(Self::User(name)),
            ("iam", "role") => Some(Self::Role(name)),
            ("sts", "federated-user") => Some(Self::Federated(name)),
            ("sts", "assumed-role") if !before.is_empty() => Some(Self::Session(before, name)),
            _ => None,
        }
    }
}

/// The account and the rest of an IAM ARN. A bare account id stands for its root.
pub fn split_principal(principal: &str) -> (&str, &str) {
    let mut parts = principal.splitn(6, ':').skip(4);
    (parts.next().unwrap_or(principal), parts.next().unwrap_or("root"))
}

/// Whether `text` names one account, user, role or session.
pub fn is_principal(text: &str) -> bool {
    !text.contains(['*', '?']) && Identity::of(text).is_some()
}
