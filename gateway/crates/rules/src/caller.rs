//! Who makes a call.

use crate::accounts::{Account, Accounts};
use crate::error::{Result, invalid};
use crate::identity::{Identity, split_principal};
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

pub(crate) const SNS_SERVICE: &str = "sns.amazonaws.com";

/// Where a call comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub address: IpAddr,
    /// The client used TLS.
    pub secure: bool,
}

/// This is a stored format: a redrive task keeps its caller, and goes on acting as them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    /// `None` on a gateway with no credentials. For a role, its name and its session's.
    pub key_id: Option<String>,
    pub principal: String,
    pub origin: Origin,
    /// The topic that SNS is delivering from, if SNS is the caller.
    #[serde(default)]
    pub source_topic: Option<String>,
    /// The account and the region of that topic.
    #[serde(skip)]
    pub source_account: Option<Arc<Account>>,
    /// The region that the request was signed for. It is read only where `[[accounts]]` is set.
    #[serde(skip)]
    pub region: Option<String>,
    #[serde(default)]
    pub role: Option<String>,
    /// The call came through the admin listener, and no rule or policy binds it.
    #[serde(default)]
    pub is_operator: bool,
}

impl Caller {
    const ANONYMOUS: &str = "anonymous";
    const WITHIN: Origin = Origin { address: IpAddr::V4(Ipv4Addr::UNSPECIFIED), secure: true };

    pub fn new(principal: impl Into<String>, origin: Origin) -> Self {
        let (key_id, source_topic, source_account, region, role, is_operator) = Default::default();
        Self {
            key_id,
            principal: principal.into(),
            origin,
            source_topic,
            source_account,
            region,
            role,
            is_operator,
        }
    }

    pub fn following_a_link(origin: Origin) -> Self {
        Self::new(Self::ANONYMOUS, origin)
    }

    pub fn is_following_a_link(&self) -> bool {
        self.key_id.is_none() && self.principal == Self::ANONYMOUS
    }

    pub fn sns(account: &Arc<Account>, topic: &str) -> Self {
        let (source_topic, source_account) = (Some(topic.into()), Some(Arc::clone(account)));
        Self { source_topic, source_account, ..Self::new(SNS_SERVICE, Self::WITHIN) }
    }

    pub fn operator() -> Self {
        Self { is_operator: true, ..Self::new("operator", Self::WITHIN) }
    }

    /// `None` for SNS itself, which belongs to no account.
    pub fn account(&self) -> Option<&str> {
        self.source_topic.is_none().then(|| split_principal(&self.principal).0)
    }

    /// Whether the caller belongs to another account than `owner`.
    pub fn is_stranger_to(&self, owner: &Account) -> bool {
        !self.is_operator && self.account().is_some_and(|id| !owner.is_known_as(id))
    }

    /// The account and the region of a call that names no account. A caller whose own account is not
    /// served calls on the home account, as a stranger.
    pub fn namespace<'a>(&self, accounts: &'a Accounts) -> Result<&'a Arc<Account>> {
        let own = self.account().filter(|id| accounts.find(id, None).is_ok());
        let found = accounts.find(own.unwrap_or(&accounts.home().id), self.region.as_deref());
        found.map_err(|why| invalid(format!("The call is for a region that is not served: {why}.")))
    }

    pub(crate) fn identity(&self) -> Option<Identity<'_>> {
        match (Identity::of(&self.principal)?, &self.role, &self.key_id) {
            (Identity::Role(role), Some(_), Some(user_id)) => {
                Some(Identity::Session(role, user_id.split_once(':')?.1))
            }
            (identity, ..) => Some(identity),
        }
    }
}
