//! Listing, searching, showing and finding.

use super::{fill, printed};
use crate::console::column;
use crate::harness::start;
use crate::relocation::{qferry, receive_one, succeed};
use crate::replicas::replicas;
use qferry_servers::{Postgres, PubSub};
use serde_json::{Value, json};

const NO_SUCH_ID: &str = "00000000-0000-4000-8000-000000000000";

#[tokio::test]
async fn one_message_is_found_among_many_by_text_attribute_group_or_id() {
    let database = Postgres::start().unwrap();
    let [on_postgres] = replicas(&database, "").await;
    for gateway in [start("").await, on_postgres] {
        gateway.create("other", json!({})).await;
        gateway.create("q", json!({ "KmsMasterKeyId": "k" })).await;
        let ids = fill(&gateway, "q", 1200).await;
        let attributes = json!({ "kind": { "DataType": "String", "StringValue": "a=b" } });
        let needle = json!({
            "QueueUrl": "q", "MessageBody": "a & needle", "MessageGroupId": "tenant",
            "MessageAttributes": attributes, "DelaySeconds": 900,
        });
        let id =
            gateway.call("SendMessage", needle).await["MessageId"].as_str().unwrap().to_owned();
        for arguments in [
            &["list", "q", "--contains", "& nee"][..],
            &["list", "q", "--attribute", "kind"],
            &["list", "q", "--attribute", "kind=a=b"],
            &["list", "q", "--group", "tenant"],
            &["list", "q", "--id", &id],
            &["find", &id],
        ] {
            let found = printed(&gateway, arguments).await["messages"].take();
            assert_eq!(column(&found, "id"), [&id], "{arguments:?}");
            let fields = ["queue", "body", "state", "receives", "group", "attributes"]
                .map(|it| &found[0][it]);
            assert_eq!(
                json!(fields),
                json!(["q", "a & needle", "delayed", 0, "tenant", attributes])
            );
        }
        assert_eq!(
            printed(&gateway, &["list", "q", "--attribute", "kind=a"]).await["messages"],
            json!([])
        );
        assert!(
            succeed(&gateway, &["messages", "show", "q", &id]).await.ends_with("\n\na & needle\n")
        );

        let held = receive_one(&gateway, "q", 600).await;
        assert_eq!(held["Attributes"]["ApproximateReceiveCount"], "1");
        assert_eq!(
            printed(&gateway, &["show", "q", held["MessageId"].as_str().unwrap()]).await["state"],
            "in-flight"
        );
        let all = printed(&gateway, &["list", "q", "--all"]).await;
        assert_eq!(
            (column(&all["messages"], "id"), &all["more"]),
            (ids.iter().chain([&id]).map(|it| &**it).collect(), &json!(false))
        );
        let (code, lines, notice) =
            qferry(&gateway, &["messages", "list", "q", "--limit", "3"]).await;
        assert!(
            code == 0 && lines.lines().count() == 3 && notice.contains("may be more"),
            "{lines}{notice}"
        );
        for arguments in [&["find", NO_SUCH_ID][..], &["show", "other", &id], &["list", "missing"]]
        {
            assert_eq!(
                qferry(&gateway, &[&["messages"], arguments].concat()).await.0,
                1,
                "{arguments:?}"
            );
        }
    }
}

#[tokio::test]
async fn queues_are_listed_with_their_counts_beyond_one_page() {
    let declared: Vec<_> = (0..60).map(|n| format!("{{ name = 'q{n:02}' }}")).collect();
    let gateway = start(&format!("queues = [{}]", declared.join(","))).await;
    gateway.send("q57", "1").await;
    assert_eq!(succeed(&gateway, &["queues"]).await.lines().count(), 61);
    let listed: Value =
        succeed(&gateway, &["queues", "q?7", "--format", "json"]).await.parse().unwrap();
    assert_eq!(column(&listed["queues"], "name"), ["q07", "q17", "q27", "q37", "q47", "q57"]);
    assert_eq!(listed["queues"][5]["visible"], 1);
}

#[tokio::test]
async fn a_mapping_that_cannot_look_says_so() {
    let broker = PubSub::start().unwrap();
    let gateway = start(&crate::harness::config_for(&broker.settings(), "")).await;
    gateway.create("q", json!({})).await;
    for arguments in [&["list", "q"][..], &["delete", "q", NO_SUCH_ID], &["find", NO_SUCH_ID]] {
        let (code, output, error) = qferry(&gateway, &[&["messages"], arguments].concat()).await;
        assert!(
            code == 1 && output.is_empty() && error.contains("without claiming it"),
            "{output}{error}"
        );
    }
}
