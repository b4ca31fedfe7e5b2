//! A list that is cut short says so.

use crate::harness::{redrive_to, start};
use serde_json::json;

#[tokio::test]
async fn a_queues_page_says_when_it_has_more_sources_or_blocked_groups_than_it_lists() {
    let gateway = start("queues = [{ name = 'dead.fifo' }]").await;
    let mut attributes = redrive_to("dead.fifo");
    attributes["FifoQueue"] = json!("true");
    for count in 1..=21 {
        gateway.create(&format!("{count}.fifo"), attributes.clone()).await;
        let id = count.to_string();
        let message = json!({
            "QueueUrl": "dead.fifo", "MessageBody": "m", "MessageGroupId": id, "MessageDeduplicationId": id,
        });
        gateway.call("SendMessage", message).await;
        let receive = json!({ "QueueUrl": "dead.fifo", "VisibilityTimeout": 3600 });
        let first = gateway.call("ReceiveMessage", receive.clone()).await["Messages"][0].take();
        gateway.hide("dead.fifo", &first, 0).await;
        gateway.call("ReceiveMessage", receive).await;
        let page = gateway.in_console("dead.fifo").await;
        for list in ["dead_letter_sources", "blocked_groups"] {
            assert_eq!(page[list].as_array().unwrap().len(), count.min(20), "{list}");
            assert_eq!(page[format!("more_{list}")], count > 20, "{list}");
        }
    }
}
