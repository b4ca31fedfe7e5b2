//! Who makes a call.

use crate::identity::{Identity, split_principal};
use crate::names::Account;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr};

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
        let (key_id, source_topic, role, is_operator) = Default::default();
        Self { key_id, principal: principal.into(), origin, source_topic, role, is_operator }
    }

    pub fn following_a_link(origin: Origin) -> Self {
        Self::new(Self::ANONYMOUS, origin)
    }

    pub fn is_following_a_link(&self) -> bool {
        self.key_id.is_none() && self.principal == Self::ANONYMOUS
    }

    pub fn sns(topic: &str) -> Self {
        Self { source_topic: Some(topic.into()), ..Self::new(SNS_SERVICE, Self::WITHIN) }
    }

    pub fn operator() -> Self {
        Self { is_operator: true, ..Self::new("operator", Self::WITHIN) }
    }

    /// `None` for SNS itself, which belongs to no account.
    pub fn account(&self) -> Option<&str> {
        self.source_topic.is_none().then(|| split_principal(&self.principal).0)
    }

    /// Whether the caller belongs to another account than the gateway's.
    pub fn is_stranger_to(&self, home: &Account) -> bool {
        !self.is_operator && self.account().is_some_and(|id| !home.is_known_as(id))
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
