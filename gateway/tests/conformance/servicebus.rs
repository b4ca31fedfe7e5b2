//! What is particular to Service Bus's profiles, on our own fake: receipts that belong to a replica.

use crate::support::Install;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::QueueAttributeName::{FifoQueue, VisibilityTimeout};
use futures::future::join_all;
use qferry_conformance::sqs_client;
use qferry_servers::Postgres;
use qferry_servicebus_fake::{FakeServiceBus, Tier};

const PROFILES: [&str; 2] = ["servicebus-classic", "servicebus-fifo-sessions"];

fn config(database: &Postgres, connection_string: &str, profile: &str) -> String {
    format!(
        "control.url = '{}'\n\
         backends.bus.kind = 'servicebus'\n\
         backends.bus.connection_string = '{connection_string}'\n\
         backends.bus.tier = 'premium'\n\
         routes = [{{ match = '*', backend = 'bus', profile = '{profile}' }}]\n",
        database.url
    )
}

fn servers() -> (Postgres, FakeServiceBus) {
    (Postgres::start().unwrap(), FakeServiceBus::start(Tier::Premium).unwrap())
}

/// Sends the body, and returns the handle of the next delivery, which must be of that body.
async fn send_and_hold(client: &Client, url: &str, body: &str) -> String {
    let group = url.ends_with(".fifo").then(|| body.to_owned());
    let send = client.send_message().queue_url(url).message_body(body);
    send.set_message_group_id(group.clone())
        .set_message_deduplication_id(group)
        .send()
        .await
        .unwrap();
    hold(client, url, body).await
}

async fn hold(client: &Client, url: &str, body: &str) -> String {
    let receive = client.receive_message().queue_url(url).wait_time_seconds(20);
    let found = receive.visibility_timeout(60).send().await.unwrap().messages.unwrap_or_default();
    assert_eq!(found.iter().map(|one| one.body()).collect::<Vec<_>>(), [Some(body)]);
    found[0].receipt_handle.clone().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn over_tls_a_handle_works_through_another_replica_until_its_owner_dies() {
    join_all(PROFILES.map(async |profile| {
        let (database, bus) = servers();
        let install = Install::new(&config(&database, &bus.tls_connection_string(), profile));
        let roots = install.folder.path().join("roots.pem");
        std::fs::write(&roots, &bus.certificate).unwrap();
        let start = async || {
            let gateway =
                install.gateway().env("SSL_CERT_FILE", &roots).env("NO_PROXY", "127.0.0.1");
            gateway.start().await.unwrap()
        };
        let (mut owner, other) = (start().await, start().await);
        let (at_owner, at_other) = (sqs_client(owner.endpoint()), sqs_client(other.endpoint()));
        let create = at_owner.create_queue().attributes(VisibilityTimeout, "5");
        let create = match profile.contains("fifo") {
            true => create.queue_name("jobs.fifo").attributes(FifoQueue, "true"),
            false => create.queue_name("jobs"),
        };
        let url = create.send().await.unwrap().queue_url.unwrap();
        let delete =
            |handle| at_other.delete_message().queue_url(&url).receipt_handle(handle).send();

        delete(send_and_hold(&at_owner, &url, "forwarded").await).await.unwrap();
        let orphan = send_and_hold(&at_owner, &url, "orphaned").await;
        owner.kill().await.unwrap();
        let refusal = delete(orphan).await.unwrap_err();
        assert!(refusal.message().is_some_and(|it| it.contains("lock was lost")), "{refusal:?}");
        delete(hold(&at_other, &url, "orphaned").await).await.unwrap();
    }))
    .await;
}
