//! What `validate` and a reload look for beyond what loading does.

use super::load::Inspection;
use super::unreachable_routes::unreachable_routes;
use qferry_access::issuer;
use qferry_profiles::input::{Fault, Key, read_text};

impl Inspection {
    /// Adds the problems of routes taken together, of declared queues, topics and triggers, and of key files.
    pub fn check_further(&mut self) {
        let routes = unreachable_routes(&self.config, &self.library);
        self.add(
            [
                routes,
                self.declared_queues(),
                self.declared_topics(),
                self.declared_triggers(),
                self.tls_files(),
            ]
            .concat(),
        );
        self.add(self.jwks_files());
    }

    /// Adds faults, except those about a placeholder that stands for a value that was reported
    /// already.
    pub fn add(&mut self, faults: Vec<Fault>) {
        let new = faults.into_iter().filter(|fault| !self.is_stand_in(&fault.key));
        let new: Vec<_> = new.map(|fault| self.layers.trace(fault)).collect();
        self.problems.extend(new);
        self.problems.sort_by_key(|problem| {
            (self.card_problems.contains(problem), problem.source.clone(), problem.line)
        });
    }

    /// Whether loading found no error at the key, inside it or around it.
    pub fn is_sound(&self, key: &Key) -> bool {
        !self.is_stand_in(key) && !self.faulty_keys.iter().any(|faulty| faulty.is_within(key))
    }

    fn is_stand_in(&self, key: &Key) -> bool {
        self.faulty_keys.iter().any(|faulty| key.is_within(faulty))
    }

    fn jwks_files(&self) -> Vec<Fault> {
        let faults = self.config.roles.iter().enumerate().filter_map(|(index, role)| {
            let why = issuer::keys_in_file(role.jwks_file.as_ref()?).err()?;
            Some(Fault::error(Key::of("roles").join(index).join("jwks_file"), why.to_string()))
        });
        faults.collect()
    }

    fn tls_files(&self) -> Vec<Fault> {
        let files = self.config.certificates().flat_map(|(table, tls)| {
            [("cert_file", &tls.cert_file), ("key_file", &tls.key_file)]
                .map(|(name, path)| (Key::of(table).join(name), path))
        });
        // The path is not shown, since the operator may have pasted the key itself in its place.
        let unreadable = files.filter_map(|(key, path)| Some((key, read_text(path).err()?.cause)));
        unreadable.map(|(key, why)| Fault::error(key, format!("cannot be read: {why}"))).collect()
    }
}
