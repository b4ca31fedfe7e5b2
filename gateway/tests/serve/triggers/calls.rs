//! Batches, and what becomes of their messages after each kind of answer.

use super::function::{Function, of_trigger, until_deleted};
use crate::harness::{eventually, redrive_to, start};
use serde_json::{Value, json};

fn brief() -> Value {
    json!({ "VisibilityTimeout": "1" })
}

#[tokio::test]
async fn only_the_reported_messages_come_again_and_a_wrong_report_fails_all() {
    let mut function = Function::start().await;
    let gateway = function
        .with_backlog("q", brief(), &["a", "b", "c"], "", "report_batch_item_failures = true")
        .await;
    function.next().await.answer(200, json!({ "batchItemFailures": [{ "itemIdentifier": "" }] }));
    let second = function.next().await;
    assert_eq!(second.receive_counts(), ["2"; 3]);
    second.fail(&["b"]);
    let third = function.next().await;
    assert_eq!(third.bodies(), ["b"]);
    third.succeed();
    until_deleted(&gateway, "q", 3).await;
    assert_eq!(of_trigger(&gateway, "messages_total", "q", r#",event="failed""#).await, 4);
}

#[tokio::test]
async fn a_report_is_ignored_unless_the_trigger_asks_for_it() {
    let mut function = Function::start().await;
    let gateway = function.with_backlog("q", brief(), &["a"], "", "").await;
    function.next().await.fail(&["a"]);
    until_deleted(&gateway, "q", 1).await;
}

#[tokio::test]
async fn a_function_error_under_200_leads_to_the_dead_letter_queue_and_is_shown() {
    let (mut function, mut attributes) = (Function::start().await, redrive_to("dead"));
    let gateway =
        start(&format!("{}queues = [{{ name = 'dead' }}]", function.config("q", "", ""))).await;
    eventually(async || gateway.log().contains("its queue does not exist")).await;
    attributes["VisibilityTimeout"] = json!("1");
    gateway.create("q", attributes).await;
    gateway.send("q", "card 4111").await;
    function
        .next()
        .await
        .answer(200, json!({ "errorType": "ValueError", "errorMessage": "card 4111" }));
    gateway.take("dead", "card 4111").await;
    assert_eq!(of_trigger(&gateway, "failing", "q", "").await, 1);
    let shown = async || {
        gateway
            .http
            .get(format!("{}/api/triggers", gateway.admin_url()))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    eventually(async || shown().await.contains("the function failed with ValueError")).await;
    assert!(!gateway.log().contains("4111"));
    gateway.send("q", "good").await;
    function.next().await.succeed();
    eventually(async || of_trigger(&gateway, "failing", "q", "").await == 0).await;
}

#[tokio::test]
async fn an_outage_uses_up_no_receive() {
    let mut function = Function::start().await;
    let down = "functions = [{ name = 'f', url = 'http://127.0.0.1:1' }]\ntriggers = [{ queue = 'q', function = 'f', batch_size = 1 }]\n";
    let gateway = start(&format!("{down}queues = [{{ name = 'dead' }}]")).await;
    let mut attributes = redrive_to("dead");
    attributes["VisibilityTimeout"] = json!("1");
    gateway.create("q", attributes).await;
    for number in 0..20 {
        gateway.send("q", &number.to_string()).await;
    }
    // By then some batches have been given back.
    eventually(async || gateway.events("q", "received").await > 6).await;
    gateway.reload(&function.config("q", "", "batch_size = 1")).await;
    function.next().await.answer(429, "");
    function.next().await.answer(503, "");
    for _ in 0..20 {
        let call = function.next().await;
        assert_eq!(call.receive_counts(), ["1"]);
        call.succeed();
    }
    until_deleted(&gateway, "q", 20).await;
    assert_eq!(gateway.visible("dead").await, 0);
}

#[tokio::test]
async fn a_message_stays_hidden_past_its_queues_timeout_and_a_call_ends_at_its_own() {
    let mut function = Function::start().await;
    let gateway = function.with_backlog("q", brief(), &["a"], "timeout_seconds = 8", "").await;
    let _hanging = function.next().await;
    assert_eq!(gateway.receive("q", 3).await, [] as [Value; 0]);
    let second = function.next().await;
    assert_eq!(second.receive_counts(), ["2"]);
    assert_eq!(of_trigger(&gateway, "calls_total", "q", r#",outcome="failed""#).await, 1);
}

#[tokio::test]
async fn a_handler_can_use_the_receipt_handle() {
    let mut function = Function::start().await;
    let gateway =
        function.with_backlog("q", json!({ "VisibilityTimeout": "600" }), &["a"], "", "").await;
    let call = function.next().await;
    gateway.hide("q", &json!({ "ReceiptHandle": call.records()[0]["receiptHandle"] }), 2).await;
    call.answer(500, "");
    assert_eq!(function.next().await.receive_counts(), ["2"]);
}

#[tokio::test]
async fn a_window_fills_a_large_batch_and_no_call_passes_six_megabytes() {
    let mut function = Function::start().await;
    let gateway = start(&format!(
        "{}queues = [{{ name = 'q' }}]",
        function.config("q", "", "batch_size = 1200, batch_window_seconds = 300")
    ))
    .await;
    let entries: Vec<_> =
        (0..10).map(|id| json!({ "Id": id.to_string(), "MessageBody": "small" })).collect();
    for _ in 0..120 {
        gateway.call("SendMessageBatch", json!({ "QueueUrl": "q", "Entries": entries })).await;
    }
    let call = function.next().await;
    assert_eq!(call.records().len(), 1200);
    call.succeed();
    until_deleted(&gateway, "q", 1200).await;

    for _ in 0..6 {
        gateway.send("q", &"x".repeat(1 << 20)).await;
    }
    for count in [5, 1] {
        let call = function.next().await;
        assert!(call.records().len() == count && call.request.body().len() <= 6 << 20);
        call.succeed();
    }
    until_deleted(&gateway, "q", 1206).await;
}

#[tokio::test]
async fn a_group_has_one_batch_at_a_time_and_goes_on_from_its_failure() {
    let mut function = Function::start().await;
    let trigger = "batch_size = 2, report_batch_item_failures = true";
    let gateway = function.with_backlog("q.fifo", brief(), &["1", "2", "3"], "", trigger).await;
    let first = function.next().await;
    gateway
        .call(
            "SendMessage",
            json!({ "QueueUrl": "q.fifo", "MessageBody": "other", "MessageGroupId": "h" }),
        )
        .await;
    let beside = function.next().await;
    assert_eq!([first.bodies(), beside.bodies()].concat(), ["1", "2", "other"]);
    first.fail(&["2"]);
    assert_eq!(function.next().await.bodies(), ["2", "3"]);
}

#[tokio::test]
async fn a_message_that_matches_no_filter_is_deleted_and_counted() {
    let mut function = Function::start().await;
    let filters = r#"filters = [{ body = { kind = ["image"] } }, '{"body": {"owner": [null]}}']"#;
    let bodies = [r#"{"kind":"image"}"#, r#"{"kind":"video"}"#, "image", r#"{"owner":null}"#];
    let gateway = function.with_backlog("q", json!({}), &bodies, "", filters).await;
    let call = function.next().await;
    assert_eq!(call.bodies(), [bodies[0], bodies[3]]);
    call.succeed();
    until_deleted(&gateway, "q", 4).await;
    assert_eq!(of_trigger(&gateway, "messages_total", "q", r#",event="filtered""#).await, 2);
}

#[tokio::test]
async fn a_shutdown_lets_an_open_call_end_and_a_removed_trigger_stops() {
    let mut function = Function::start().await;
    let mut gateway =
        function.with_backlog("q", json!({}), &["a"], "", "max_concurrency = 1").await;
    let (call, log) = (function.next().await, gateway.install.path("log"));
    let answer = async {
        eventually(async || std::fs::read_to_string(&log).unwrap().contains("stopping")).await;
        call.succeed();
    };
    let (stopped, ()) = tokio::join!(gateway.process.terminate(), answer);
    stopped.unwrap();
    gateway.restart().await;
    assert_eq!(gateway.attributes("q").await["ApproximateNumberOfMessagesNotVisible"], "0");
    gateway.until_parked("q", 1).await;
    gateway.reload("").await;
    gateway.until_parked("q", 0).await;
    gateway.send("q", "b").await;
    gateway.take("q", "b").await;
    assert!(function.has_no_call());
}
