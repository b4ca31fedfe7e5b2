//! What a launcher says about its kind of backend.

use futures::future::LocalBoxFuture;
use qferry_profiles::{BackendKind, Card, Library};
use qferry_servers::{Gcloud, Relay};
use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

/// The round trip to a cloud service in a conformance run or a drill.
pub const LATENCY: Duration = Duration::from_millis(20);

pub type Start = fn(&Card) -> LocalBoxFuture<'_, Running>;

#[derive(Clone, Copy)]
pub struct Launcher {
    pub kind: &'static str,
    /// Starts a new, empty backend that can serve the card.
    pub start: Start,
    /// What answers: `real`, `vendor-emulator` or `own-fake`. It labels the reports.
    pub evidence: fn(&Card) -> &'static str,
    /// The emulator of `gcloud` without which its tests are skipped.
    pub needs: Option<Gcloud>,
    pub clock: TimeSource,
    /// How many random scripts the model test plays for each way that a card's queues can be set up.
    pub scripts: usize,
    /// The rules in `store/rules.rs` that it is known to break. Its cards' caveats must say so.
    pub broken_rules: &'static [&'static str],
    /// How many cases of a conformance run the card must refuse, where that is fixed.
    pub refusals: fn(&Card) -> Option<usize>,
    /// For how many seconds a conformance run keeps a core busy.
    pub busy_seconds: u64,
    /// With more than one, the gateways share a control store in PostgreSQL.
    pub replicas: usize,
    pub drill_messages: u32,
    pub drill_faults: u32,
}

/// Where a backend reads the time. The model tests need to set it.
#[derive(Clone, Copy, PartialEq)]
pub enum TimeSource {
    /// `Host::clock`.
    Host,
    /// The function `now_micros()` in the PostgreSQL schema of [`Running::tables`].
    Database,
    /// A service that the tests cannot hurry. It gets a round trip in place of the model tests.
    Service,
}

impl Launcher {
    pub const fn new(kind: &'static str, start: Start) -> Self {
        Self {
            kind,
            start,
            evidence: |_| "own-fake",
            needs: None,
            clock: TimeSource::Host,
            scripts: 4,
            broken_rules: &[],
            refusals: |_| None,
            busy_seconds: 12,
            replicas: 1,
            drill_messages: 1_000,
            drill_faults: 5,
        }
    }

    /// Whether `test` must be skipped on this machine. If so, it has been named.
    pub fn skips(&self, test: &str) -> bool {
        self.needs.is_some_and(|emulator| emulator.skips(test))
    }

    pub fn cards(&self) -> Vec<Card> {
        let library = Library::built_in();
        let cards = library.of_kind(BackendKind::named(self.kind));
        let cards: Vec<_> = cards.map(|card| Card::clone(card)).collect();
        assert!(!cards.is_empty(), "profiles/cards has no card of the kind {}", self.kind);
        cards
    }
}

/// A backend that is up until this is dropped.
pub struct Running {
    /// Its part of a gateway's configuration, as an inline TOML table.
    pub settings: String,
    /// The servers and folders to keep alive.
    pub resources: Box<dyn Any>,
    /// A PostgreSQL server of its own to put the control store in, so that a crash strikes both.
    pub control_url: Option<String>,
    /// A shell command that crashes it, and returns once it is coming back.
    pub crash_command: Option<String>,
    /// Where the SQL engine's tables are, for the tests that count rows.
    pub tables: Option<Tables>,
    /// Turns on [`LATENCY`], and the delays and mishaps that the service's vendor documents. It is
    /// called before a conformance run or a drill.
    pub make_realistic: Option<Box<dyn FnOnce()>>,
    /// Further assertions, which are awaited once a drill has passed.
    pub after_drill: Option<LocalBoxFuture<'static, ()>>,
}

pub struct Tables {
    pub url: String,
    pub schema: &'static str,
}

impl Running {
    pub fn new(settings: String, resources: impl Any) -> Self {
        let (control_url, crash_command, tables, make_realistic, after_drill) = Default::default();
        let resources = Box::new(resources);
        Self {
            settings,
            resources,
            control_url,
            crash_command,
            tables,
            make_realistic,
            after_drill,
        }
    }

    /// For a server on loopback, which is reached through a relay that adds the latency. `settings`
    /// leads to the server itself, and `more` turns on the rest of its behaviour.
    pub fn relayed<S: 'static>(settings: String, server: S, more: fn(&S)) -> Self {
        let (_, after_host) = settings.split_once("127.0.0.1:").unwrap();
        let port =
            after_host.split(|it: char| !it.is_ascii_digit()).next().unwrap().parse().unwrap();
        let both = Rc::new((server, Relay::to(port).unwrap()));
        let [direct, relayed] = [port, both.1.port()].map(|port| format!("127.0.0.1:{port}"));
        let running = Self::new(settings.replace(&direct, &relayed), Rc::clone(&both));
        let make_realistic = move || {
            both.1.set_latency(LATENCY);
            more(&both.0);
        };
        Self { make_realistic: Some(Box::new(make_realistic)), ..running }
    }
}
