//! From the sources to a configuration that is known to be sound.

use super::files::Files;
use super::layers::{Layers, Sources};
use super::model::Config;
use super::schema::secrets_of;
use super::values::Values;
use super::{checks, prepare, routes};
use qferry_engine::routes::Router;
use qferry_profiles::input::{Fault, Key, Problem, Severity, conform};
use qferry_profiles::{Library, LoadError};
use serde::Deserialize;
use serde_json::Value;

/// A configuration, and the profiles that its routes may name.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub config: Config,
    pub library: Library,
    /// What is allowed but probably not meant, for the log.
    pub warnings: Vec<Problem>,
    /// What `config` was made from.
    pub(super) values: Values,
    /// The digests of the file's own values.
    pub digests: Values,
    pub files: Files,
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
    pub(super) values: Values,
    pub digests: Values,
}

impl Inspection {
    /// Starts again with another configuration, whose problems are traced to the same sources.
    pub(super) fn substitute(&mut self, config: Config, library: Library) {
        self.router = config.router(&library);
        let faults = faults_of(&config, &self.router, &self.layers);
        self.problems = faults.into_iter().map(|fault| self.layers.trace(fault)).collect();
        (self.config, self.library) = (config, library);
    }
}

/// A configuration, with the values that it was made from.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Parsed(Config, Values);

impl TryFrom<Value> for Parsed {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Ok(Self(Config::deserialize(&value)?, Values::deserialize(value)?))
    }
}

fn faults_of(config: &Config, router: &Router, layers: &Layers) -> Vec<Fault> {
    [checks::all(config), routes::faults(config, router, layers)].concat()
}

/// Fails with every problem if any is an error.
pub fn load(sources: &Sources) -> Result<Loaded, LoadError> {
    let mut files = Files::default();
    let Inspection { config, library, problems, values, digests, .. } =
        inspect_reading(sources, &mut files)?;
    if problems.iter().any(Problem::is_error) {
        return Err(LoadError::Invalid(problems));
    }
    Ok(Loaded { config, library, warnings: problems, values, digests, files })
}

/// A configuration for calling a running gateway's admin listener. Only that listener's keys have to
/// be sound, since the others may be completed by flags and secrets that the gateway alone has.
pub fn admin_access(sources: &Sources) -> Result<Config, LoadError> {
    let Inspection { config, problems, faulty_keys, .. } = inspect(sources)?;
    let needed =
        ["listen", "admin_listen", "admin_token", "admin_token_file", "admin_tls"].map(Key::of);
    if needed.iter().any(|key| faulty_keys.iter().any(|faulty| faulty.is_within(key))) {
        return Err(LoadError::Invalid(problems));
    }
    Ok(config)
}

/// Fails only if there is nothing to inspect.
pub fn inspect(sources: &Sources) -> Result<Inspection, LoadError> {
    inspect_reading(sources, &mut Files::default())
}

pub(super) fn inspect_reading(
    sources: &Sources,
    files: &mut Files,
) -> Result<Inspection, LoadError> {
    let (layers, mut secrets) = (Layers::read(sources, files)?, Vec::new());
    let mut read =
        conform::<Parsed>(layers.merged()?, &Config::schema(), &mut |key, value, schema| {
            secrets.extend(secrets_of(schema).iter().map(|name| key.join(name)));
            prepare::prepare(&layers, files, key, value, schema)
        });
    let digests = Values::digests(layers.file_values(), &secrets);
    let trace = |faults: Vec<Fault>| faults.into_iter().map(|fault| layers.trace(fault)).collect();
    let Some(Parsed(config, values)) = read.value.take() else {
        return Err(LoadError::Invalid(trace(read.faults)));
    };

    let mut library = Library::built_in();
    let added = config.profiles_dir.as_ref().map(|folder| library.add_folder(folder));
    let card_problems = added.unwrap_or(Ok(Vec::new())).unwrap_or_else(|unreadable| {
        trace(vec![Fault::error(Key::of("profiles_dir"), unreadable.to_string())])
    });
    let router = config.router(&library);
    read.add(faults_of(&config, &router, &layers));

    let errors = read.faults.iter().filter(|fault| fault.severity == Severity::Error);
    let faulty_keys = errors.map(|fault| fault.key.clone()).collect();
    let mut problems: Vec<Problem> = trace(read.faults);
    problems.sort_by_key(|problem| problem.line);
    problems.extend(card_problems.iter().cloned());
    Ok(Inspection {
        config,
        library,
        router,
        layers,
        problems,
        card_problems,
        faulty_keys,
        values,
        digests,
    })
}
