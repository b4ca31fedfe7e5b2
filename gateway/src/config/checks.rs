//! The rules of a configuration that its schema cannot state. Routes have their own.

use super::backends::Backend;
use super::model::Config;
use qferry_access::issuer;
use qferry_contract::{Objection, Secret};
use qferry_engine::keys::parse_key;
use qferry_engine::routes::LOCAL_BACKEND;
use qferry_profiles::input::{Fault, Key};
use qferry_profiles::{BackendKind, Library};
use qferry_rules::accounts::AccountSettings;
use qferry_rules::identity::is_principal;
use qferry_rules::names::check_queue_name;
use qferry_rules::names::{can_be_alias, is_account_id, is_iam_name};
use std::collections::HashMap;
use std::hash::Hash;
use std::net::SocketAddr;
use std::path::{self, Path};

const NOT_HTTP_BASE: &str = "must be an http:// or https:// URL with no user, query or fragment";

pub fn all(config: &Config) -> Vec<Fault> {
    let mut checks = Checks { config, faults: Vec::new() };
    checks.listeners();
    checks.identity();
    checks.accounts();
    checks.access_keys_and_queues();
    checks.roles();
    checks.traces();
    checks.backends();
    checks.postgres_stores();
    checks.sns();
    checks.functions();
    checks.triggers();
    checks.encryption();
    checks.faults
}

struct Checks<'a> {
    config: &'a Config,
    faults: Vec<Fault>,
}

