//! The console's API, and its guards. `gateway/console/tests` has it in a browser.

use crate::harness::{Gateway, arn, bodies, eventually, redrive_to, start};
use crate::moves::{drain, fill_dead_letter_queue};
use crate::replicas::replicas;
use crate::sns_client::Endpoint;
use qferry_servers::Postgres;
use reqwest::Method;
use serde_json::{Value, json};

impl Gateway {
    /// A GET, or with a body a POST. An answer that is not JSON comes as a string.
    pub async fn admin(&self, path: &str, body: Option<Value>) -> (u16, Value) {
        let url = format!("{}/api/{path}", self.admin_url());
        let request = match body {
            Some(body) => self.http.post(url).body(body.to_string()),
            None => self.http.get(url),
        };
        let response = request.header("content-type", "application/json").send().await.unwrap();
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        (status, text.parse().unwrap_or(Value::String(text)))
    }

    pub async fn shown(&self, path: &str) -> Value {
        let (status, answer) = self.admin(path, None).await;
        assert_eq!(status, 200, "{answer}");
        answer
    }

    async fn status_of(&self, method: Method, path: &str, headers: &[(&str, &str)]) -> u16 {
        let request = self.http.request(method, format!("{}{path}", self.admin_url()));
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        request.body(r#"{"confirm":"q"}"#).send().await.unwrap().status().as_u16()
    }
}

pub fn column<'a>(rows: &'a Value, name: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[name].as_str().unwrap()).collect()
}

#[tokio::test]
async fn queues_are_searched_and_paged() {
    let declared: Vec<_> = (0..60).map(|n| format!("{{ name = 'q{n:02}' }}")).collect();
    let gateway = start(&format!("queues = [{}]", declared.join(","))).await;
    gateway.send("q57", "1").await;
    let first = gateway.shown("queues").await;
    assert_eq!(
        (column(&first["queues"], "name").len(), &first["paging"]["matching"]),
        (50, &json!(60))
    );
    assert_eq!(column(&gateway.shown("queues?offset=58").await["queues"], "name"), ["q58", "q59"]);
    let found = gateway.shown("queues?search=Q57").await["queues"][0].take();
    assert_eq!((&found["visible"], &found["profile"]), (&json!(1), &json!("sqlite-classic")));
    assert_eq!(gateway.admin("queues?offset=-1", None).await.0, 400);
    assert_eq!(gateway.admin("queues/missing", None).await.0, 404);
    let charted = async || gateway.shown("overview").await["rates"]["steps"].take();
    eventually(async || charted().await.as_array().unwrap().contains(&json!([1, 0, 0, 0]))).await;
}

#[tokio::test]
async fn looking_at_messages_claims_none_and_a_blocked_group_is_named() {
    let database = Postgres::start().unwrap();
    let [on_postgres] = replicas(&database, "").await;
    for gateway in [start("").await, on_postgres] {
        gateway.create("q.fifo", json!({ "KmsMasterKeyId": "k" })).await;
        let sent: Vec<_> = (0..25).map(|n| format!("secret {n}")).collect();
        for body in &sent {
            gateway.send("q.fifo", body).await;
        }
        let first = gateway.shown("queues/q.fifo/messages").await;
        let next = format!("queues/q.fifo/messages?after={}", first["next"].as_str().unwrap());
        let second = gateway.shown(&next).await;
        assert_eq!([&first, &second].map(|page| column(&page["messages"], "body")).concat(), sent);
        assert!(second["next"].is_null() && !gateway.log().contains("secret"));
        assert_eq!(gateway.admin("queues/q.fifo/messages?after=1", None).await.0, 400);
        assert_eq!(gateway.shown("queues/q.fifo").await["blocked_groups"], json!([]));

        let received = gateway.receive("q.fifo", 0).await;
        assert_eq!(bodies(&received), sent[..10]);
        assert_eq!(received[0]["Attributes"]["ApproximateReceiveCount"], "1");
        assert_eq!(gateway.shown("queues/q.fifo").await["blocked_groups"], json!([]));
        gateway.hide("q.fifo", &received[0], 0).await;
        let blocked = gateway.shown("queues/q.fifo").await["blocked_groups"][0].take();
        assert_eq!((&blocked["group"], &blocked["head"]), (&json!("g"), &received[0]["MessageId"]));
    }
}

