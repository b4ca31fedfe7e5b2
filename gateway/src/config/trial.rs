//! The configuration of a trial: one backend's account, with nothing that other gateways use.

use super::load::Loaded;
use super::model::{Config, Control};
use anyhow::{Context, anyhow};
use qferry_contract::TrialName;
use qferry_engine::routes::{Choice, LOCAL_BACKEND, Route};
use std::net::{Ipv4Addr, SocketAddr};

impl Loaded {
    /// Each backend and profile that a route can give a new queue, once.
    pub fn routed_profiles(&self) -> Vec<Choice> {
        let mut choices = self.config.router(&self.library).choices();
        choices.sort_by_key(|choice| (choice.backend.clone(), choice.card.name.clone()));
        choices.dedup_by_key(|choice| (choice.backend.clone(), choice.card.name.clone()));
        choices
    }

    /// The backend's routed profiles, each with the start of its queues' names.
    pub fn trial_profiles(&self, trial: &TrialName, backend: &str) -> Vec<(String, Choice)> {
        let own = self.routed_profiles().into_iter().filter(|choice| choice.backend == backend);
        own.enumerate().map(|(number, choice)| (format!("{trial}-{number}-"), choice)).collect()
    }

    /// It starts from the defaults, so a key that is not named here cannot reach the trial. So no
    /// declared queue, trigger or subscriber is touched, and nothing listens beyond loopback.
    pub fn trial_config(&self, trial: &TrialName, name: &str) -> anyhow::Result<Config> {
        let config = &self.config;
        let mut backend = config
            .all_backends()
            .remove(name)
            .with_context(|| format!("no backend is named {name}"))?;
        backend.settings_mut().isolate(trial).map_err(|why| anyhow!("backend {name}: {why}"))?;
        // Replicas cannot share a backend that is in one gateway's files.
        let control = config.control.clone().filter(|_| backend.settings().data_folder().is_none());
        let route = |(prefix, choice): (String, Choice)| Route {
            pattern: format!("{prefix}*"),
            profile: Some(choice.card.name.clone()),
            tolerate: choice.tolerate,
            ..Route::everything_to(name)
        };
        let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        Ok(Config {
            listen: on_loopback(config.listen.port()),
            admin_listen: Some(on_loopback(0)),
            data_dir: Some(config.data_dir().join(trial.as_str())),
            control: control.map(|it| Control { schema: format!("{trial}_control"), ..it }),
            backends: (name != LOCAL_BACKEND).then(|| (name.into(), backend)).into_iter().collect(),
            routes: self.trial_profiles(trial, name).into_iter().map(route).collect(),
            limits: config.limits.clone(),
            ..Config::default()
        })
    }
}