impl Checks<'_> {
    fn fail(&mut self, key: Key, message: impl Into<String>) {
        self.faults.push(Fault::error(key, message));
    }

    fn object(&mut self, table: &Key, Objection { key, message }: Objection) {
        self.fail(key.split('.').fold(table.clone(), |key, step| key.join(step)), message);
    }

    fn listeners(&mut self) {
        let config = self.config;
        let (listen, admin) = (config.listen, config.admin_listen());
        let exposed = |address: SocketAddr| !address.ip().to_canonical().is_loopback();
        if exposed(listen) && config.is_open() && !config.allow_anonymous {
            let fix = "add [[credentials]], or set allow_anonymous = true";
            self.fail(Key::of("listen"), format!("{listen} is beyond loopback; {fix}"));
        }
        if exposed(admin) && config.admin_token.is_none() {
            let message = format!("{admin} is beyond loopback, so admin_token must be set");
            self.fail(Key::of("admin_listen"), message);
        }
        if let Some(read_only) = &config.admin_read_token
            && config.admin_token.as_ref().is_none_or(|full| full.expose() == read_only.expose())
        {
            self.fail(Key::of("admin_read_token"), "needs an admin_token that differs from it");
        }
        if config.peer_listen().is_some_and(|peers| peers.ip().is_unspecified()) {
            let message = "must be an address at which other replicas reach this one, \
                           since they forward Service Bus receipts to it";
            self.fail(Key::of("peer_listen"), message);
        }
        let overlap =
            listen.ip() == admin.ip() || [listen, admin].iter().any(|a| a.ip().is_unspecified());
        if overlap && listen.port() == admin.port() && listen.port() != 0 {
            self.fail(Key::of("admin_listen"), format!("{admin} is taken by listen = {listen}"));
        }
    }

    fn identity(&mut self) {
        let config = self.config;
        if !is_account_id(&config.account_id) {
            let message = format!("must be 12 digits; found {:?}", config.account_id);
            self.fail(Key::of("account_id"), message);
        }
        for (index, id) in
            config.account_aliases.iter().enumerate().filter(|(_, id)| !can_be_alias(id))
        {
            let message = format!("must be 12 digits, or \"queue\"; found {id:?}");
            self.fail(Key::of("account_aliases").join(index), message);
        }
        if !is_name(&config.region, "-") {
            let message = format!("must be 1 to 63 of a-z, 0-9 and -; found {:?}", config.region);
            self.fail(Key::of("region"), message);
        }
        if config.public_url.as_deref().is_some_and(|url| !is_http_base(url)) {
            self.fail(Key::of("public_url"), NOT_HTTP_BASE);
        }
    }

    fn accounts(&mut self) {
        let (config, accounts) = (self.config, self.config.accounts());
        let key = |list, index: usize| Key::of(list).join(index);
        for (index, AccountSettings { id, regions }) in config.accounts.iter().enumerate() {
            let key = key("accounts", index);
            if !is_account_id(id) {
                self.fail(key.join("id"), format!("must be 12 digits; found {id:?}"));
            } else if config.account_aliases.contains(id) {
                self.fail(
                    key.join("id"),
                    "is among account_aliases, which are names of the home account",
                );
            }
            let regions = || {
                regions
                    .iter()
                    .flatten()
                    .enumerate()
                    .map(|(at, it)| (key.join("regions").join(at), it))
            };
            for (key, region) in regions().filter(|(_, region)| !is_name(region, "-")) {
                self.fail(key, format!("must be 1 to 63 of a-z, 0-9 and -; found {region:?}"));
            }
            self.distinct("", regions());
        }
        self.distinct(
            "",
            config
                .accounts
                .iter()
                .enumerate()
                .map(|(at, it)| (key("accounts", at).join("id"), &it.id)),
        );
        for (index, role) in config.roles.iter().enumerate() {
            if let Err(why) = accounts.configured(role.account.as_deref(), None) {
                self.fail(key("roles", index).join("account"), why);
            }
        }
        for (index, route) in config.routes.iter().enumerate() {
            if !accounts.iter().any(|account| route.applies_in(account)) {
                let field = if route.region.is_some() { "region" } else { "account" };
                self.fail(
                    key("routes", index).join(field),
                    "matches no account and region that is served. [[accounts]] can add one",
                );
            }
        }
        let queues = config
            .queues
            .iter()
            .map(|it| (&it.account, &it.region))
            .enumerate()
            .map(|(at, it)| (key("queues", at), it));
        let topics = config
            .topics
            .iter()
            .map(|it| (&it.account, &it.region))
            .enumerate()
            .map(|(at, it)| (key("topics", at), it));
        let triggers = config
            .triggers
            .iter()
            .enumerate()
            .map(|(at, it)| (key("triggers", at), (&it.account, &it.region)));
        let functions = config
            .functions
            .iter()
            .enumerate()
            .map(|(at, it)| (key("functions", at), (&it.account, &None)));
        for (key, (account, region)) in queues.chain(topics).chain(triggers).chain(functions) {
            if let Err(why) = accounts.configured(account.as_deref(), region.as_deref()) {
                let is_known = accounts.configured(account.as_deref(), None).is_ok();
                self.fail(key.join(if is_known { "region" } else { "account" }), why);
            }
        }
    }

    fn access_keys_and_queues(&mut self) {
        let config = self.config;
        let key = |list, index: usize, field| Key::of(list).join(index).join(field);
        let access_keys = config.credentials.iter().map(|entry| &entry.access_key_id).enumerate();
        self.distinct("", access_keys.map(|(i, id)| (key("credentials", i, "access_key_id"), id)));
        for (index, credential) in config.credentials.iter().enumerate() {
            let is_sound = |text: &str| text.starts_with("arn:") && is_principal(text);
            if let Some(text) = credential.principal.as_deref().filter(|text| !is_sound(text)) {
                let example = format!("arn:aws:iam::{}:user/NAME", config.account_id);
                let message = format!(
                    "must be the ARN of a user or a role, such as {example}; found {text:?}"
                );
                self.fail(key("credentials", index, "principal"), message);
            }
        }
        let accounts = config.accounts();
        let queues = config
            .queues
            .iter()
            .map(|it| it.full_name(&accounts).map_err(|_| &it.name))
            .enumerate();
        self.distinct("", queues.map(|(i, name)| (key("queues", i, "name"), name)));
    }

    fn roles(&mut self) {
        let roles = || self.config.roles.iter().enumerate();
        let roles: Vec<_> = roles().map(|(i, role)| (Key::of("roles").join(i), role)).collect();
        for (key, role) in &roles {
            if !is_iam_name(&role.name) {
                self.fail(key.join("name"), "must be 1 to 64 letters, digits and _+=,.@-");
            }
            if role.subjects.is_empty() {
                self.fail(key.join("subjects"), "must name a subject, or no token will do");
            }
            if let (None, Err(why)) = (&role.jwks_file, issuer::check_url(&role.issuer)) {
                self.fail(key.join("issuer"), format!("{why}; or set jwks_file"));
            }
        }
        let accounts = self.config.accounts();
        self.distinct("", roles.iter().map(|(key, role)| (key.join("name"), role.key(&accounts))));
    }

    fn traces(&mut self) {
        if self.config.traces.as_ref().is_some_and(|traces| !is_http_base(&traces.endpoint)) {
            self.fail(Key::of("traces").join("endpoint"), NOT_HTTP_BASE);
        }
    }

    fn backends(&mut self) {
        let config = self.config;
        let absolute = |folder: &Path| path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
        let mut folders = vec![(Key::of("data_dir"), absolute(config.data_dir()))];
        for (name, backend) in &config.backends {
            let key = Key::of("backends").join(name);
            if name == LOCAL_BACKEND {
                let message = "cannot be redefined: it is always SQLite in data_dir";
                self.fail(key.clone(), message);
            } else if !is_name(&name.to_ascii_lowercase(), "-_") {
                self.fail(key.clone(), "a backend's name is 1 to 63 letters, digits, - and _");
            }
            for objection in backend.settings().objections() {
                self.object(&key, objection);
            }
            if let Some(folder) = backend.settings().data_folder() {
                folders.push((key.join("data_dir"), absolute(folder)));
            } else if config.data_dir.is_none() && config.control.is_none() {
                let why = "so that the record of its queues outlives this process";
                self.fail(key, format!("a remote backend needs data_dir or [control], {why}"));
            }
        }
        self.distinct("; each store needs its own folder", folders);
    }

    fn postgres_stores(&mut self) {
        let config = self.config;
        let mut stores = Vec::new();
        stores.extend(config.control.iter().map(|c| (Key::of("control"), &c.url, &c.schema)));
        for (name, backend) in &config.backends {
            let Some(postgres) = backend.settings().postgres_schema() else { continue };
            let key = postgres
                .table
                .into_iter()
                .fold(Key::of("backends").join(name), |key, it| key.join(it));
            if let Some(url) = postgres.listen_url {
                self.postgres_url(key.join("listen_url"), url);
            }
            stores.push((key, postgres.url, postgres.schema));
        }
        for (key, url, schema) in &stores {
            self.postgres_url(key.join("url"), url);
            if !is_name(schema, "_") || schema.starts_with(|c: char| c.is_ascii_digit()) {
                let message = format!("must match [a-z_][a-z0-9_]{{0,62}}; found {schema:?}");
                self.fail(key.join("schema"), message);
            }
        }
        let known = stores.iter().filter(|(_, url, _)| is_postgres_url(url));
        let places = known.map(|(key, url, schema)| (key.join("schema"), (url.expose(), schema)));
        self.distinct(" at the same url; each store needs its own schema", places);
    }

    fn functions(&mut self) {
        let (config, library) = (self.config, Library::built_in());
        let functions = || {
            config.functions.iter().enumerate().map(|(at, it)| (Key::of("functions").join(at), it))
        };
        for (key, function) in functions() {
            function.objections().into_iter().for_each(|objection| self.object(&key, objection));
            let signs_calls = |kind| library.of_kind(kind).any(|card| card.capabilities.inventory);
            if let Some(backend) =
                function.backend.as_ref().filter(|it| !config.kind_of(it).is_some_and(signs_calls))
            {
                self.fail(
                    key.join("backend"),
                    format!("must name an aws backend; found {backend:?}"),
                );
            }
        }
        self.distinct("", functions().map(|(key, it)| (key.join("name"), &it.name)));
    }

    fn triggers(&mut self) {
        let (config, accounts) = (self.config, self.config.accounts());
        let triggers = || {
            config.triggers.iter().enumerate().map(|(at, it)| (Key::of("triggers").join(at), it))
        };
        for (key, trigger) in triggers() {
            if let Err(why) = check_queue_name(&trigger.queue) {
                self.fail(key.join("queue"), why.message);
            }
            if config.functions.iter().all(|it| it.name != trigger.function) {
                let names = config.functions.iter().map(|it| it.name.as_str());
                let hint = qferry_profiles::input::did_you_mean(&trigger.function, names);
                self.fail(
                    key.join("function"),
                    format!("must name one of [[functions]]; found {:?}{hint}", trigger.function),
                );
            }
            for flaw in trigger.settings().flaws(trigger.queue.ends_with(".fifo")) {
                self.fail(key.join(flaw.key), flaw.rule);
            }
        }
        let pairs = triggers().filter_map(|(key, it)| {
            Some((key.join("function"), (it.full_name(&accounts).ok()?, &it.function)))
        });
        self.distinct(", for the same queue", pairs);
    }

    fn sns(&mut self) {
        let (config, key) = (self.config, Key::of("sns"));
        let sns = &config.sns;
        let library = Library::built_in();
        let has_topics =
            |kind: &BackendKind| library.of_kind(*kind).any(|card| card.capabilities.topics);
        if !config.kind_of(&sns.backend).as_ref().is_some_and(has_topics) {
            let kinds = Backend::BUILT.iter().copied().filter(has_topics).map(BackendKind::name);
            let kinds = kinds.collect::<Vec<_>>().join(" or ");
            let message = format!("must name a {kinds} backend; found {:?}", sns.backend);
            self.fail(key.join("backend"), message);
        }
        for objection in config.destinations().objections() {
            self.object(&key, objection);
        }
        let accounts = config.accounts();
        let topics = config
            .topics
            .iter()
            .map(|it| it.full_name(&accounts).map_err(|_| &it.name))
            .enumerate();
        self.distinct("", topics.map(|(i, name)| (Key::of("topics").join(i).join("name"), name)));
    }

    fn encryption(&mut self) {
        let Some(encryption) = &self.config.encryption else { return };
        for (name, key) in
            [("key", Some(&encryption.key)), ("other_key", encryption.other_key.as_ref())]
        {
            if let Some(Err(why)) = key.and_then(Secret::if_read).map(parse_key) {
                self.fail(Key::of("encryption").join(name), why);
            }
        }
    }

    fn postgres_url(&mut self, key: Key, url: &Secret) {
        if !is_postgres_url(url) && url.if_read().is_some() {
            return self.fail(key, "must start with postgres:// or postgresql://");
        }
        match qferry_postgres::ignored_parameters(url.expose()) {
            Ok(names) => self.faults.extend(names.iter().map(|name| {
                Fault::warning(key.clone(), format!("its parameter {name:?} has no effect"))
            })),
            Err(why) => self.fail(key, why),
        }
    }

    fn distinct<T: Eq + Hash>(&mut self, why: &str, values: impl IntoIterator<Item = (Key, T)>) {
        let mut seen = HashMap::new();
        for (key, value) in values {
            let first = seen.entry(value).or_insert_with(|| key.clone());
            if *first != key {
                self.fail(key, format!("repeats {first}{why}"));
            }
        }
    }
}

/// 1 to 63 lower-case letters, digits and `marks`.
fn is_name(text: &str, marks: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || marks.contains(c);
    (1..=63).contains(&text.len()) && text.chars().all(allowed)
}

fn is_postgres_url(url: &Secret) -> bool {
    ["postgres://", "postgresql://"].iter().any(|scheme| url.expose().starts_with(scheme))
}

fn is_http_base(url: &str) -> bool {
    let Ok(uri) = url.parse::<http::Uri>() else { return false };
    matches!(uri.scheme_str(), Some("http" | "https"))
        && uri.host().is_some_and(|host| !host.is_empty())
        && !url.contains(['@', '?', '#'])
}
