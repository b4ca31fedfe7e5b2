//! One statement of a policy: reading it, and whether it applies to a call.
//!
//! A stored statement may have flaws that a new one is refused for. A flawed part grants nothing to
//! a key, and denies whatever it was probably meant to.

use super::actions;
use super::condition::Condition;
use super::context::Request;
use super::principal::{Naming, Principal};
use serde::Deserialize;
use std::collections::BTreeMap;

/// A denial outranks an allowance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum Effect {
    Allow,
    Deny,
}

#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub sid: Option<String>,
    pub effect: Effect,
    pub principals: Element<Principal>,
    pub actions: Element<String>,
    pub resources: Element<String>,
    pub conditions: Vec<Condition>,
}

/// An element such as `Action`, or its `NotAction` twin.
#[derive(Clone, Debug)]
pub(super) struct Element<T> {
    pub listed: Vec<T>,
    pub negated: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected one value or a list of them")]
pub enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> From<OneOrMany<T>> for Vec<T> {
    fn from(values: OneOrMany<T>) -> Self {
        match values {
            OneOrMany::Many(values) => values,
            OneOrMany::One(value) => vec![value],
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Written {
    sid: Option<String>,
    effect: Effect,
    principal: Option<WrittenPrincipal>,
    not_principal: Option<WrittenPrincipal>,
    action: Option<OneOrMany<String>>,
    not_action: Option<OneOrMany<String>>,
    resource: Option<OneOrMany<String>>,
    not_resource: Option<OneOrMany<String>>,
    #[serde(default)]
    condition: BTreeMap<String, BTreeMap<String, OneOrMany<serde_json::Value>>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a principal: \"*\", or a map such as {\"AWS\": ...}")]
enum WrittenPrincipal {
    Bare(String),
    ByKind(BTreeMap<String, OneOrMany<String>>),
}

impl From<WrittenPrincipal> for Vec<Principal> {
    fn from(written: WrittenPrincipal) -> Self {
        let of_kind = |(kind, all): (String, OneOrMany<String>)| {
            Vec::from(all).into_iter().map(move |text| Principal::read(&kind, text))
        };
        match written {
            WrittenPrincipal::Bare(text) => {
                let is_service = text.ends_with(".amazonaws.com");
                vec![Principal::read(if is_service { "Service" } else { "AWS" }, text)]
            }
            WrittenPrincipal::ByKind(kinds) => kinds.into_iter().flat_map(of_kind).collect(),
        }
    }
}

impl Statement {
    pub fn read(value: serde_json::Value) -> Result<Self, String> {
        let written = Written::deserialize(value).map_err(|why| why.to_string())?;
        let mut conditions = Vec::new();
        for (operator, tests) in written.condition {
            for (key, values) in tests {
                conditions.push(Condition::read(&operator, key, values.into())?);
            }
        }
        let actions = Element::read("Action", written.action, written.not_action)?;
        let principals = Element::read("Principal", written.principal, written.not_principal)?;
        let resources = Element::read("Resource", written.resource, written.not_resource)?;
        Ok(Self {
            sid: written.sid,
            effect: written.effect,
            actions: actions.ok_or("a statement needs an Action or a NotAction")?,
            principals: principals.unwrap_or(Element { listed: Vec::new(), negated: false }),
            // The policy is the queue's own, so a statement with no resource is about it.
            resources: resources.unwrap_or(Element { listed: Vec::new(), negated: true }),
            conditions,
        })
    }

    /// Whether the element lists what callers are kept from, as a Deny's `Action` and an Allow's
    /// `NotAction` do. A misspelt entry there would let a call through.
    pub fn restricts_by<T>(&self, element: &Element<T>) -> bool {
        (self.effect == Effect::Deny) != element.negated
    }

    pub fn applies(&self, request: &Request) -> bool {
        let Request { action, target, .. } = request;
        let is_action = |pattern: &String| {
            actions::matches(pattern, action)
                || (self.restricts_by(&self.actions)
                    && actions::matches(&actions::as_meant(pattern, target.service), action))
        };
        let is_resource = |pattern: &String| {
            request.expand(pattern).is_some_and(|pattern| target.matches_arn(&pattern))
                || (self.restricts_by(&self.resources) && target.may_be_meant_by(pattern))
        };
        self.actions.covers(is_action)
            && self.resources.covers(is_resource)
            && self.is_about_caller(request)
            && self.conditions.iter().all(|condition| condition.holds(request))
    }

    fn is_about_caller(&self, Request { caller, target, .. }: &Request) -> bool {
        let Element { listed, negated } = &self.principals;
        let mut namings = listed.iter().map(|it| it.naming(caller, target.account));
        match (self.effect, negated) {
            (Effect::Deny, false) => listed.is_empty() || namings.any(|it| it != Naming::None),
            // In a `NotPrincipal`, an account's ARN exempts only its root, and not its users.
            (Effect::Deny, true) => !namings.any(|it| it == Naming::Them),
            // As on AWS, allowing the queue's own account leaves the decision to each key's rules.
            (Effect::Allow, false) => namings.any(|it| {
                it == Naming::Them
                    || (it == Naming::TheirAccount && caller.is_stranger_to(target.account))
            }),
            (Effect::Allow, true) => false,
        }
    }
}

impl<T> Element<T> {
    fn read<W: Into<Vec<T>>>(
        name: &str,
        plain: Option<W>,
        negated: Option<W>,
    ) -> Result<Option<Self>, String> {
        match (plain, negated) {
            (Some(_), Some(_)) => Err(format!("a statement has {name} or Not{name}, not both")),
            (Some(listed), None) => Ok(Some(Self { listed: listed.into(), negated: false })),
            (None, listed) => {
                Ok(listed.map(|listed| Self { listed: listed.into(), negated: true }))
            }
        }
    }

    pub fn covers(&self, matches: impl Fn(&T) -> bool) -> bool {
        self.listed.iter().any(matches) != self.negated
    }
}
