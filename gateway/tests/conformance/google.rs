//! What is particular to Firestore and Spanner, on Google's emulators.

use crate::launchers::LATENCY;
use crate::support::assert_drill_passes_in;
use qferry_google_emulators::{Database, Mishap};
use qferry_servers::{Gcloud, Postgres};

async fn assert_drill_passes_with_unknown_commits(service: Gcloud, profile: &str) {
    if service.skips(&format!("conformance::google::unknown_commits on {profile}")) {
        return;
    }
    let (database, control) =
        (Database::create(service).await.unwrap(), Postgres::start().unwrap());
    let mishaps = [(19, Mishap::AppliedButUnknown), (41, Mishap::DroppedAndUnknown)];
    database.switch(|switches| (switches.latency, switches.every) = (LATENCY, mishaps.into()));
    let config = format!(
        "control.url = '{}'\nbackends.main = {}\nroutes = [{{ match = '*', backend = 'main' }}]",
        control.url,
        database.settings()
    );
    assert_drill_passes_in(None, &config, profile, |drill| {
        (drill.replicas, drill.messages, drill.faults) = (2, 150, 1);
    })
    .await;
    assert_eq!(database.switch(|switches| switches.struck.len()), mishaps.len());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes over a minute, and is run by .ci/full"]
async fn commits_of_unknown_outcome_lose_and_double_nothing() {
    assert_drill_passes_with_unknown_commits(Gcloud::Firestore, "firestore-classic").await;
    assert_drill_passes_with_unknown_commits(Gcloud::Spanner, "spanner-fifo").await;
}