#[tokio::test]
async fn an_operator_sends_redrives_and_purges() {
    let gateway = start("").await;
    fill_dead_letter_queue(&gateway, "q", "dead", 3).await;
    assert_eq!(gateway.shown("queues/dead").await["dead_letter_sources"], json!(["q"]));
    assert_eq!(gateway.admin("queues/dead/redrive", Some(json!({}))).await.0, 200);
    eventually(async || gateway.shown("queues/dead").await["redrive"]["status"] == "COMPLETED")
        .await;
    assert_eq!(drain(&gateway, "q").await.len(), 3);
    assert_eq!(gateway.admin("queues/dead/cancel-redrive", Some(json!({}))).await.0, 400);

    assert_eq!(gateway.admin("queues/q/send", Some(json!({ "body": "\u{0}" }))).await.0, 400);
    assert_eq!(gateway.admin("queues/q/send", Some(json!({ "body": "1" }))).await.0, 200);
    assert_eq!(gateway.admin("queues/q/purge", Some(json!({ "confirm": "dead" }))).await.0, 400);
    assert_eq!(gateway.visible("q").await, 1);
    assert_eq!(gateway.admin("queues/q/purge", Some(json!({ "confirm": "q" }))).await.0, 200);
    assert_eq!(gateway.visible("q").await, 0);
}

#[tokio::test]
async fn an_operators_redrive_passes_over_a_message_that_came_from_no_queue() {
    let gateway = start("").await;
    fill_dead_letter_queue(&gateway, "q", "dead", 0).await;
    gateway.send("dead", "9").await;
    for body in ["1", "2"] {
        gateway.send("q", body).await;
        gateway.hide("q", &gateway.take("q", body).await, 0).await;
        assert!(gateway.receive("q", 0).await.is_empty());
    }
    for (request, moved, left_behind) in [
        (json!({ "per_second": 10 }), vec![1, 2], 1),
        (json!({ "destination": arn("q") }), vec![9], 0),
    ] {
        assert_eq!(gateway.admin("queues/dead/redrive", Some(request)).await.0, 200);
        let task = async || gateway.shown("queues/dead").await["redrive"].take();
        eventually(async || {
            task().await["status"] == "COMPLETED" && gateway.visible("dead").await == left_behind
        })
        .await;
        assert_eq!(
            (drain(&gateway, "q").await, &task().await["left_behind"]),
            (moved, &json!(left_behind))
        );
    }
}

#[tokio::test]
async fn a_dead_letter_queue_that_is_filling_has_traffic_and_comes_first() {
    let mut gateway = start("").await;
    for number in 0..6 {
        gateway.create(&format!("dead-{number}"), json!({})).await;
        gateway.create(&format!("q-{number}"), redrive_to(&format!("dead-{number}"))).await;
        for _ in 0..if number < 5 { 2 } else { 0 } {
            gateway.send(&format!("dead-{number}"), "old").await;
        }
    }
    gateway.restart().await;
    gateway.send("q-5", "poison").await;
    gateway.hide("q-5", &gateway.take("q-5", "poison").await, 0).await;
    assert!(gateway.receive("q-5", 0).await.is_empty());
    let first = async || gateway.shown("overview").await["dead_letters"][0].take();
    eventually(async || first().await["name"] == "dead-5" && first().await["is_growing"] == true)
        .await;
    let steps = gateway.shown("queues?search=dead-5").await["queues"][0]["rates"]["steps"].take();
    assert!(steps.as_array().unwrap().contains(&json!([1, 0, 0, 0])), "{steps}");
    let sorted = gateway.shown("queues?sort=visible&pattern=*-5").await;
    assert_eq!(column(&sorted["queues"], "name"), ["dead-5", "q-5"]);
    assert_eq!(gateway.admin("queues?sort=colour", None).await.0, 400);
}

#[tokio::test]
async fn a_duplicate_is_not_reported_as_sent() {
    let gateway = start("queues = [{ name = 'q.fifo' }]").await;
    let message = json!({ "body": "1", "group": "g", "dedup_id": "d" });
    for is_duplicate in [false, true] {
        assert_eq!(
            gateway.admin("queues/q.fifo/send", Some(message.clone())).await.1["duplicate"],
            is_duplicate
        );
    }
}

