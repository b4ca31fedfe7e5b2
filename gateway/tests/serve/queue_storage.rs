//! The Queue Storage adapter, on Azurite, behind a proxy that injects what only the service answers.

use crate::harness::{Gateway, Install, bodies, config_for, eventually, start, with_handle};
use crate::stub::{reply, serve};
use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use qferry_servers::{Azurite, Postgres};
use serde_json::json;
use std::sync::Arc;

const ALIASED: &str = "profile = 'queue-storage-classic-aliased'";

#[derive(Clone, Copy)]
enum Fault {
    Answer(u16, &'static str),
    /// The call takes effect, and its connection is cut.
    Lose,
    /// The call takes effect, and is never answered.
    Stall,
    Garble,
}

/// Each fault meets the next request whose method and URL have these in them.
type Planned = Arc<Mutex<Vec<(&'static str, &'static str, Fault)>>>;

struct Account {
    _azurite: Azurite,
    planned: Planned,
    settings: String,
}

impl Account {
    async fn start() -> Self {
        let (azurite, planned) = (Azurite::start().unwrap(), Planned::default());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let (origin, faults) = (azurite.origin.clone(), planned.clone());
        let relay = move |request| relay(client.clone(), origin.clone(), faults.clone(), request);
        let text = Azurite::connection_string(&serve(None, relay).await);
        let settings = format!("{{ kind = 'queue-storage', connection_string = '{text}' }}");
        Self { _azurite: azurite, planned, settings }
    }

    async fn with_queue(route: &str) -> (Self, Gateway) {
        let account = Self::start().await;
        let gateway = start(&config_for(&account.settings, route)).await;
        gateway.create("q", json!({})).await;
        (account, gateway)
    }

