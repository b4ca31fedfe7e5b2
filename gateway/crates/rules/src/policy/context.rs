//! A call as a policy sees it, and the condition keys that it has.

use super::resource::Target;
use crate::caller::{Caller, SNS_SERVICE};
use crate::identity::Identity;

pub struct Request<'a> {
    pub caller: &'a Caller,
    /// With its service's prefix.
    pub action: &'a str,
    pub target: Target<'a>,
    /// The protocol and the endpoint that a `Subscribe` asks for.
    pub subscriber: Option<(&'a str, &'a str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    CurrentTime,
    EpochTime,
    PrincipalAccount,
    PrincipalArn,
    PrincipalIsService,
    PrincipalServiceName,
    PrincipalType,
    RequestedRegion,
    ResourceAccount,
    SecureTransport,
    SourceAccount,
    SourceArn,
    SourceIp,
    UserId,
    UserName,
    ViaService,
    SnsEndpoint,
    SnsProtocol,
}

impl Key {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "aws:currenttime" => Self::CurrentTime,
            "aws:epochtime" => Self::EpochTime,
            "aws:principalaccount" => Self::PrincipalAccount,
            "aws:principalarn" => Self::PrincipalArn,
            "aws:principalisawsservice" => Self::PrincipalIsService,
            "aws:principalservicename" | "aws:principalservicenameslist" => {
                Self::PrincipalServiceName
            }
            "aws:principaltype" => Self::PrincipalType,
            "aws:requestedregion" => Self::RequestedRegion,
            "aws:resourceaccount" => Self::ResourceAccount,
            "aws:securetransport" => Self::SecureTransport,
            "aws:sourceaccount" | "aws:sourceowner" => Self::SourceAccount,
            "aws:sourcearn" => Self::SourceArn,
            "aws:sourceip" => Self::SourceIp,
            "aws:userid" => Self::UserId,
            "aws:username" => Self::UserName,
            "aws:viaawsservice" => Self::ViaService,
            "sns:endpoint" => Self::SnsEndpoint,
            "sns:protocol" => Self::SnsProtocol,
            _ => return None,
        })
    }

    pub fn occurs_in(self, service: &str) -> bool {
        service == "sns" || !matches!(self, Self::SnsEndpoint | Self::SnsProtocol)
    }
}

impl Request<'_> {
    /// `None` if this call does not have the key.
    pub(super) fn value_of(&self, key: Key) -> Option<String> {
        let (caller, account) = (self.caller, self.target.account);
        let topic = caller.source_topic.as_deref().zip(caller.source_account.as_deref());
        Some(match key {
            Key::CurrentTime => format!("{:.0}", jiff::Timestamp::now()),
            Key::EpochTime => jiff::Timestamp::now().as_second().to_string(),
            Key::PrincipalAccount => caller.account()?.into(),
            Key::PrincipalArn => caller.account().map(|_| caller.principal.clone())?,
            Key::PrincipalIsService => topic.is_some().to_string(),
            Key::PrincipalServiceName => topic.map(|_| SNS_SERVICE)?.into(),
            Key::PrincipalType => match caller.identity()? {
                Identity::Root => "Account",
                Identity::User(_) => "User",
                Identity::Federated(_) => "FederatedUser",
                Identity::Role(_) | Identity::Session(..) => "AssumedRole",
            }
            .into(),
            Key::RequestedRegion => account.region.clone(),
            Key::ResourceAccount => account.id.clone(),
            Key::SecureTransport => caller.origin.secure.to_string(),
            Key::SourceAccount => topic?.1.id.clone(),
            Key::SourceArn => topic.map(|(name, owner)| owner.topic_arn(name))?,
            Key::SourceIp => {
                caller.account().map(|_| caller.origin.address.to_canonical().to_string())?
            }
            Key::UserId => caller.key_id.clone()?,
            Key::UserName => match caller.identity()? {
                Identity::User(name) => name.into(),
                _ => return None,
            },
            Key::ViaService => false.to_string(),
            Key::SnsEndpoint => self.subscriber?.1.into(),
            Key::SnsProtocol => self.subscriber?.0.into(),
        })
    }

    /// The queue or the topic of this gateway that the key's value is the ARN of.
    pub(super) fn named_by(&self, key: Key) -> Option<Target<'_>> {
        let account = self.target.account;
        match key {
            Key::SourceArn => Some(Target::topic(
                self.caller.source_account.as_deref()?,
                self.caller.source_topic.as_deref()?,
            )),
            Key::SnsEndpoint => {
                Some(Target::queue(account, account.name_in_arn(self.subscriber?.1)?))
            }
            _ => None,
        }
    }

    /// Fills in variables such as `${aws:username}`. As in IAM, a text whose variable has no value
    /// matches nothing.
    pub(super) fn expand<'t>(&self, text: &'t str) -> Option<std::borrow::Cow<'t, str>> {
        let mut expanded = std::borrow::Cow::Borrowed(text);
        for name in variables(text) {
            let value = self.value_of(Key::named(name)?)?;
            expanded = expanded.replacen(&format!("${{{name}}}"), &value, 1).into();
        }
        Some(expanded)
    }
}

fn variables(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// A variable in `text` that no call here has a value for.
pub(super) fn unknown_variable(text: &str) -> Option<&str> {
    variables(text).find(|name| Key::named(name).is_none())
}
