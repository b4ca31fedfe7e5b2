//! From the sources to a configuration that is known to be sound.

use super::layers::{Layers, Sources};
use super::model::Config;
use super::{checks, prepare, routes};
use qferry_contract::Secret;
use qferry_engine::routes::Router;
use qferry_profiles::input::{Fault, Key, Problem, Severity, conform};
use qferry_profiles::{Library, LoadError};
use std::net::SocketAddr;

/// A configuration, and the profiles that its routes may name.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub config: Config,
    pub library: Library,
    /// What is allowed but probably not meant, for the log.
    pub warnings: Vec<Problem>,
}

/// As much of a configuration as could be read, and everything that is wrong with it.
pub struct Inspection {
    /// It holds placeholder values wherever `problems` has an error.
    pub config: Config,
    pub library: Library,
    pub(super) router: Router,
    pub layers: Layers,
    pub problems: Vec<Problem>,
    /// Those of `problems` that kept a card out of `library`.
    pub card_problems: Vec<Problem>,
    /// Where loading found an error.
    pub(super) faulty_keys: Vec<Key>,
}

/// Fails with every problem if any is an error.
pub fn load(sources: &Sources) -> Result<Loaded, LoadError> {
    let Inspection { config, library, problems, .. } = inspect(sources)?;
    if problems.iter().any(Problem::is_error) {
        return Err(LoadError::Invalid(problems));
    }
    Ok(Loaded { config, library, warnings: problems })
}

/// Where a running gateway's admin listener is, and its token. Only those keys have to be sound,
/// since the others may be completed by flags and secrets that the gateway alone has.
pub fn admin_access(sources: &Sources) -> Result<(SocketAddr, Option<Secret>), LoadError> {
    let Inspection { config, problems, faulty_keys, .. } = inspect(sources)?;
    let needed = ["listen", "admin_listen", "admin_token", "admin_token_file"].map(Key::of);
    if needed.iter().any(|key| faulty_keys.contains(key)) {
        return Err(LoadError::Invalid(problems));
    }
    Ok((config.admin_listen(), config.admin_token))
}

/// Fails only if there is nothing to inspect.
pub fn inspect(sources: &Sources) -> Result<Inspection, LoadError> {
    let layers = Layers::read(sources)?;
    let mut read =
        conform::<Config>(layers.merged()?, &Config::schema(), &mut |key, value, schema| {
            prepare::prepare(&layers, key, value, schema)
        });
    let trace = |faults: Vec<Fault>| faults.into_iter().map(|fault| layers.trace(fault)).collect();
    let Some(config) = read.value.take() else {
        return Err(LoadError::Invalid(trace(read.faults)));
    };

    let mut library = Library::built_in();
    let added = config.profiles_dir.as_ref().map(|folder| library.add_folder(folder));
    let card_problems = added.unwrap_or(Ok(Vec::new())).unwrap_or_else(|unreadable| {
        trace(vec![Fault::error(Key::of("profiles_dir"), unreadable.to_string())])
    });
    let router = config.router(&library);
    read.add([checks::all(&config), routes::faults(&config, &router, &layers)].concat());

    let errors = read.faults.iter().filter(|fault| fault.severity == Severity::Error);
    let faulty_keys = errors.map(|fault| fault.key.clone()).collect();
    let mut problems: Vec<Problem> = trace(read.faults);
    problems.sort_by_key(|problem| problem.line);
    problems.extend(card_problems.iter().cloned());
    Ok(Inspection { config, library, router, layers, problems, card_problems, faulty_keys })
}
