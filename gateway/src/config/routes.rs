//! Routes: which backend and profile a new queue gets.

use super::{Backend, Config, LOCAL_BACKEND, Layers, Route};
use qferry_profiles::input::{Fault, Key, did_you_mean};
use qferry_profiles::{BackendKind, Card, Demand, Library, QueueType, Tolerance, admit};
use std::sync::Arc;
use wildmatch::WildMatch;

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

/// The first route that matches decides. With no routes at all, every queue goes to `local`.
pub fn choose(
    config: &Config,
    library: &Library,
    queue_name: &str,
    queue_type: QueueType,
) -> Result<Choice, Unroutable> {
    let implied = config.routes.is_empty().then(|| Route {
        pattern: "*".into(),
        backend: LOCAL_BACKEND.into(),
        profile: None,
        tolerate: Vec::new(),
    });
    let mut routes = config.routes.iter().chain(&implied);
    let route = routes
        .find(|route| WildMatch::new(&route.pattern).matches(queue_name))
        .ok_or_else(|| Unroutable::NoMatch(queue_name.into()))?;
    let card = card_of(config, library, route, queue_type).map_err(|reason| {
        Unroutable::Refused { queue: queue_name.into(), pattern: route.pattern.clone(), reason }
    })?;
    Ok(Choice { backend: route.backend.clone(), card, tolerate: route.tolerate.clone() })
}

/// Where a queue would be on `backend`. A route that leads its name there lends its settings.
pub fn on_backend(
    config: &Config,
    library: &Library,
    queue_name: &str,
    queue_type: QueueType,
    backend: &str,
    profile: Option<&str>,
) -> Result<Choice, String> {
    let leads_there = |route: &&Route| {
        route.backend == backend && WildMatch::new(&route.pattern).matches(queue_name)
    };
    let found = config.routes.iter().find(leads_there);
    let route = Route {
        pattern: queue_name.into(),
        backend: backend.into(),
        profile: profile.map(str::to_owned).or(found.and_then(|route| route.profile.clone())),
        tolerate: found.map(|route| route.tolerate.clone()).unwrap_or_default(),
    };
    check_profile(config, library, &route, Some(kind_of(config, &route)?))?;
    let card = card_of(config, library, &route, queue_type)?;
    Ok(Choice { backend: route.backend, card, tolerate: route.tolerate })
}

fn card_of(
    config: &Config,
    library: &Library,
    route: &Route,
    queue_type: QueueType,
) -> Result<Arc<Card>, String> {
    let kind = kind_of(config, route)?;
    let card = match &route.profile {
        Some(name) => library.find(name)?,
        None => (library.iter())
            .filter(|card| card.backend == kind && card.queue_type == queue_type)
            .find(|card| is_served(config, route, card))
            .ok_or_else(|| format!("a {kind} backend has no profile for {queue_type} queues"))?,
    };
    admit(card, &route.tolerate, Demand::QueueType(queue_type)).map_err(|no| no.to_string())?;
    Ok(Arc::clone(card))
}

fn is_served(config: &Config, route: &Route, card: &Card) -> bool {
    let settings = config.backends.get(&route.backend).map(Backend::settings);
    settings.is_none_or(|settings| settings.serves(card.mapping()))
}

fn kind_of(config: &Config, route: &Route) -> Result<BackendKind, String> {
    config.kind_of(&route.backend).ok_or_else(|| {
        let names = config.backends.keys().map(String::as_str).chain([LOCAL_BACKEND]);
        let hint = did_you_mean(&route.backend, names);
        format!("there is no backend named {:?}{hint}", route.backend)
    })
}

/// What is wrong with each route by itself.
pub(super) fn faults(config: &Config, library: &Library, layers: &Layers) -> Vec<Fault> {
    const TIED_TO_ONE_DISK: &str = "with [control] set, replicas share their queues, but a \
                                    queue in SQLite is served only by the replica that has its folder";
    let mut faults = Vec::new();
    if config.control.is_some() && config.routes.is_empty() {
        let message =
            format!("there are no routes, so every queue goes to SQLite; {TIED_TO_ONE_DISK}");
        faults.push(Fault::warning(Key::of("control"), message));
    }
    let all = config.all_backends();
    let is_embedded =
        |name| all.get::<str>(name).is_some_and(|it| it.settings().data_folder().is_some());
    for (index, route) in config.routes.iter().enumerate() {
        let key = Key::of("routes").join(index);
        let kind = kind_of(config, route);
        match &kind {
            Ok(_) if config.control.is_some() && is_embedded(&route.backend) => {
                faults.push(Fault::warning(key.join("backend"), TIED_TO_ONE_DISK));
            }
            // A backend that was written wrongly has had its own report.
            Err(message) if !layers.mentions(&Key::of("backends").join(&route.backend)) => {
                faults.push(Fault::error(key.join("backend"), message));
            }
            _ => {}
        }
        if let Err(message) = check_profile(config, library, route, kind.ok()) {
            faults.push(Fault::error(key.join("profile"), message));
        }
    }
    faults
}

fn check_profile(
    config: &Config,
    library: &Library,
    route: &Route,
    kind: Option<BackendKind>,
) -> Result<(), String> {
    let Some(name) = &route.profile else { return Ok(()) };
    let card = library.find(name)?;
    let needed = card.backend;
    if !Backend::BUILT.contains(&needed) {
        return Err(format!("profile `{name}` {}", Backend::not_built(needed)));
    }
    match kind {
        Some(kind) if kind != needed => Err(format!(
            "profile `{name}` needs a {needed} backend, and `{}` is {kind}",
            route.backend
        )),
        _ if !is_served(config, route, card) => {
            Err(format!("profile `{name}` needs another broker than that of `{}`", route.backend))
        }
        _ => Ok(()),
    }
}
