//! The Pub/Sub profiles on Google's Java emulator, which shares no code with `pstest`.

use crate::support::{assert_conforms_in, assert_drill_passes_in, fixture};
use futures::future::join_all;
use qferry_servers::{Gcloud, Postgres};

/// The emulator keeps a message for 7 days at most, so the first card narrows `pubsub-classic` to that.
const PROFILES: [&str; 3] =
    ["pubsub-classic-7-days", "pubsub-fifo-wakeup", "pubsub-fifo-full-body"];

async fn assert_passes(profile: &str) {
    let (emulator, database) = (Gcloud::PubSub.start().unwrap(), Postgres::start().unwrap());
    let (port, cards) = (emulator.port, fixture("cards").display().to_string());
    let broker =
        format!("{{ kind = 'pubsub', project = 'test', endpoint = 'http://127.0.0.1:{port}' }}");
    let backend = if profile.contains("fifo") { database.assisted_by(&broker) } else { broker };
    let config = database.control_config("control", &backend, &format!("profile = '{profile}'"));
    let config = format!("profiles_dir = {cards:?}\n{config}");
    let folder = format!("pubsub-java-emulator/{profile}");
    assert_conforms_in(Some(&folder), &config, profile).await;
    assert_drill_passes_in(Some(&folder), &config, profile, |drill| {
        (drill.replicas, drill.messages, drill.faults) = (2, 300, 2);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_profile_conforms_and_passes_a_drill_on_the_java_emulator() {
    if !Gcloud::PubSub.skips("the Pub/Sub profiles on Google's Java emulator") {
        join_all(PROFILES.map(assert_passes)).await;
    }
}
