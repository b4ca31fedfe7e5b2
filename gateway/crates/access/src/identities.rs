//! The configured keys and roles, and the caller that each stands for.

use crate::roles::Roles;
use crate::sessions::Session;
use crate::settings::{Credential, Role};
use qferry_rules::accounts::Accounts;
use qferry_rules::caller::{Caller, Origin};
use qferry_rules::error::{Code, Result};
use std::collections::HashMap;

pub struct Access {
    pub accounts: Accounts,
    credentials: HashMap<String, Credential>,
    pub roles: Roles,
}

impl Access {
    pub fn new(accounts: Accounts, credentials: &[Credential], roles: &[Role]) -> Self {
        let by_id = credentials.iter().map(|key| (key.access_key_id.clone(), key.clone()));
        Self { credentials: by_id.collect(), roles: Roles::new(roles, &accounts), accounts }
    }

    /// With no credentials and no roles, signatures and policies are not checked.
    pub fn is_open(&self) -> bool {
        self.credentials.is_empty() && self.roles.is_empty()
    }

    pub fn credential(&self, key_id: &str) -> Option<&Credential> {
        self.credentials.get(key_id)
    }

    pub fn caller(&self, key: Option<&Credential>, origin: Origin) -> Caller {
        let principal = match key {
            Some(Credential { principal: Some(principal), .. }) => principal.clone(),
            Some(key) => self.accounts.home().iam_arn(&format!("user/{}", key.access_key_id)),
            None => self.accounts.home().iam_arn("root"),
        };
        Caller {
            key_id: key.map(|key| key.access_key_id.clone()),
            ..Caller::new(principal, origin)
        }
    }

    /// The caller on a gateway with no credentials. An access key id that is a served account's id
    /// picks that account, and any other picks the home account.
    pub fn unchecked_caller(&self, key_id: Option<&str>, origin: Origin) -> Caller {
        let picked = key_id.and_then(|id| self.accounts.find(id, None).ok());
        Caller::new(picked.unwrap_or(self.accounts.home()).iam_arn("root"), origin)
    }

    /// A session ends early once the configuration no longer trusts its subject.
    pub fn caller_in(&self, session: Session, origin: Origin) -> Result<Caller> {
        let Session { role: key, issuer, subject, .. } = &session;
        let Some(role) =
            self.roles.get(key).filter(|it| it.issuer == *issuer && it.trusts(subject))
        else {
            let message = format!("The role {key} no longer trusts {subject:?}.");
            return Err(Code::AccessDenied.because(message));
        };
        let caller = Caller::new(role.arn(&self.accounts), origin);
        Ok(Caller { key_id: Some(session.user_id()), role: Some(session.role), ..caller })
    }
}
