//! `qferry migrate --topic`.

use crate::harness::{Api, BINARY, Gateway, Install, arn, bodies, eventually, start};
use crate::relocation::{qferry, succeed, with_far};
use crate::replicas::replicas;
use crate::sns_client::{Endpoint, TOPIC};
use qferry_contract::timing::STALE_WRITES;
use qferry_control::records::GRACE;
use qferry_servers::Postgres;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const FIFO_TOPIC: &str = "arn:aws:sns:us-east-1:000000000000:t.fifo";

/// The queues `live.fifo` and `late.fifo` are subscribed, and `again.fifo` is not.
fn fifo_declarations(backend: &str) -> String {
    let queue = |name| format!("{{ name = '{name}.fifo', attributes = {{ FifoQueue = true }} }}");
    let subscription = |name| {
        format!(
            "{{ protocol = 'sqs', endpoint = '{name}.fifo', attributes = {{ RawMessageDelivery = true }} }}"
        )
    };
    format!(
        r#"sns.backend = '{backend}'
        queues = [{}]
        [[topics]]
        name = 't.fifo'
        attributes = {{ FifoTopic = true, ArchivePolicy = '{{"MessageRetentionPeriod":1}}' }}
        subscriptions = [{}]"#,
        ["live", "late", "again"].map(queue).join(", "),
        ["live", "late"].map(subscription).join(", ")
    )
}

fn postgres(database: &Postgres, schema: &str) -> String {
    format!("{{ kind = 'postgres', url = '{}', schema = '{schema}' }}", database.url)
}

