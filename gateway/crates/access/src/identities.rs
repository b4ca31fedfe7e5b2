//! The configured keys and roles, and the caller that each stands for.

use crate::roles::Roles;
use crate::sessions::Session;
use crate::settings::{Credential, Role};
use qferry_rules::caller::{Caller, Origin};
use qferry_rules::error::{Code, Result};
use qferry_rules::names::Account;
use std::collections::HashMap;

pub struct Access {
    pub account: Account,
    credentials: HashMap<String, Credential>,
    pub roles: Roles,
}

impl Access {
    pub fn new(account: Account, credentials: &[Credential], roles: &[Role]) -> Self {
        let by_id = credentials.iter().map(|key| (key.access_key_id.clone(), key.clone()));
        Self { account, credentials: by_id.collect(), roles: Roles::new(roles) }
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
            Some(key) => self.account.iam_arn(&format!("user/{}", key.access_key_id)),
            None => self.account.iam_arn("root"),
        };
        Caller {
            key_id: key.map(|key| key.access_key_id.clone()),
            ..Caller::new(principal, origin)
        }
    }

    /// A session ends early once the configuration no longer trusts its subject.
    pub fn caller_in(&self, session: Session, origin: Origin) -> Result<Caller> {
        let Session { role: name, issuer, subject, .. } = &session;
        if !self.roles.get(name).is_some_and(|it| it.issuer == *issuer && it.trusts(subject)) {
            let message = format!("The role {name} no longer trusts {subject:?}.");
            return Err(Code::AccessDenied.because(message));
        }
        let caller = Caller::new(self.account.iam_arn(&format!("role/{name}")), origin);
        Ok(Caller { key_id: Some(session.user_id()), role: Some(session.role), ..caller })
    }
}