    fn plan(&self, method: &'static str, url: &'static str, fault: Fault) {
        self.planned.lock().push((method, url, fault));
    }
}

async fn relay(
    client: reqwest::Client,
    origin: String,
    planned: Planned,
    request: Request<Bytes>,
) -> Option<Response<Bytes>> {
    let (head, body) = request.into_parts();
    let (url, mut body) = (format!("{origin}{}", head.uri), body.to_vec());
    let meets = |(method, part, _): &(&str, &str, _)| head.method == *method && url.contains(part);
    let position = planned.lock().iter().position(meets);
    let fault = position.map(|position| planned.lock()[position].2);
    let used_up = || position.map(|position| planned.lock().remove(position));
    match fault {
        Some(Fault::Answer(status, code)) => {
            let mut answer = reply(status, "");
            answer.headers_mut().insert("x-ms-error-code", code.parse().unwrap());
            return used_up().map(|_| answer);
        }
        Some(Fault::Garble) => {
            let at = body.len() / 2;
            body[at] = if body[at] == b'A' { b'B' } else { b'A' };
        }
        _ => {}
    }
    let answer =
        client.request(head.method, url).headers(head.headers).body(body).send().await.ok()?;
    used_up();
    match fault {
        Some(Fault::Lose) => return None,
        Some(Fault::Stall) => std::future::pending().await,
        _ => {}
    }
    let (status, headers) = (answer.status().as_u16(), answer.headers().clone());
    let mut relayed = reply(status, answer.bytes().await.ok()?);
    *relayed.headers_mut() = headers;
    Some(relayed)
}

#[tokio::test]
async fn a_busy_entry_is_tried_again_alone_and_one_of_unknown_effect_is_not() {
    let (account, gateway) = Account::with_queue("").await;
    let entries: Vec<_> =
        (0..3).map(|n| json!({ "Id": n.to_string(), "MessageBody": "m" })).collect();
    let batch = json!({ "QueueUrl": "q", "Entries": entries });
    account.plan("POST", "/messages", Fault::Answer(503, "ServerBusy"));
    let answer = gateway.call("SendMessageBatch", batch).await;
    assert_eq!(answer["Successful"].as_array().unwrap().len(), 3);
    assert_eq!([gateway.visible("q").await, gateway.native_calls("PutMessage").await], [3, 4]);

    account.plan("POST", "/messages", Fault::Lose);
    assert_eq!(gateway.try_send("q", "unknown").await.unwrap_err().0, 503);
    assert_eq!(gateway.visible("q").await, 4);

    let message = gateway.receive("q", 20).await.remove(0);
    account.plan("DELETE", "popreceipt", Fault::Answer(500, "InternalError"));
    account.plan("DELETE", "popreceipt", Fault::Lose);
    gateway.delete("q", &message).await;
    assert_eq!(gateway.visible("q").await, 3);
}

#[tokio::test]
async fn a_purge_is_repeated_until_it_is_done() {
    let (account, gateway) = Account::with_queue("").await;
    gateway.send("q", "one").await;
    (0..6)
        .for_each(|_| account.plan("DELETE", "/messages", Fault::Answer(500, "OperationTimedOut")));
    gateway.call("PurgeQueue", json!({ "QueueUrl": "q" })).await;
    assert_eq!([gateway.visible("q").await, gateway.native_calls("ClearMessages").await], [0, 7]);
}

#[tokio::test]
async fn long_polls_share_calls_and_a_damaged_message_is_set_aside() {
    let (account, gateway) = Account::with_queue("").await;
    let poll = json!({ "QueueUrl": "q", "WaitTimeSeconds": 3 });
    futures::future::join_all((0..200).map(|_| gateway.call("ReceiveMessage", poll.clone()))).await;
    let calls = gateway.native_calls("GetMessages").await;
    assert!(calls < 50, "200 polls took {calls} calls");

    account.plan("POST", "/messages", Fault::Garble);
    gateway.send("q", &"damaged".repeat(50)).await;
    gateway.send("q", "sound").await;
    gateway.take("q", "sound").await;
    assert_eq!([gateway.events("q", "set_aside").await, gateway.visible("q").await], [1, 1]);
}

#[tokio::test]
async fn an_unchanged_receipt_outlives_a_restart_and_fifo_is_refused() {
    let (_account, mut gateway) = Account::with_queue("").await;
    gateway.send("q", "one").await;
    let message = gateway.take("q", "one").await;
    gateway.restart().await;
    gateway.delete("q", &message).await;
    assert_eq!(gateway.visible("q").await, 0);
    let fifo = json!({ "QueueName": "q.fifo", "Attributes": { "FifoQueue": "true" } });
    assert_eq!(gateway.refused("CreateQueue", fifo).await, "UnsupportedOperation");
}

#[tokio::test]
async fn a_changed_receipt_works_on_any_replica_and_a_racing_delete_is_not_lost() {
    let (account, control) = (Account::start().await, Postgres::start().unwrap());
    let config = control.control_config("control", &account.settings, ALIASED);
    let (mut a, b) = (start(&config).await, start(&config).await);
    a.create("q", json!({ "VisibilityTimeout": "600" })).await;
    a.send("q", "one").await;
    let message = a.take("q", "one").await;
    a.hide("q", &message, 600).await;
    b.hide("q", &message, 600).await;
    a.restart().await;
    a.delete("q", &message).await;
    assert_eq!(b.visible("q").await, 0);

    for _ in 0..20 {
        a.send("q", "raced").await;
        let mut request = with_handle("q", &a.take("q", "raced").await);
        request["VisibilityTimeout"] = json!(600);
        let deleted = async || b.try_call("DeleteMessage", request.clone()).await.is_ok();
        let _ = tokio::join!(
            a.try_call("ChangeMessageVisibility", request.clone()),
            eventually(deleted)
        );
        assert_eq!(b.visible("q").await, 0);
    }
}

#[tokio::test]
async fn a_crash_between_the_two_writes_loses_the_receipt_but_not_the_message() {
    let (account, mut gateway) = Account::with_queue(ALIASED).await;
    gateway.send("q", "one").await;
    let mut request = with_handle("q", &gateway.take("q", "one").await);
    request["VisibilityTimeout"] = json!(1);
    account.plan("PUT", "popreceipt", Fault::Stall);
    let change =
        gateway.http.post(&gateway.url).header("x-amz-target", "AmazonSQS.ChangeMessageVisibility");
    tokio::spawn(change.body(request.to_string()).send());
    eventually(async || account.planned.lock().is_empty()).await;
    gateway.restart().await;

    let is_reported_lost = async || {
        let (status, _) = gateway.try_call("DeleteMessage", request.clone()).await.unwrap_err();
        status == 400
    };
    eventually(is_reported_lost).await;
    assert_eq!(bodies(&gateway.receive("q", 20).await), ["one"]);
}

#[tokio::test]
async fn validate_names_a_missing_permission_and_another_store_is_refused() {
    let (account, gateway) = Account::with_queue("").await;
    let validate = async || {
        let install = Install::new(&config_for(&account.settings, ""));
        tokio::task::spawn_blocking(move || install.validate_online()).await.unwrap()
    };
    assert_eq!(validate().await.0, 0);
    account.plan("PUT", "popreceipt", Fault::Answer(403, "AuthorizationPermissionMismatch"));
    let (code, printed) = validate().await;
    assert!(code == 1 && printed.contains("queues/messages/write is missing"), "{printed}");
    assert_eq!(gateway.visible("q").await, 0);

    let stranger = Install::new(&config_for(&account.settings, ""));
    assert!(stranger.refusal_to_start().await.contains("belongs to control store"));
    let wrong_key = Install::new(&config_for(&account.settings.replace("Eby8", "AAAA"), ""));
    let (code, printed) =
        tokio::task::spawn_blocking(move || wrong_key.validate_online()).await.unwrap();
    assert!(code == 1 && printed.contains("403") && !printed.contains("AAAA"), "{printed}");
}

#[tokio::test]
async fn a_late_change_is_told_that_its_message_is_not_in_flight() {
    let (_account, gateway) = Account::with_queue(ALIASED).await;
    gateway.send("q", "one").await;
    let first = gateway.take("q", "one").await;
    gateway.hide("q", &first, 0).await;
    let second = gateway.take("q", "one").await;
    let mut late = with_handle("q", &first);
    late["VisibilityTimeout"] = json!(60);
    assert_eq!(gateway.refused("ChangeMessageVisibility", late).await, "MessageNotInflight");
    gateway.delete("q", &second).await;
    assert_eq!(gateway.visible("q").await, 0);
}
