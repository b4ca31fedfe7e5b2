//! Deleting and redriving.

use super::{by_group, consume, fill, printed};
use crate::console::column;
use crate::harness::{Gateway, arn, bodies, start, with_handle};
use crate::moves::fill_dead_letter_queue;
use crate::relocation::{qferry, receive_one, succeed};
use crate::replicas::replicas;
use qferry_servers::{Postgres, PubSub};
use serde_json::{Value, json};

async fn deleting_the_head_frees_its_group(gateway: &Gateway) {
    gateway.create("q.fifo", json!({ "KmsMasterKeyId": "k" })).await;
    let mut ids = Vec::new();
    for body in ["poison", "2", "3", "4"] {
        ids.push(gateway.send("q.fifo", body).await["MessageId"].as_str().unwrap().to_owned());
    }
    let poison = receive_one(gateway, "q.fifo", 600).await;
    succeed(gateway, &["messages", "delete", "q.fifo", &ids[2]]).await;
    let poll = gateway.long_poll("q.fifo");
    gateway.until_parked("q.fifo", 1).await;
    assert_eq!(
        succeed(gateway, &["messages", "delete", "q.fifo", &ids[0]]).await,
        format!("{}  deleted\n", ids[0])
    );
    let mut freed = poll.await.unwrap();
    gateway.delete("q.fifo", &poison).await;
    if freed.len() == 1 {
        // A message that goes through a broker first may not have been ready.
        gateway.delete("q.fifo", &freed[0]).await;
        freed.extend(gateway.receive("q.fifo", 20).await);
    }
    assert_eq!(bodies(&freed), ["2", "4"]);
    let (code, output, _) = qferry(gateway, &["messages", "delete", "q.fifo", &ids[0]]).await;
    assert!(code == 1 && output.contains("not found"), "{output}");
}

#[tokio::test]
async fn deleting_a_groups_head_unblocks_it_even_in_flight() {
    let (database, broker) = (Postgres::start().unwrap(), PubSub::start().unwrap());
    let assisted = database
        .assisted_by(&broker.settings())
        .replace("' }, broker", "', schema = 'assisted' }, broker");
    for config in [
        String::new(),
        database.config(None),
        database.control_config("control", &assisted, "profile = 'pubsub-fifo-full-body'"),
    ] {
        deleting_the_head_frees_its_group(&start(&config).await).await;
    }
}

#[tokio::test]
async fn deleting_beside_a_consumer_on_another_replica_disturbs_no_other_message() {
    let database = Postgres::start().unwrap();
    let [operator, consumer] = replicas(&database, "").await;
    operator.create("q.fifo", json!({ "VisibilityTimeout": "600" })).await;
    let ids = fill(&operator, "q.fifo", 200).await;
    let is_kept = |number: &usize| !number.is_multiple_of(4);
    let deleting = async {
        for id in ids.iter().step_by(4) {
            let request = json!({ "messages": [{ "id": id }] });
            let (_, report) = operator.admin("queues/q.fifo/messages/delete", Some(request)).await;
            assert!(
                matches!(report["messages"][0]["outcome"].as_str(), Some("deleted" | "not-found")),
                "{report}"
            );
        }
    };
    let consuming = async {
        let mut numbers = Vec::new();
        while numbers.len() < 150 {
            let messages = consumer.receive("q.fifo", 20).await;
            assert!(!messages.is_empty(), "only {} came", numbers.len());
            for message in messages {
                // The receipt of a message that the operator is deleting may be refused.
                let deleted =
                    consumer.try_call("DeleteMessage", with_handle("q.fifo", &message)).await;
                let number = message["Body"].as_str().unwrap().parse().unwrap();
                numbers.extend(
                    Some(number)
                        .filter(is_kept)
                        .inspect(|_| assert!(deleted.is_ok(), "{deleted:?}")),
                );
            }
        }
        numbers
    };
    let ((), numbers) = tokio::join!(deleting, consuming);
    assert_eq!(by_group(numbers), by_group((0..200).filter(is_kept)));
    assert_eq!(printed(&operator, &["list", "q.fifo"]).await["messages"], json!([]));
}

