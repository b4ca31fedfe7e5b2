//! `qferry messages` and `qferry queues`.

mod files;
mod looking;
mod moving;
mod removal;

use crate::harness::Gateway;
use crate::relocation::succeed;
use serde_json::{Value, json};

/// What `qferry messages` prints as JSON.
async fn printed(gateway: &Gateway, arguments: &[&str]) -> Value {
    succeed(gateway, &[&["messages"], arguments, &["--format", "json"]].concat())
        .await
        .parse()
        .unwrap()
}

/// Sends each number as a body, to one of three groups on a FIFO queue. Returns their ids.
async fn fill(gateway: &Gateway, queue: &str, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    for some in Vec::from_iter(0..count).chunks(10) {
        let entry = |number: &usize| {
            let group = queue.ends_with(".fifo").then(|| format!("g{}", number % 3));
            json!({ "Id": number.to_string(), "MessageBody": number.to_string(), "MessageGroupId": group })
        };
        let request =
            json!({ "QueueUrl": queue, "Entries": Vec::from_iter(some.iter().map(entry)) });
        let sent = gateway.call("SendMessageBatch", request).await;
        ids.extend(
            crate::console::column(&sent["Successful"], "MessageId").into_iter().map(String::from),
        );
    }
    ids
}

/// Receives and deletes until it has `count` numbers, which must be all that the queue has.
async fn consume(gateway: &Gateway, queue: &str, count: usize) -> Vec<usize> {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        let messages = gateway.receive(queue, 20).await;
        assert!(!messages.is_empty(), "only {} of {count} came", numbers.len());
        numbers.extend(
            messages.iter().map(|it| it["Body"].as_str().unwrap().parse::<usize>().unwrap()),
        );
        let entry =
            |it: &Value| json!({ "Id": it["MessageId"], "ReceiptHandle": it["ReceiptHandle"] });
        let entries = Vec::from_iter(messages.iter().map(entry));
        gateway.call("DeleteMessageBatch", json!({ "QueueUrl": queue, "Entries": entries })).await;
    }
    assert_eq!(printed(gateway, &["list", queue]).await["messages"], json!([]));
    numbers
}

/// The sort is stable, so each group keeps its order.
fn by_group(numbers: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_by_key(|number| number % 3);
    numbers
}
