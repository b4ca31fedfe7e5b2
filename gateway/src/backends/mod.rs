//! The configured backends.

mod link;
mod open;

pub use link::Link;
pub use open::{probe, probe_folder};

use crate::config::{self, Config};
use qferry_contract::{Error, ErrorKind, Host, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Backends(BTreeMap<String, Arc<Link>>);

impl Backends {
    /// Each gets what `lent` has, with hints and a meter of its own.
    pub fn new(config: &Config, lent: &Host) -> Self {
        let link = |(name, settings): (String, config::Backend)| {
            let link = Link::new(&name, config.routes_to(&name), settings, lent);
            (name, Arc::new(link))
        };
        Self(config.all_backends().into_iter().map(link).collect())
    }

    pub fn get(&self, name: &str) -> Result<Arc<Link>> {
        let missing = || format!("backend {name} is not in the configuration");
        self.0.get(name).cloned().ok_or_else(|| Error::new(ErrorKind::Unusable, missing()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.0.values()
    }
}
