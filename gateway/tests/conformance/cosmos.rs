//! What is particular to Cosmos DB's profiles, on Microsoft's in-memory emulator.

use crate::support::{Install, card};
use aws_sdk_sqs::Client;
use qferry_conformance::fixture::{queue_attributes, queue_name};
use qferry_conformance::sqs_client;
use qferry_cosmos_emulator::{Emulator, Mishap};
use qferry_profiles::QueueType;

const PROFILES: [&str; 3] =
    ["cosmos-classic", "cosmos-fifo-queue-scope", "cosmos-fifo-group-scope"];

struct Queue {
    client: Client,
    url: String,
    is_fifo: bool,
}

impl Queue {
    async fn create(endpoint: &str, profile: &str) -> Self {
        let (client, card) = (sqs_client(endpoint), card(profile));
        let attributes = queue_attributes(&card, 600).into_iter();
        let attributes = attributes.map(|(name, value)| (name.into(), value)).collect();
        let create = client.create_queue().queue_name(queue_name("purged", card.queue_type));
        let url = create.set_attributes(Some(attributes)).send().await.unwrap().queue_url.unwrap();
        Self { client, url, is_fifo: card.queue_type == QueueType::Fifo }
    }

    /// The group doubles as the deduplication id.
    async fn send(&self, group: &str, body: &str) {
        let group = self.is_fifo.then(|| group.to_owned());
        let send = self.client.send_message().queue_url(&self.url).message_body(body);
        let send = send.set_message_group_id(group.clone()).set_message_deduplication_id(group);
        send.send().await.unwrap();
    }

    async fn drain(&self) -> Vec<String> {
        let mut bodies = Vec::new();
        loop {
            let found = self.client.receive_message().queue_url(&self.url).send().await.unwrap();
            let Some(message) = found.messages().first() else { break };
            bodies.push(message.body().unwrap().to_owned());
        }
        bodies.sort();
        bodies
    }
}

/// Kills the gateway at one write of a purge.
async fn interrupt_purge(profile: &str, write: u32, mishap: Mishap) {
    let emulator = Emulator::start().unwrap();
    let install = Install::new(&emulator.config(profile));
    let mut gateway = install.start().await;
    let queue = Queue::create(gateway.endpoint(), profile).await;
    for group in ["a", "b", "c"] {
        queue.send(group, "old").await;
    }
    emulator.switch(|switches| switches.after_writes = Some((write, mishap)));
    tokio::select! {
        () = emulator.holding() => gateway.kill().await.unwrap(),
        purged = queue.client.purge_queue().queue_url(&queue.url).send() => {
            panic!("{profile}: the purge ended before write {write}: {purged:?}");
        }
    }
    gateway.restart().await.unwrap();
    let queue = Queue { client: sqs_client(gateway.endpoint()), ..queue };

    let step = format!("{profile}, {mishap:?} at write {write}\n{}", install.log());
    if (write, mishap) == (0, Mishap::HoldRequest) {
        assert_eq!(queue.drain().await, ["old"; 3], "{step}");
    } else {
        for group in ["a", "d"] {
            queue.send(group, "new").await;
        }
        assert_eq!(queue.drain().await, ["new"; 2], "{step}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_purge_that_is_killed_at_any_step_takes_everything_or_nothing() {
    // The last write calls the sweep. Before it: a new generation, after a mark and three freezes.
    for (profile, writes) in PROFILES.into_iter().zip([2, 2, 6]) {
        for write in 0..writes {
            interrupt_purge(profile, write, Mishap::HoldRequest).await;
        }
        interrupt_purge(profile, 0, Mishap::HoldReply).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_whose_container_may_be_on_its_way_is_finished_by_a_repeat() {
    let emulator = Emulator::start().unwrap();
    let install = Install::new(&emulator.config(PROFILES[0]));
    let gateway = install.start().await;
    Queue::create(gateway.endpoint(), PROFILES[0]).await;
    let create = sqs_client(gateway.endpoint()).create_queue().queue_name("slow");
    emulator.switch(|switches| switches.unavailable = true);
    create.clone().send().await.unwrap_err();
    let names = async || -> Vec<String> {
        let all = emulator.containers().await.unwrap();
        let names = all.iter().filter_map(|container| container["id"].as_str());
        names.filter(|name| name.contains("slow")).map(str::to_owned).collect()
    };
    let begun = names().await;
    emulator.switch(|switches| switches.unavailable = false);
    create.send().await.unwrap();
    assert_eq!((begun.len(), &begun), (1, &names().await));
}