/// Repeats the publish until it is acknowledged, as an SDK would, and returns the answer.
async fn publish_fifo(api: &Api, group: &str, number: usize) -> Value {
    let text = format!("{group}-{number}");
    let form = format!(
        "Action=Publish&TopicArn={FIFO_TOPIC}&Message={text}&MessageGroupId={group}&MessageDeduplicationId={text}"
    );
    for _ in 0..600 {
        let request =
            api.http.post(&api.url).header("accept", "application/json").body(form.clone());
        if let Ok(answer) = request.send().await
            && answer.status() != 503
            && let Ok(body) = answer.bytes().await
        {
            let mut tree: Value = serde_json::from_slice(&body).unwrap();
            assert!(tree["ErrorResponse"].is_null(), "{tree}");
            return tree["PublishResponse"]["PublishResult"].take();
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("{text} was never acknowledged");
}

/// Publishes one group in order, through each of `apis` in turn, and returns how many it published.
fn load(apis: Vec<Api>, group: &'static str, stop: &CancellationToken) -> JoinHandle<usize> {
    let stop = stop.clone();
    tokio::spawn(async move {
        let (mut count, mut last) = (0, 0_u128);
        while !stop.is_cancelled() {
            let answer = publish_fifo(&apis[count % apis.len()], group, count).await;
            let sequence = answer["SequenceNumber"].as_str().unwrap().parse().unwrap();
            assert!(sequence > last, "{group}-{count}");
            (count, last) = (count + 1, sequence);
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        count
    })
}

/// The queue must hold exactly this many messages of each group, in their order.
async fn assert_holds(api: &Api, queue: &str, groups: &[(&str, usize)]) {
    let (total, mut seen) = (groups.iter().map(|(_, count)| count).sum(), Vec::new());
    eventually(async || {
        let messages = api.receive(queue, 1).await;
        seen.extend(bodies(&messages).into_iter().map(str::to_owned));
        for message in &messages {
            api.delete(queue, message).await;
        }
        messages.is_empty() && seen.len() >= total
    })
    .await;
    assert_eq!(seen.len(), total, "{queue}");
    for (group, count) in groups {
        let found: Vec<_> = seen.iter().filter(|it| it.starts_with(group)).cloned().collect();
        let expected: Vec<_> = (0..*count).map(|number| format!("{group}-{number}")).collect();
        assert_eq!(found, expected, "{queue}");
    }
}

async fn begin(gateway: &Gateway, topic: &str, to: &str) {
    let url = format!("{}/api/topic-moves/{topic}", gateway.admin_url());
    let request = gateway.http.post(url).header("content-type", "application/json");
    let answer = request.body(json!({ "to": to }).to_string()).send().await.unwrap();
    assert_eq!(answer.status(), 200, "{}", answer.text().await.unwrap());
}

async fn report(gateway: &Gateway, topic: &str) -> Value {
    let url = format!("{}/api/topic-moves/{topic}", gateway.admin_url());
    let body = gateway.http.get(url).send().await.unwrap().bytes().await.unwrap();
    serde_json::from_slice::<Value>(&body).unwrap()["topics"][0].take()
}

#[tokio::test]
async fn a_fifo_topic_keeps_its_order_backlog_duplicates_and_archive_through_a_kill() {
    let (database, outside) = (Postgres::start().unwrap(), Postgres::start().unwrap());
    let mut gateway = start(&format!(
        "{}backends.outside = {}
        routes = [{{ match = 'late*', backend = 'outside' }}, {{ match = '*', backend = 'local' }}]\n{}",
        with_far(&postgres(&database, "qferry")),
        postgres(&outside, "qferry"),
        fifo_declarations("local")
    ))
    .await;
    // Everything for `late.fifo` now stays in its outbox, some of it hidden until a retry.
    outside.control("stop").unwrap();
    let (first, stop) = (publish_fifo(&gateway, "x", 0).await, CancellationToken::new());
    let loads = ["a", "b"].map(|group| load(vec![gateway.api.clone()], group, &stop));
    eventually(async || gateway.visible("live.fifo").await > 40).await;

    begin(&gateway, "t.fifo", "far").await;
    eventually(async || report(&gateway, "t.fifo").await["stage"] == "pausing").await;
    gateway.restart().await;
    let said =
        succeed(&gateway, &["migrate", "--topic", "t.*", "--to", "far", "--format", "json"]).await;
    let moved = serde_json::from_str::<Value>(&said).unwrap()["topics"][0].take();
    assert_eq!((&moved["backend"], &moved["moving_to"]), (&json!("far"), &Value::Null));
    assert_eq!(publish_fifo(&gateway, "x", 0).await, first);
    publish_fifo(&gateway, "x", 1).await;
    let before = gateway.visible("live.fifo").await;
    eventually(async || gateway.visible("live.fifo").await > before + 10).await;
    stop.cancel();
    let [a, b] = loads;
    let groups = [("a", a.await.unwrap()), ("b", b.await.unwrap()), ("x", 2)];

    outside.control("start").unwrap();
    let policy =
        json!({ "PointType": "Timestamp", "StartingPoint": "2020-01-01T00:00:00Z" }).to_string();
    let request = [
        ("TopicArn", FIFO_TOPIC),
        ("Protocol", "sqs"),
        ("Endpoint", &arn("again.fifo")),
        ("Attributes.entry.1.key", "RawMessageDelivery"),
        ("Attributes.entry.1.value", "true"),
        ("Attributes.entry.2.key", "ReplayPolicy"),
        ("Attributes.entry.2.value", &policy),
    ];
    gateway.sns("Subscribe", &request).await;
    for queue in ["live.fifo", "again.fifo", "late.fifo"] {
        assert_holds(&gateway, queue, &groups).await;
    }
}

#[tokio::test]
async fn replicas_agree_on_a_fifo_topic_though_the_one_that_moves_it_is_killed() {
    let database = Postgres::start().unwrap();
    let more =
        format!("backends.far = {}\n{}", postgres(&database, "far"), fifo_declarations("main"));
    let [mut mover, b, c] = replicas(&database, &more).await;
    let (code, _, why) = qferry(&b, &["migrate", "--topic", "t.fifo", "--to", "local"]).await;
    assert!(code == 1 && why.contains("Replicas cannot share"), "{why}");
    let stop = CancellationToken::new();
    let publisher = load(vec![b.api.clone(), c.api.clone()], "a", &stop);
    eventually(async || b.visible("live.fifo").await > 10).await;

    let resources_at_source =
        || database.sql("SELECT count(*) FROM qferry.queues").unwrap().parse::<u32>().unwrap();
    let before = resources_at_source();
    begin(&mover, "t.fifo", "far").await;
    eventually(async || report(&b, "t.fifo").await["backend"] == "far").await;
    mover.process.kill().await.unwrap();
    succeed(&c, &["migrate", "--topic", FIFO_TOPIC, "--to", "far"]).await;
    stop.cancel();
    assert_holds(&b, "live.fifo", &[("a", publisher.await.unwrap())]).await;
    // The topic and its two outboxes are removed from the source.
    eventually(async || resources_at_source() == before - 3).await;
    let declared = "SELECT record::json -> 'declared' IS NOT NULL
        AND record::json #> '{subscriptions,0,declared}' IS NOT NULL FROM qferry_control.topics";
    assert_eq!(database.sql(declared).unwrap(), "t");
}

#[tokio::test]
async fn a_standard_topic_takes_along_a_notification_that_waits_for_its_retry() {
    let database = Postgres::start().unwrap();
    let far = with_far(&postgres(&database, "qferry"));
    let (gateway, mut endpoint) =
        (start(&format!("{far}topics = [{{ name = 't' }}]")).await, Endpoint::start().await);
    let hourly = json!({ "healthyRetryPolicy": { "minDelayTarget": 3000, "maxDelayTarget": 3000, "numRetries": 1 } });
    let subscription = endpoint.join(&gateway, &[("DeliveryPolicy", &hourly.to_string())]).await;
    endpoint.statuses.lock().push_back(500);
    gateway.publish("waiting").await;
    let failed = endpoint.next_json().await;

    let said = succeed(&gateway, &["migrate", "--topic", "t", "--to", "far", "--dry-run"]).await;
    assert!(said.contains("would move to far"), "{said}");
    assert_eq!(report(&gateway, "t").await["moving_to"], Value::Null);
    begin(&gateway, "t", "far").await;
    eventually(async || report(&gateway, "t").await["backend"] == "far").await;
    let (code, _, why) = qferry(&gateway, &["migrate", "--topic", "t", "--to", "local"]).await;
    assert!(code == 1 && why.contains("is moving to far"), "{why}");
    gateway.publish("during").await;
    assert_eq!(endpoint.next_json().await["Message"], "during");
    succeed(&gateway, &["migrate", "--topic", "?", "--to", "far"]).await;
    assert_eq!(endpoint.next_json().await["MessageId"], failed["MessageId"]);

    // Repeating it changes nothing, and the subscription has the ARN that it had.
    succeed(&gateway, &["migrate", "--topic", TOPIC, "--to", "far"]).await;
    gateway.sns("GetSubscriptionAttributes", &[("SubscriptionArn", &subscription)]).await;
    gateway.publish("after").await;
    assert_eq!(endpoint.next_json().await["Message"], "after");
}

#[tokio::test]
async fn a_target_that_fails_during_the_pause_ends_it_and_a_topic_can_move_back() {
    let database = Postgres::start().unwrap();
    let far = with_far(&postgres(&database, "qferry"));
    let gateway = start(&format!("{far}{}", fifo_declarations("local"))).await;
    let first = publish_fifo(&gateway, "a", 0).await;
    begin(&gateway, "t.fifo", "far").await;
    eventually(async || report(&gateway, "t.fifo").await["stage"] == "pausing").await;
    database.control("stop").unwrap();
    publish_fifo(&gateway, "a", 1).await;
    eventually(async || report(&gateway, "t.fifo").await["paused"].is_string()).await;
    assert_eq!(report(&gateway, "t.fifo").await["backend"], "local");

    database.control("start").unwrap();
    eventually(async || report(&gateway, "t.fifo").await["moving_to"].is_null()).await;
    assert_eq!(report(&gateway, "t.fifo").await["backend"], "far");
    let third = publish_fifo(&gateway, "a", 2).await;
    succeed(&gateway, &["migrate", "--topic", "t.fifo", "--to", "local"]).await;
    assert_eq!(
        [publish_fifo(&gateway, "a", 0).await, publish_fifo(&gateway, "a", 2).await],
        [first, third]
    );
    publish_fifo(&gateway, "a", 3).await;
    assert_holds(&gateway, "live.fifo", &[("a", 4)]).await;
}

#[tokio::test]
async fn a_draining_subscription_is_kept_while_its_notifications_are_at_the_source() {
    let (database, mut endpoint) = (Postgres::start().unwrap(), Endpoint::start().await);
    let far = with_far(&postgres(&database, "qferry"));
    let config = |subscription: &str| {
        format!("{far}topics = [{{ name = 't', subscriptions = [{subscription}] }}]")
    };
    let retries = "{ numRetries = 1, minDelayTarget = 3000, maxDelayTarget = 3000 }";
    let gateway = start(&config(&format!(
        "{{ protocol = 'http', endpoint = '{}', attributes.DeliveryPolicy.healthyRetryPolicy = {retries} }}",
        endpoint.url
    )))
    .await;
    gateway.follow(&endpoint.next_json().await["SubscribeURL"]).await;
    endpoint.statuses.lock().push_back(503);
    gateway.publish("held").await;
    endpoint.next().await;
    gateway.reload(&config("")).await;
    gateway.until_logged("drain the http subscription").await;
    // From now on an empty outbox would end the subscription, and the move gives it an empty one.
    tokio::time::sleep(STALE_WRITES + Duration::from_micros(GRACE as u64)).await;
    succeed(&gateway, &["migrate", "--topic", "t", "--to", "far"]).await;
    assert_eq!(endpoint.next_json().await["Message"], "held");
    gateway.until_logged("remove the http subscription").await;
}

#[tokio::test]
async fn a_move_that_cannot_be_made_is_refused_before_any_change() {
    let origin = start("").await;
    let install = Install::new(&format!(
        "topics = [{{ name = 't' }}]
        backends.second = {{ kind = 'sqlite', data_dir = 'second' }}
        backends.broker = {{ kind = 'aws', endpoint = '{}', region = 'us-east-1', access_key_id = 'a', secret_access_key = 'b' }}",
        origin.url
    ));
    let mut gateway = install.start().await;
    for (topic, to, reason) in [
        ("t", "broker", "cannot hold topics"),
        ("t", "secnod", "no backend named"),
        ("u*", "second", "No topic matches"),
    ] {
        let (code, _, why) = qferry(&gateway, &["migrate", "--topic", topic, "--to", to]).await;
        assert!(code == 1 && why.contains(reason), "{why}");
    }
    gateway.process.terminate().await.unwrap();
    let command = gateway.install.command(BINARY).arg("--passive");
    let passive = gateway.install.start_with(command).await;
    let (code, _, why) = qferry(&passive, &["migrate", "--topic", "t", "--to", "second"]).await;
    assert!(code == 1 && why.contains("passive"), "{why}");
    let report = report(&passive, "t").await;
    assert_eq!((&report["backend"], &report["moving_to"]), (&json!("local"), &Value::Null));
}