#[tokio::test]
async fn a_redrive_takes_only_the_named_messages_and_resets_their_receives() {
    let database = Postgres::start().unwrap();
    let [on_postgres] = replicas(&database, "").await;
    for gateway in [start("").await, on_postgres] {
        fill_dead_letter_queue(&gateway, "q.fifo", "dead.fifo", 6).await;
        let mut letters = printed(&gateway, &["list", "dead.fifo"]).await["messages"].take();
        assert_eq!(column(&letters, "body"), ["0", "1", "2", "3", "4", "5"]);
        let ids = column(&letters, "id");
        let report = printed(&gateway, &["redrive", "dead.fifo", ids[4], ids[1], ids[3]]).await;
        let back = gateway.receive("q.fifo", 0).await;
        assert_eq!(bodies(&back), ["1", "3", "4"]);
        assert_eq!(back[0]["Attributes"]["ApproximateReceiveCount"], "1");
        assert_eq!(back[0]["MessageId"], report["messages"][0]["new_id"]);

        // A refusal leaves the message as it was, and the later ones of its group too.
        gateway.create("standard", json!({})).await;
        let (code, output, _) = qferry(
            &gateway,
            &["messages", "redrive", "dead.fifo", ids[0], ids[2], "--to", "standard"],
        )
        .await;
        assert!(
            code == 1 && output.contains("different types") && output.contains("overtake"),
            "{output}"
        );
        gateway.create("other.fifo", json!({})).await;
        succeed(
            &gateway,
            &["messages", "redrive", "dead.fifo", ids[5], "--to", &arn("other.fifo")],
        )
        .await;
        let moved = gateway.take("other.fifo", "5").await;
        let (code, output, _) = qferry(
            &gateway,
            &["messages", "redrive", "other.fifo", moved["MessageId"].as_str().unwrap()],
        )
        .await;
        assert!(code == 1 && output.contains("no other queue"), "{output}");
        gateway.delete("other.fifo", &moved).await;

        letters = printed(&gateway, &["list", "dead.fifo"]).await["messages"].take();
        assert_eq!(
            [column(&letters, "body"), column(&letters, "state")],
            [["0", "2"], ["visible"; 2]]
        );
    }
}

#[tokio::test]
async fn more_messages_than_one_request_takes_keep_their_order() {
    let gateway = start("").await;
    for queue in ["from.fifo", "to.fifo"] {
        gateway.create(queue, json!({})).await;
    }
    let ids = fill(&gateway, "from.fifo", 130).await;
    let named = Vec::from_iter(ids.iter().rev().map(String::as_str));
    succeed(
        &gateway,
        &[&["messages", "redrive", "from.fifo", "--to", "to.fifo"], &named[..]].concat(),
    )
    .await;
    assert_eq!(by_group(consume(&gateway, "to.fifo", 130).await), by_group(0..130));
    assert_eq!(gateway.visible("from.fifo").await, 0);
}

#[tokio::test]
async fn each_action_is_audited_with_its_messages() {
    let mut gateway =
        start("audit.file = 'audit'\nqueues = [{ name = 'q' }, { name = 'to' }]").await;
    let ids = fill(&gateway, "q", 2).await;
    for (action, request, outcome) in [
        ("delete", json!({ "messages": [{ "id": ids[0] }] }), "deleted"),
        ("redrive", json!({ "messages": [{ "id": ids[1] }], "to": "to" }), "redriven"),
    ] {
        let (_, report) =
            gateway.admin(&format!("queues/q/messages/{action}"), Some(request)).await;
        assert_eq!(report["messages"][0]["outcome"], outcome, "{report}");
    }
    gateway
        .admin("queues/q/messages/load", Some(json!({ "messages": [{ "body": "private" }] })))
        .await;
    let loaded =
        gateway.shown("queues/q/messages?contains=private").await["messages"][0]["id"].take();
    gateway.shown(&format!("messages?id={}", loaded.as_str().unwrap())).await;

    gateway.process.terminate().await.unwrap();
    let log = std::fs::read_to_string(gateway.install.path("audit")).unwrap();
    let records = log.lines().map(|line| line.parse::<Value>().unwrap());
    let outline = records.filter(|it| it["userIdentity"]["type"] == "Operator").map(|it| {
        json!([
            it["eventName"],
            column(&it["resources"], "ARN"),
            it["additionalEventData"]["messageIds"]
        ])
    });
    let expected = json!([
        ["POST /api/queues/q/messages/delete", [arn("q")], [ids[0]]],
        ["POST /api/queues/q/messages/redrive", [arn("q"), arn("to")], [ids[1]]],
        ["POST /api/queues/q/messages/load", [arn("q")], [loaded]],
        ["GET /api/queues/q/messages", [arn("q")], [loaded]],
        ["GET /api/messages", [arn("q")], [loaded]],
    ]);
    assert_eq!(Value::from_iter(outline), expected);
    assert!(!log.contains("private"));
}
