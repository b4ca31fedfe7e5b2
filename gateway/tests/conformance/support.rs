//! Starting a gateway from a configuration's text, and holding it to a profile.

use crate::launchers;
use qferry_conformance::fixture::{DEFAULT_QUEUE_PREFIX, queue_attributes, queue_name};
use qferry_conformance::report::{Outcome, Report};
use qferry_conformance::{GatewayCommand, GatewayProcess, drill, run, sqs_client};
use qferry_profiles::{Card, Library};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;
use tokio::sync::Semaphore;

/// Work that keeps a core busy takes turns, so that many runs can do their waiting side by side.
pub static CORES: Semaphore = Semaphore::const_new(2);

/// Takes a turn for work that, after these seconds, mostly waits for timeouts.
pub async fn busy_for(seconds: u64) {
    let turn = CORES.acquire().await;
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        drop(turn);
    });
}

/// What stands behind a profile in these tests.
pub fn evidence(card: &Card) -> String {
    (launchers::of_kind(card.backend).evidence)(card).into()
}

/// A file beside these tests.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance").join(name)
}

/// A built-in profile, or one of the narrowed cards in `cards/`.
pub fn card(profile: &str) -> Card {
    let mut library = Library::built_in();
    assert_eq!(library.add_folder(&fixture("cards")).unwrap(), []);
    Card::clone(library.find(profile).unwrap())
}

/// A configuration that sends every queue to one profile of the embedded store.
pub fn local_config(profile: &str) -> String {
    let cards = fixture("cards").display().to_string();
    format!(
        "profiles_dir = {cards:?}\n\
         [[routes]]\nmatch = '*'\nbackend = 'local'\nprofile = '{profile}'\n"
    )
}

/// A folder for one configuration, its data and its log.
pub struct Install {
    pub folder: TempDir,
}

impl Install {
    pub fn new(config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("qferry.toml"), config).unwrap();
        Self { folder }
    }

    pub fn command(&self, binary: impl Into<PathBuf>) -> GatewayCommand {
        let folder = self.folder.path();
        GatewayCommand::new(binary, folder.join("gateway.log"))
            .config(folder.join("qferry.toml"))
            .data_dir(folder.join("data"))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("COSMOS_DISABLE_IMDS", "1")
    }

    pub fn gateway(&self) -> GatewayCommand {
        self.command(env!("CARGO_BIN_EXE_qferry"))
    }

    pub async fn start(&self) -> GatewayProcess {
        self.gateway().start().await.unwrap()
    }

    /// The end of the gateways' log, for a failure's message.
    pub fn log(&self) -> String {
        let log = fs::read_to_string(self.folder.path().join("gateway.log")).unwrap_or_default();
        let lines: Vec<&str> = log.lines().filter(|line| !line.contains("\"refused\"")).collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}

pub async fn queue_urls(gateway: &GatewayProcess) -> Vec<String> {
    let listed = sqs_client(gateway.endpoint()).list_queues().send().await.unwrap();
    listed.queue_urls.unwrap_or_default()
}

pub fn names(report: &Report, outcome: Outcome) -> Vec<&str> {
    report.with(outcome).map(|case| case.name.as_str()).collect()
}

/// Only a built-in profile's reports are kept, unless a test names a folder for them.
fn usual_folder(profile: &str) -> Option<&str> {
    Library::built_in().get(profile).map(|_| profile)
}

fn in_reports(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../reports").join(folder)
}

/// Runs every case of a profile against a gateway with this configuration, and then a trigger.
pub async fn assert_conforms(config: &str, profile: &str) -> Report {
    assert_conforms_in(usual_folder(profile), config, profile).await
}

/// The same, with the reports in this folder of `reports`.
pub async fn assert_conforms_in(folder: Option<&str>, config: &str, profile: &str) -> Report {
    let function = crate::trigger::Function::start().await;
    let (install, card) = (Install::new(&format!("{}{config}", function.config)), card(profile));
    busy_for(launchers::of_kind(card.backend).busy_seconds).await;
    let gateway = install.start().await;
    let create = sqs_client(gateway.endpoint()).create_queue();
    let name = queue_name(DEFAULT_QUEUE_PREFIX, card.queue_type);
    let attributes = queue_attributes(&card, 60).into_iter();
    let attributes = attributes.map(|(name, value)| (name.into(), value)).collect();
    let bystander = create.queue_name(name).set_attributes(Some(attributes)).send().await.unwrap();

    let options = run::Options {
        evidence: evidence(&card),
        ..run::Options::new(gateway.endpoint(), card.clone())
    };
    let report = run::run(options, |_| ()).await.unwrap();
    folder.into_iter().for_each(|folder| report.write(&in_reports(folder)).unwrap());
    assert!(report.conforms(), "{report}\n{}", install.log());
    let left = queue_urls(&gateway).await;
    assert_eq!(left, [bystander.queue_url.unwrap()], "a run removes its own queues, and no other");
    function.assert_is_triggered(gateway.endpoint(), &card).await;
    report
}

/// A short drill. `adjust` can add replicas, or a fault of the backend.
pub async fn assert_drill_passes(
    config: &str,
    profile: &str,
    adjust: impl FnOnce(&mut drill::Options),
) {
    assert_drill_passes_in(usual_folder(profile), config, profile, adjust).await;
}

pub async fn assert_drill_passes_in(
    folder: Option<&str>,
    config: &str,
    profile: &str,
    adjust: impl FnOnce(&mut drill::Options),
) {
    let (install, _turn) = (Install::new(config), CORES.acquire().await);
    let mut options = short_drill(install.gateway(), profile);
    adjust(&mut options);
    let report = drill::drill(&options, &|_| ()).await;
    folder.into_iter().for_each(|folder| report.write(&in_reports(folder)).unwrap());
    assert!(report.passed, "{report}\n{}", install.log());
    let counts = report.findings.counts.unwrap();
    assert_eq!(
        [counts.sends_acknowledged, counts.jobs_completed],
        [u64::from(options.messages); 2]
    );
    assert_eq!(report.findings.faults.len(), options.faults as usize);
}

pub fn short_drill(gateway: GatewayCommand, profile: &str) -> drill::Options {
    let defaults = drill::Options::new(gateway, card(profile));
    let evidence = evidence(&card(profile));
    drill::Options { messages: 5_000, faults: 5, seed: 1, evidence, ..defaults }
}
