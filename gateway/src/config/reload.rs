//! From a running configuration and its changed files to the configuration that replaces it.

use super::files::Files;
use super::layers::Sources;
use super::load::{Inspection, Loaded, inspect_reading};
use super::model::Config;
use anyhow::{anyhow, ensure};
use qferry_profiles::LoadError;
use qferry_profiles::input::Problem;

pub struct Reload {
    /// The new values of the keys that can change, and the running values of the others.
    pub loaded: Loaded,
    pub changed: Vec<String>,
    pub needing_restart: Vec<String>,
}

impl Reload {
    /// `files` is told of each file that is read, even if this fails. It blocks.
    pub fn read(running: &Loaded, sources: &Sources, files: &mut Files) -> anyhow::Result<Self> {
        let mut next = inspect_reading(sources, files)?;
        if next.problems.iter().any(Problem::is_error) {
            return Err(LoadError::Invalid(next.problems).into());
        }
        let (was, is) = (&running.config, &next.config);
        ensure!(was.is_open() || !is.is_open(), "removing the last credential needs a restart");
        ensure!(
            was.admin_token.is_none() || is.admin_token.is_some(),
            "removing admin_token needs a restart"
        );
        let values = running.values.after_reloading(&next.values);
        let digests = running.digests.after_reloading(&next.digests);
        let (changed, needing_restart) =
            (running.values.differences(&values), values.differences(&next.values));
        let config: Config = serde_json::from_value(values.0.clone().into())
            .map_err(|_| anyhow!("the new values cannot be combined with the running ones"))?;

        // The file is sound by itself, but it may rely on a key that needs a restart.
        let (warnings, mut errors): (Vec<_>, Vec<_>) =
            problems_with(&mut next, &config, running).into_iter().partition(|it| !it.is_error());
        if !errors.is_empty() {
            // A start is less strict than `validate`. What it let pass must not block every reload.
            let known = problems_with(&mut next, &running.config, running);
            errors.retain(|error| known.iter().all(|known| known.message != error.message));
        }
        let hint = match needing_restart.join(", ") {
            keys if keys.is_empty() => keys,
            keys => format!("\nA restart is needed for {keys}."),
        };
        ensure!(errors.is_empty(), "{}{hint}", LoadError::Invalid(errors));

        let (library, files) = (running.library.clone(), files.clone());
        let loaded = Loaded { config, library, warnings, values, digests, files };
        Ok(Self { loaded, changed, needing_restart })
    }
}

/// Everything that `validate` finds in `config`, given the cards that the gateway runs with.
fn problems_with(inspection: &mut Inspection, config: &Config, running: &Loaded) -> Vec<Problem> {
    inspection.substitute(config.clone(), running.library.clone());
    inspection.check_further();
    std::mem::take(&mut inspection.problems)
}
