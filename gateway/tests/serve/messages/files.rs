//! Exporting and loading.

use super::{consume, printed};
use crate::harness::start;
use crate::moves::fill_dead_letter_queue;
use crate::relocation::{qferry, succeed};
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[tokio::test]
async fn an_export_keeps_order_groups_and_binary_attributes_and_is_loaded_once() {
    let gateway = start("").await;
    // Dead letters that arrive together share their time, so only their sequence numbers order them.
    fill_dead_letter_queue(&gateway, "q.fifo", "dead.fifo", 30).await;
    let attributes = json!({ "raw": { "DataType": "Binary.gz", "BinaryValue": "AP8K" } });
    let large = "\"\n".repeat(500_000);
    let last = json!({ "QueueUrl": "dead.fifo", "MessageBody": large, "MessageGroupId": "h", "MessageAttributes": attributes });
    gateway.call("SendMessage", last).await;
    gateway.create("copy.fifo", json!({ "KmsMasterKeyId": "k" })).await;
    let path = gateway.install.path("letters.jsonl");
    let file = path.to_str().unwrap();

    assert!(
        succeed(&gateway, &["messages", "export", "dead.fifo", "--out", file])
            .await
            .contains("31 messages")
    );
    assert_eq!(
        (gateway.visible("dead.fifo").await, path.metadata().unwrap().permissions().mode() & 0o777),
        (31, 0o600)
    );
    assert!(
        succeed(&gateway, &["messages", "load", "copy.fifo", file]).await.contains("loaded 31")
    );
    assert!(
        succeed(&gateway, &["messages", "load", "copy.fifo", file]).await.contains("dropped 31")
    );
    let copy =
        printed(&gateway, &["list", "copy.fifo", "--group", "h"]).await["messages"][0].take();
    assert!(copy["body"] == large && copy["attributes"] == attributes);
    succeed(&gateway, &["messages", "delete", "copy.fifo", copy["id"].as_str().unwrap()]).await;
    assert_eq!(consume(&gateway, "copy.fifo", 30).await, Vec::from_iter(0..30));

    gateway.create("standard", json!({})).await;
    succeed(&gateway, &["messages", "load", "standard", file]).await;
    assert_eq!(gateway.visible("standard").await, 31);
}

#[tokio::test]
async fn a_bad_line_is_named_before_anything_is_sent() {
    let gateway = start("").await;
    gateway.create("q.fifo", json!({ "MaximumMessageSize": "1024" })).await;
    let path = gateway.install.path("messages.jsonl");
    let good = json!({ "body": "good", "group": "g" }).to_string() + "\n";
    for (bad, why) in [
        ("{ not JSON".into(), "column"),
        (json!({ "group": "g" }).to_string(), "body"),
        (json!({ "body": "no group" }).to_string(), "MessageGroupId"),
        (json!({ "body": "x".repeat(2000), "group": "g" }).to_string(), "MaximumMessageSize"),
        (json!({ "body": "b", "group": "g", "attributes": { "a": { "DataType": "Binary", "BinaryValue": "?" } } }).to_string(), "base64"),
    ] {
        fs::write(&path, format!("{}\n{bad}\n{good}", good.repeat(600))).unwrap();
        let (code, _, error) = qferry(&gateway, &["messages", "load", "q.fifo", path.to_str().unwrap()]).await;
        assert!(code == 2 && error.contains("line 602") && error.contains(why), "{error}");
    }
    assert_eq!(gateway.visible("q.fifo").await, 0);
}
