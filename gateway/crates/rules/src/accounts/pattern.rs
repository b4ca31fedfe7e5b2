//! How an operator names several queues or topics at once.

use super::{Accounts, FullName};
use wildmatch::WildMatch;

/// A name or an ARN, in which `*` stands for any text and `?` for one character.
///
/// A pattern with no colon matches names in every account and region. A plain name is at home.
pub struct Pattern {
    text: String,
    glob: WildMatch,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), glob: WildMatch::new(text) }
    }

    pub fn is_wildcard(&self) -> bool {
        self.text.contains(['*', '?'])
    }

    /// `service` is `sqs` or `sns`.
    pub fn matches(&self, accounts: &Accounts, service: &str, name: &FullName) -> bool {
        if !self.is_wildcard() {
            let found = accounts.resolve(service, &self.text);
            return found.is_ok_and(|(account, short)| {
                short == name.short() && account.prefix(service) == name.prefix()
            });
        } else if !self.text.contains(':') {
            return self.glob.matches(name.short());
        }
        let account = accounts.of(name);
        account.ids().any(|id| self.glob.matches(&account.arn_as(service, id, name.short())))
    }
}
