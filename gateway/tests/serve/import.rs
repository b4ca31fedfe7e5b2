//! `qferry import`, from moto and from a second gateway.

use crate::audit::{outline, records};
use crate::aws::before;
use crate::harness::{BINARY, Gateway, start};
use aws_sdk_sqs::types::QueueAttributeName;
use qferry_conformance::fixture::policy_for_topic;
use qferry_conformance::{Credentials, sns_client_with, sqs_client};
use qferry_servers::{Moto, aws_settings};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

fn arn(service: &str, name: &str) -> String {
    format!("arn:aws:{service}:us-east-1:{}:{name}", Moto::ACCOUNT)
}

/// The exit code, and what it wrote to stdout and stderr.
pub async fn import(gateway: &Gateway, flags: &str) -> (i32, String) {
    let admin = gateway.metrics_url().replace("http://", "").replace("/metrics", "");
    let mut command = tokio::process::Command::new(BINARY);
    command.arg("import").args(flags.split_whitespace()).env("QFERRY_ADMIN_LISTEN", admin);
    let output = command.output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

/// Each item's outcome by its name, and all that was not carried.
pub async fn outcomes(gateway: &Gateway, flags: &str) -> (BTreeMap<String, String>, Vec<String>) {
    let (code, text) = import(gateway, &format!("--from main --format json {flags}")).await;
    let report: Value = serde_json::from_str(&text).unwrap_or_else(|_| panic!("{text}"));
    let items = report["items"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let left = items.clone().flat_map(|item| item["not_carried"].as_array().unwrap()).map(text);
    let left: Vec<_> = left.collect();
    assert_eq!(code, i32::from(!left.is_empty()));
    (items.map(|item| (text(&item["name"]), text(&item["outcome"]))).collect(), left)
}

async fn attributes_at(origin: &str, queue: &str) -> HashMap<QueueAttributeName, String> {
    let sqs = sqs_client(origin);
    let url = sqs.get_queue_url().queue_name(queue).send().await.unwrap().queue_url;
    let request = sqs.get_queue_attributes().set_queue_url(url);
    request.attribute_names(QueueAttributeName::All).send().await.unwrap().attributes.unwrap()
}

async fn fill_account(origin: &str) {
    let (sqs, sns) = (sqs_client(origin), sns_client_with(origin, &Credentials::default()));
    let redrive = json!({ "deadLetterTargetArn": arn("sqs", "dead"), "maxReceiveCount": 3 });
    let of_jobs = [
        ("RedrivePolicy", redrive.to_string()),
        ("Policy", policy_for_topic(&arn("sns", "shop-events"))),
        ("VisibilityTimeout", "77".into()),
    ];
    let of_fifo = [("FifoQueue", "true".into()), ("ContentBasedDeduplication", "true".into())];
    let queues: [(_, &[(&str, String)]); 4] =
        [("dead", &[]), ("shop-jobs", &of_jobs), ("shop-orders.fifo", &of_fifo), ("other", &[])];
    for (name, attributes) in queues {
        let attributes = attributes.iter().map(|(name, value)| ((*name).into(), value.clone()));
        let create = sqs.create_queue().queue_name(name).set_attributes(Some(attributes.collect()));
        let url = create.tags("team", "shop").send().await.unwrap().queue_url;
        if name == "shop-jobs" {
            sqs.send_message().set_queue_url(url).message_body("waiting").send().await.unwrap();
        }
    }
    let create = sns.create_topic().name("shop-events").attributes("DisplayName", "Shop");
    let subscribe = sns.subscribe().set_topic_arn(create.send().await.unwrap().topic_arn);
    let to_jobs = subscribe.clone().protocol("sqs").endpoint(arn("sqs", "shop-jobs"));
    let filtered = to_jobs.attributes("FilterPolicy", r#"{"kind":["wanted"]}"#);
    filtered.attributes("RawMessageDelivery", "true").send().await.unwrap();
    subscribe.protocol("sms").endpoint("+15550100").send().await.unwrap();
}

async fn carries_an_account(origin: &str) {
    fill_account(origin).await;
    let untouched = attributes_at(origin, "shop-jobs").await;
    // No route leads to the origin, and the gateway has no [sns.sms].
    let config =
        format!("account_id = '{}'\nbackends.main = {}", Moto::ACCOUNT, aws_settings(origin));
    let gateway = start(&config).await;
    let all = |outcome: &str| {
        let subscription = format!("shop-events to sqs {}", arn("sqs", "shop-jobs"));
        let names = ["dead", "shop-jobs", "shop-orders.fifo", "shop-events", &subscription];
        let skipped = ("shop-events to sms +15550100", "skipped");
        let pairs = names.map(|name| (name, outcome)).into_iter().chain([skipped]);
        pairs.map(|(name, outcome)| (name.into(), outcome.into())).collect::<BTreeMap<_, _>>()
    };
    let sns = sns_client_with(&gateway.url, &Credentials::default());

    let plan = outcomes(&gateway, "--prefix shop --dry-run").await;
    assert_eq!(plan.0, all("imported"), "{plan:?}");
    assert!(matches!(&plan.1[..], [why] if why.contains("[sns.sms]")), "{plan:?}");
    assert_eq!(gateway.call("ListQueues", json!({})).await, json!({}));
    assert_eq!(sns.list_topics().send().await.unwrap().topics(), []);

    assert_eq!(outcomes(&gateway, "--prefix shop").await, plan);
    let mut present = all("present");
    present.remove("dead");
    assert_eq!(outcomes(&gateway, "--prefix shop").await.0, present);
    assert_eq!(attributes_at(origin, "shop-jobs").await, untouched);
    let here = gateway.attributes("shop-jobs").await;
    for name in ["RedrivePolicy", "Policy", "VisibilityTimeout", "QueueArn"] {
        assert_eq!(here[name], untouched[&name.into()], "{name}");
    }
    assert_eq!(gateway.attributes("shop-orders.fifo").await["ContentBasedDeduplication"], "true");
    let tags = gateway.call("ListQueueTags", json!({ "QueueUrl": "dead" })).await;
    assert_eq!(tags["Tags"], json!({ "team": "shop" }));
    gateway.delete("shop-jobs", &gateway.take("shop-jobs", "waiting").await).await;

    let topic = arn("sns", "shop-events");
    for kind in ["unwanted", "wanted"] {
        let attribute = "MessageAttributes.entry.1";
        let [name, data_type, value] = ["Name", "Value.DataType", "Value.StringValue"]
            .map(|part| format!("{attribute}.{part}"));
        let message = [
            ("TopicArn", topic.as_str()),
            ("Message", kind),
            (&name, "kind"),
            (&data_type, "String"),
            (&value, kind),
        ];
        gateway.sns("Publish", &message).await;
    }
    gateway.take("shop-jobs", "wanted").await;

    gateway.call("DeleteQueue", json!({ "QueueUrl": "shop-jobs" })).await;
    assert_eq!(attributes_at(origin, "shop-jobs").await[&"VisibilityTimeout".into()], "77");
    let (_, text) = import(&gateway, "--from main").await;
    assert!(text.contains("adopted  queue shop-jobs") && text.contains("2 imported"), "{text}");
    gateway.send("shop-jobs", "again").await;
}

#[tokio::test]
async fn an_account_on_moto_is_carried() {
    carries_an_account(&Moto::start().unwrap().endpoint).await;
}

#[tokio::test]
async fn an_account_on_a_second_gateway_is_carried() {
    let config = format!("account_id = '{}'\nsns.sms.url = 'http://127.0.0.1:1'", Moto::ACCOUNT);
    carries_an_account(&start(&config).await.url).await;
}

#[tokio::test]
async fn what_cannot_be_imported_is_named() {
    let foreign = start("account_id = '999999999999'").await;
    foreign.create("jobs", json!({})).await;
    let gateway = before(&foreign.url, "").await;
    for (from, why) in [("main", "account_aliases"), ("local", "only an aws"), ("x", "backend x")] {
        let (code, text) = import(&gateway, &format!("--from {from}")).await;
        assert!(code == 1 && text.contains(why), "{text}");
    }

    let origin = start("").await;
    let gateway = start(&format!("backends.main = {}", aws_settings(&origin.url))).await;
    gateway.create("dead", json!({})).await;
    origin.create("dead", json!({})).await;
    origin.create("jobs", crate::harness::redrive_to("dead")).await;
    let (_, left) = outcomes(&gateway, "").await;
    let expected = [
        "the gateway has another queue of this name, on local",
        "its dead-letter queue dead was skipped",
    ];
    assert_eq!(left, expected);
    assert!(origin.attributes("jobs").await["RedrivePolicy"].is_string());
}

#[tokio::test]
async fn an_import_is_audited_by_name_and_tells_of_a_queue_that_would_refuse_its_topic() {
    let origin = start("").await;
    let topic = crate::sns_client::TOPIC;
    origin.sns("CreateTopic", &[("Name", "t")]).await;
    for (queue, policy) in
        [("open", json!({ "Policy": policy_for_topic(topic) })), ("shut", json!({}))]
    {
        origin.create(queue, policy).await;
        let endpoint = crate::harness::arn(queue);
        origin.sns("Subscribe", &[("Protocol", "sqs"), ("Endpoint", &endpoint)]).await;
    }
    let key = "credentials = [{ access_key_id = 'admin', secret_access_key = 'admin-secret' }]";
    let mut gateway = start(&format!("{key}\nbackends.main = {}", aws_settings(&origin.url))).await;
    import(&gateway, "--from main --dry-run").await;
    let (_, text) = import(&gateway, "--from main --format json").await;
    let report: Value = serde_json::from_str(&text).unwrap();
    let warned = report["items"].as_array().unwrap().iter();
    let warned: Vec<_> = warned.filter(|it| it["notes"].to_string().contains("dropped")).collect();
    assert!(matches!(warned[..], [one] if one["name"].to_string().contains(":shut")), "{text}");

    let lines = outline(&records(&mut gateway, "log").await);
    for name in ["POST /api/import", "POST /api/import (dry run)"] {
        for arn in [topic, &crate::harness::arn("shut")] {
            assert!(lines.contains(&format!("{name} Operator {arn}")), "{lines:#?}");
        }
    }
}
