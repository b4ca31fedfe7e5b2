//! What is particular to Firestore and Spanner, on Google's emulators.

use crate::launchers::LATENCY;
use crate::support::{Install, assert_drill_passes_in};
use aws_sdk_sqs::types::QueueAttributeName;
use qferry_conformance::sqs_client;
use qferry_google_emulators::{Database, Mishap};
use qferry_servers::{Gcloud, Postgres};
use std::time::Duration;
use tokio::process::Command;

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

/// The drill cannot show this, since it expects a move to copy.
async fn assert_takes_a_fifo_queue(service: Gcloud, profile: &str) {
    if service.skips(&format!("conformance::google::a move to {profile}")) {
        return;
    }
    let database = Database::create(service).await.unwrap();
    let install = Install::new(&format!("backends.main = {}", database.settings()));
    let gateway = install.start().await;
    let client = sqs_client(gateway.endpoint());
    let create = client.create_queue().queue_name("q.fifo");
    let create = create.attributes(QueueAttributeName::FifoQueue, "true");
    let url = create.send().await.unwrap().queue_url.unwrap();
    let send = async |body: &str| {
        let send = client.send_message().queue_url(&url).message_group_id("g").message_body(body);
        send.message_deduplication_id(body).send().await.unwrap();
    };
    send("1").await;
    send("2").await;

    let mut migrate = Command::new(env!("CARGO_BIN_EXE_qferry"));
    migrate.args(["migrate", "q.fifo", "--to", "main"]).kill_on_drop(true);
    let migrate = migrate.env("QFERRY_ADMIN_LISTEN", gateway.admin_address().to_string()).output();
    let clients = async {
        let name = QueueAttributeName::from("QferryProfile");
        let ask = client.get_queue_attributes().queue_url(&url).attribute_names(name.clone());
        while ask.clone().send().await.unwrap().attributes.unwrap()[&name] != profile {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        for body in ["2", "3", "4"] {
            send(body).await;
        }
        let mut bodies = Vec::new();
        while bodies.last().is_none_or(|last| last != "4") {
            let receive = client.receive_message().queue_url(&url).wait_time_seconds(5);
            for message in receive.send().await.unwrap().messages.unwrap_or_default() {
                let delete = client.delete_message().queue_url(&url);
                delete.set_receipt_handle(message.receipt_handle).send().await.unwrap();
                bodies.extend(message.body);
            }
        }
        bodies
    };
    let both =
        tokio::time::timeout(Duration::from_secs(180), async { tokio::join!(migrate, clients) });
    let (migrated, bodies) = both.await.unwrap_or_else(|_| panic!("{}", install.log()));
    assert!(migrated.as_ref().unwrap().status.success(), "{migrated:?}");
    assert_eq!(bodies, ["1", "2", "3", "4"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fifo_queue_moves_in_with_its_order_and_its_deduplication() {
    tokio::join!(
        assert_takes_a_fifo_queue(Gcloud::Firestore, "firestore-fifo"),
        assert_takes_a_fifo_queue(Gcloud::Spanner, "spanner-fifo"),
    );
}
