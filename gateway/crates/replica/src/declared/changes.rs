//! What differs between a declaration and the one that was last applied.

use qferry_control::records::Applied;
use qferry_engine::audit::{Event, Service};
use qferry_engine::catalog::Catalog;
use qferry_rules::attributes::AttributeMap;
use qferry_rules::error::{ApiError, Code, Result};
use std::collections::BTreeMap;

/// New values by name. `None` removes one.
pub type Edits = BTreeMap<String, Option<String>>;

/// What to do with a queue, a topic or a subscription to which no declaration has been applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unrecorded {
    /// It has been declared since it was made, so all of its declaration is new.
    Apply,
    /// It was just made from its declaration. Or the store kept no such records until now, and
    /// nobody can tell whether the file or a client made a difference.
    Keep,
}

#[derive(Default)]
pub struct Changes {
    pub attributes: Edits,
    pub tags: Edits,
}

impl Changes {
    pub fn between(last: Option<&Applied>, wanted: &Applied, unrecorded: Unrecorded) -> Self {
        let nothing = Applied::default();
        let last = last.unwrap_or(if unrecorded == Unrecorded::Keep { wanted } else { &nothing });
        let mut attributes = edits(&last.attributes, &wanted.attributes);
        // These follow from the name, and cannot be set.
        attributes.retain(|name, _| !matches!(name.as_str(), "FifoQueue" | "FifoTopic"));
        Self { attributes, tags: edits(&last.tags, &wanted.tags) }
    }

    pub fn of_subscription(
        last: Option<&AttributeMap>,
        wanted: &AttributeMap,
        unrecorded: Unrecorded,
    ) -> Self {
        let whole = |it: &AttributeMap| Applied { attributes: it.clone(), ..Applied::default() };
        Self::between(last.map(whole).as_ref(), &whole(wanted), unrecorded)
    }

    /// Leaves an attribute for later. `wanted` gets the last applied value, so it goes on differing.
    pub fn hold_back(&mut self, name: &str, last: Option<&Applied>, wanted: &mut Applied) {
        self.attributes.remove(name);
        wanted.attributes.remove(name);
        let last = last.and_then(|last| last.attributes.get(name));
        wanted.attributes.extend(last.map(|value| (name.into(), value.clone())));
    }

    /// The attributes as the API takes them. `unset` gives the value that undoes one.
    pub fn attribute_values<'a>(&self, unset: impl Fn(&str) -> &'a str) -> AttributeMap {
        let value = |(name, value): (&String, &Option<String>)| {
            (name.clone(), value.clone().unwrap_or_else(|| unset(name).into()))
        };
        self.attributes.iter().map(value).collect()
    }

    pub fn edit_tags(&self, tags: &mut BTreeMap<String, String>) -> Result<()> {
        for (key, value) in &self.tags {
            match value {
                Some(value) => tags.insert(key.clone(), value.clone()),
                None => tags.remove(key),
            };
        }
        if self.tags.is_empty() { Ok(()) } else { qferry_rules::tags::check(tags) }
    }

    /// Such as "set attribute DelaySeconds". It has no values.
    pub fn in_words(&self) -> Vec<String> {
        let all = [("attribute", &self.attributes), ("tag", &self.tags)];
        let each = all.into_iter().flat_map(|(noun, edits)| {
            edits.iter().map(move |(name, value)| {
                format!("{} {noun} {name}", if value.is_some() { "set" } else { "remove" })
            })
        });
        each.collect()
    }

    pub fn in_words_for(&self, subscription: &str) -> Vec<String> {
        self.in_words().iter().map(|change| format!("{change} of {subscription}")).collect()
    }
}

fn edits(last: &BTreeMap<String, String>, wanted: &BTreeMap<String, String>) -> Edits {
    let differing = last.keys().chain(wanted.keys()).filter(|it| last.get(*it) != wanted.get(*it));
    differing.map(|name| (name.clone(), wanted.get(name).cloned())).collect()
}

/// Of a URL only the host is shown, since its other parts may hold a secret.
pub fn subscription_in_words(protocol: &str, endpoint: &str) -> String {
    let host = endpoint
        .split_once("://")
        .and_then(|(_, rest)| rest.split(['/', '?', '#']).next()?.rsplit('@').next());
    format!("the {protocol} subscription to {}", host.unwrap_or(endpoint))
}

/// Why part of a declaration is not in effect, if the rest is. It is tried again later.
pub type Refusal = Option<String>;

/// A change that the resource cannot take must not keep the gateway from serving it as it is.
pub fn as_refusal(outcome: Result<Refusal>) -> Result<Refusal> {
    match outcome {
        Err(error) if error.code.is_senders_fault() => Ok(Some(error.message)),
        outcome => outcome,
    }
}

pub fn overtaken() -> ApiError {
    Code::Unavailable.because("Another replica has just applied another declaration.")
}

/// Puts what was applied to a resource in the log and the audit log.
pub fn report(catalog: &Catalog, service: Service, arn: &str, changes: &[String]) {
    if !changes.is_empty() {
        tracing::info!(resource = arn, changes = changes.join(", "), "applied a declaration");
        let resources = [arn];
        let event = Event::by_gateway(service, "ApplyDeclaration", &resources);
        catalog.backends.audit.record(&Event { changes, ..event });
    }
}