#[tokio::test]
async fn a_subscription_shows_its_filter_its_failure_and_its_dead_letter_queue() {
    let gateway = start("topics = [{ name = 't' }]\nqueues = [{ name = 'dead' }]").await;
    let (filter, to_dead) = (
        r#"{"kind":[{"exists":false}]}"#,
        json!({ "deadLetterTargetArn": arn("dead") }).to_string(),
    );
    let mut endpoint = Endpoint::start().await;
    endpoint.join(&gateway, &[("FilterPolicy", filter), ("RedrivePolicy", &to_dead)]).await;
    endpoint.statuses.lock().push_back(404);
    let tagged = [
        ("Message", "m"),
        ("MessageAttributes.entry.1.Name", "other"),
        ("MessageAttributes.entry.1.Value.DataType", "String"),
        ("MessageAttributes.entry.1.Value.StringValue", "1"),
    ];
    gateway.sns("Publish", &tagged).await;
    let subscription = async || gateway.shown("topics/t").await["subscriptions"][0].take();
    eventually(async || subscription().await["last_error"]["is_current"] == true).await;
    let failing = subscription().await;
    assert!(failing["last_error"]["error"].as_str().unwrap().contains("404"), "{failing}");
    assert_eq!(
        (&failing["filter"], &failing["dead_letter_queue"]),
        (&json!(filter), &json!("dead"))
    );
    assert_eq!(gateway.shown("queues/dead").await["dead_letter_topics"], json!(["t"]));
    assert_eq!(column(&gateway.shown("overview").await["dead_letters"], "name"), ["dead"]);
    assert!(gateway.shown("topics/t").await["events"]["delivered"].is_null());

    gateway.sns("Publish", &tagged).await;
    eventually(async || subscription().await["last_error"]["is_current"] == false).await;
    assert_eq!(gateway.shown("topics/t").await["events"]["delivered"], 1);
}

#[tokio::test]
async fn the_console_acts_where_clients_need_keys_and_hides_a_subscribers_secrets() {
    let subscriber = crate::stub::serve(None, |_| async { None }).await;
    let config = format!(
        "credentials = [{{ access_key_id = 'k', secret_access_key = 's' }}]
         queues = [{{ name = 'q' }}]
         topics = [{{ name = 't', subscriptions = [
             {{ protocol = 'sqs', endpoint = 'q' }},
             {{ protocol = 'http', endpoint = '{subscriber}/hook?token=sesame' }},
         ] }}]"
    );
    let gateway = start(&config).await;
    assert_eq!(gateway.admin("queues/q/send", Some(json!({ "body": "1" }))).await.0, 200);
    let topic = gateway.shown("topics").await["topics"][0].take();
    assert_eq!(topic["subscription_count"], 2);
    assert!(!topic.to_string().contains("sesame"), "{topic}");
}

#[tokio::test]
async fn another_site_can_neither_read_nor_act() {
    let gateway = start("queues = [{ name = 'q' }]\nadmin_hosts = ['console.example']").await;
    gateway.send("q", "1").await;
    let (json, purge) = (("content-type", "application/json"), "/api/queues/q/purge");
    for foreign in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://127.0.0.1"),
        ("origin", "null"),
        ("host", "rebound.example"),
    ] {
        for (method, path) in
            [(Method::GET, "/api/queues"), (Method::GET, "/metrics"), (Method::POST, purge)]
        {
            assert_eq!(gateway.status_of(method, path, &[json, foreign]).await, 403, "{foreign:?}");
        }
    }
    let form = ("content-type", "text/plain");
    assert_eq!(gateway.status_of(Method::POST, purge, &[form]).await, 403);
    assert_eq!(gateway.status_of(Method::GET, purge, &[]).await, 405);
    assert_eq!(gateway.visible("q").await, 1);

    let link = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
    assert_eq!(gateway.status_of(Method::GET, "/", &link).await, 200);
    assert_eq!(gateway.status_of(Method::GET, "/api/queues", &link).await, 403);
    let own = [json, ("host", "console.example"), ("origin", "https://console.example")];
    assert_eq!(gateway.status_of(Method::POST, purge, &own).await, 200);
    let page = gateway.http.get(gateway.admin_url()).send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
}

#[tokio::test]
async fn only_the_page_is_served_without_the_token() {
    let gateway = start("queues = [{ name = 'q' }]\nadmin_token = 'sesame'").await;
    for path in ["overview", "topics", "queues", "queues/q", "queues/q/messages"] {
        assert_eq!(gateway.admin(path, None).await.0, 401, "{path}");
    }
    for action in ["send", "purge", "redrive", "cancel-redrive"] {
        assert_eq!(gateway.admin(&format!("queues/q/{action}"), Some(json!({}))).await.0, 401);
    }
    let signed_in = [("authorization", "Bearer sesame"), ("host", "any.example")];
    assert_eq!(gateway.status_of(Method::GET, "/api/queues", &signed_in).await, 200);
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/console/page")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let path = if name == "index.html" { "/".into() } else { format!("/console/{name}") };
        assert_eq!(gateway.status_of(Method::GET, &path, &[]).await, 200, "{path}");
    }
}
