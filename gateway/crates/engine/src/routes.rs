//! Routes: which backend and profile a new queue gets.

use qferry_contract::Settings;
use qferry_profiles::input::did_you_mean;
use qferry_profiles::{BackendKind, Card, Demand, Library, QueueType, Tolerance, admit};
use qferry_rules::accounts::{Account, Accounts, FullName};
use qferry_rules::names::queue_type;
use schemars::JsonSchema;
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use wildmatch::WildMatch;

/// The backend that always exists: SQLite in the data folder.
pub const LOCAL_BACKEND: &str = "local";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// A pattern of queue names: `*` stands for any text, `?` for one character.
    #[serde(rename = "match")]
    #[schemars(length(min = 1))]
    pub pattern: String,
    /// Limits the route to the queues of this account. Default: every account.
    pub account: Option<String>,
    /// Limits the route to the queues of this region. Default: every region.
    pub region: Option<String>,
    /// The name of a backend, or `local`.
    pub backend: String,
    /// Default: the backend kind's own, by queue type.
    pub profile: Option<String>,
    /// Departures from SQS that these queues accept.
    #[serde(default)]
    pub tolerate: Vec<Tolerance>,
}

impl Route {
    pub fn everything_to(backend: &str) -> Self {
        let (account, region, profile, tolerate) = Default::default();
        Self { pattern: "*".into(), account, region, backend: backend.into(), profile, tolerate }
    }

    pub fn applies_in(&self, account: &Account) -> bool {
        self.account.as_deref().is_none_or(|id| account.is_known_as(id))
            && self.region.as_deref().is_none_or(|region| account.region == region)
    }
}

/// Whether these routes can place a new queue on `backend`.
pub fn leads_to(routes: &[Route], backend: &str) -> bool {
    or_to_local(routes).iter().any(|route| route.backend == backend)
}

/// With no routes at all, every queue goes to `local`.
fn or_to_local(routes: &[Route]) -> Cow<'_, [Route]> {
    if routes.is_empty() { vec![Route::everything_to(LOCAL_BACKEND)].into() } else { routes.into() }
}

/// One of the configured backends.
#[derive(Clone)]
pub struct BackendSettings {
    pub kind: BackendKind,
    pub settings: Arc<dyn Settings>,
}
/// Where a new queue goes.
#[derive(Clone, Debug)]
pub struct Choice {
    pub backend: String,
    pub card: Arc<Card>,
    pub tolerate: Vec<Tolerance>,
}

/// Why a queue has nowhere to go.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unroutable {
    #[error("no route matches the queue name {0}")]
    NoMatch(String),
    #[error("queue {queue} matches the route {pattern:?}, but {reason}")]
    Refused { queue: String, pattern: String, reason: String },
}

pub struct Router {
    pub accounts: Accounts,
    pub routes: Vec<Route>,
    /// By name, `local` included.
    pub backends: BTreeMap<String, BackendSettings>,
    pub library: Library,
    /// Why a kind of backend has no adapter in this program, or `None` if it has one.
    pub missing_adapter: fn(BackendKind) -> Option<String>,
}

impl Router {
    /// The first route that matches decides.
    pub fn choose(&self, queue: &FullName) -> Result<Choice, Unroutable> {
        let routes = or_to_local(&self.routes);
        let route = routes.iter().find(|route| self.matches(route, queue));
        let route = route.ok_or_else(|| Unroutable::NoMatch(queue.to_string()))?;
        self.follow(route, queue_type(queue.short())).map_err(|reason| Unroutable::Refused {
            queue: queue.to_string(),
            pattern: route.pattern.clone(),
            reason,
        })
    }

    /// What each route gives each type of queue that its pattern can match.
    pub fn choices(&self) -> Vec<Choice> {
        let of_route = |route: &Route| {
            let is_fifo = route.pattern.ends_with(".fifo");
            let either = route.pattern.ends_with(['*', '?']);
            let types = [(QueueType::Classic, !is_fifo), (QueueType::Fifo, is_fifo || either)];
            let matched = types.into_iter().filter(|(_, can_match)| *can_match);
            Vec::from_iter(matched.filter_map(|(wanted, _)| self.follow(route, wanted).ok()))
        };
        or_to_local(&self.routes).iter().flat_map(of_route).collect()
    }

    /// Where a queue would be on `backend`. If a route leads it there, that route's settings apply.
    pub fn on_backend(
        &self,
        queue: &FullName,
        backend: &str,
        profile: Option<&str>,
    ) -> Result<Choice, String> {
        let leads_there = |route: &&Route| route.backend == backend && self.matches(route, queue);
        let found = self.routes.iter().find(leads_there);
        let route = Route {
            profile: profile.map(str::to_owned).or(found.and_then(|route| route.profile.clone())),
            tolerate: found.map(|route| route.tolerate.clone()).unwrap_or_default(),
            ..Route::everything_to(backend)
        };
        self.backend(backend)?;
        self.check_profile(&route)?;
        self.follow(&route, queue_type(queue.short()))
    }

    pub fn backend(&self, name: &str) -> Result<&BackendSettings, String> {
        self.backends.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.backends.keys().map(String::as_str));
            format!("there is no backend named {name:?}{hint}")
        })
    }

    /// Fails if the route names a profile that its backend cannot serve.
    pub fn check_profile(&self, route: &Route) -> Result<(), String> {
        let Some(name) = &route.profile else { return Ok(()) };
        let (card, backend) = (self.library.find(name)?, &route.backend);
        if let Some(why) = (self.missing_adapter)(card.backend) {
            return Err(format!("profile `{name}` {why}"));
        }
        match self.backends.get(backend) {
            Some(BackendSettings { kind, .. }) if *kind != card.backend => Err(format!(
                "profile `{name}` needs a {} backend, and `{backend}` is {kind}",
                card.backend
            )),
            Some(BackendSettings { settings, .. }) if !settings.serves(card.mapping()) => {
                Err(format!("profile `{name}` needs another broker than that of `{backend}`"))
            }
            _ => Ok(()),
        }
    }

    fn matches(&self, route: &Route, queue: &FullName) -> bool {
        WildMatch::new(&route.pattern).matches(queue.short())
            && route.applies_in(&self.accounts.of(queue))
    }

    fn follow(&self, route: &Route, wanted: QueueType) -> Result<Choice, String> {
        let BackendSettings { kind, settings } = self.backend(&route.backend)?;
        let card = match &route.profile {
            Some(name) => self.library.find(name)?,
            None => (self.library.of_kind(*kind))
                .find(|card| card.queue_type == wanted && settings.serves(card.mapping()))
                .ok_or_else(|| format!("a {kind} backend has no profile for {wanted} queues"))?,
        };
        admit(card, &route.tolerate, Demand::QueueType(wanted)).map_err(|no| no.to_string())?;
        let (backend, tolerate) = (route.backend.clone(), route.tolerate.clone());
        Ok(Choice { backend, card: Arc::clone(card), tolerate })
    }
}
