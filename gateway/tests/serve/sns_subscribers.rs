//! SNS's deliveries over HTTP. Lambda, Firehose and the webhooks are stand-ins of ours.

use crate::harness::{Gateway, arn, eventually, start};
use crate::sns_client::{Endpoint, TOPIC};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const DECLARED: &str = "topics = [{ name = 't' }]\nqueues = [{ name = 'dead' }]\n";
const RAW: (&str, &str) = ("RawMessageDelivery", "true");

async fn count(gateway: &Gateway, event: &str) -> u64 {
    let labels = format!("topic=\"t\",protocol=\"http\",event=\"{event}\"");
    gateway.metric(&format!("qferry_notifications_total{{{labels}}}")).await
}

#[tokio::test]
async fn an_endpoint_gets_messages_only_between_its_confirmation_and_its_leaving() {
    let (gateway, mut endpoint) = (start(DECLARED).await, Endpoint::start().await);
    let asked =
        gateway.sns("Subscribe", &[("Protocol", "http"), ("Endpoint", &endpoint.url)]).await;
    assert_eq!(asked["SubscriptionArn"], "pending confirmation");
    let request = endpoint.next().await;
    assert_eq!(request.headers()["x-amz-sns-message-type"], "SubscriptionConfirmation");
    assert!(!request.headers().contains_key("x-amz-sns-subscription-arn"));
    let link = serde_json::from_slice::<Value>(request.body()).unwrap()["SubscribeURL"].take();
    gateway.publish("too early").await;
    assert_eq!(gateway.follow(&json!(format!("{}0", link.as_str().unwrap()))).await, 400);
    assert_eq!([gateway.follow(&link).await, gateway.follow(&link).await], [200, 200]);

    gateway.sns("Publish", &[("Message", "one"), ("Subject", "s")]).await;
    let request = endpoint.next().await;
    let envelope: Value = serde_json::from_slice(request.body()).unwrap();
    assert_eq!(
        [&envelope["Message"], &envelope["Subject"], &envelope["TopicArn"]],
        ["one", "s", TOPIC]
    );
    assert_eq!(request.headers()["content-type"], "text/plain; charset=UTF-8");
    assert_eq!(request.headers()["x-amz-sns-message-id"], envelope["MessageId"].as_str().unwrap());

    assert_eq!(gateway.follow(&envelope["UnsubscribeURL"]).await, 200);
    let farewell = endpoint.next_json().await;
    assert_eq!(farewell["Type"], "UnsubscribeConfirmation");
    gateway.publish("while away").await;
    assert_eq!(gateway.follow(&farewell["SubscribeURL"]).await, 200);
    gateway.publish("back").await;
    assert_eq!(endpoint.next_json().await["Message"], "back");
}

#[tokio::test]
async fn failures_are_retried_by_the_policy_and_then_dead_lettered() {
    let (gateway, mut endpoint) = (start(DECLARED).await, Endpoint::start().await);
    let policy = json!({
        "healthyRetryPolicy": { "numRetries": 2, "numNoDelayRetries": 1, "minDelayTarget": 1, "maxDelayTarget": 1 },
        "requestPolicy": { "headerContentType": "application/json" },
    });
    let redrive = json!({ "deadLetterTargetArn": arn("dead") }).to_string();
    endpoint
        .join(
            &gateway,
            &[RAW, ("DeliveryPolicy", &policy.to_string()), ("RedrivePolicy", &redrive)],
        )
        .await;
    let cases: [(&str, &[u16], bool); 4] = [
        ("recovers", &[500, 429, 200], false),
        ("exhausted", &[503, 503, 503], true),
        ("refused", &[404], true),
        ("redirected", &[307], true),
    ];
    for (message, statuses, is_dead) in cases {
        endpoint.statuses.lock().extend(statuses);
        gateway.publish(message).await;
        for _ in statuses {
            let request = endpoint.next().await;
            assert_eq!((request.uri().path(), &request.body()[..]), ("/", message.as_bytes()));
            assert_eq!(request.headers()["content-type"], "application/json");
            assert_eq!(request.headers()["x-amz-sns-rawdelivery"], "true");
        }
        if is_dead {
            gateway.delete("dead", &gateway.take("dead", message).await).await;
        }
    }
    eventually(async || count(&gateway, "dead_lettered").await == 3).await;
    assert!(count(&gateway, "retried").await == 4 && endpoint.is_quiet());
    assert!(gateway.log().contains("status 404") && !gateway.log().contains("exhausted"));
}

#[tokio::test]
async fn a_stalled_or_throttled_subscriber_delays_only_itself() {
    let gateway = start(DECLARED).await;
    let [mut stalled, mut throttled, mut healthy] =
        [Endpoint::start().await, Endpoint::start().await, Endpoint::start().await];
    stalled.join(&gateway, &[RAW]).await;
    stalled.statuses.lock().extend([0; 100]);
    throttled
        .join(
            &gateway,
            &[RAW, ("DeliveryPolicy", r#"{"throttlePolicy": {"maxReceivesPerSecond": 2}}"#)],
        )
        .await;
    healthy.join(&gateway, &[RAW]).await;
    let began = Instant::now();
    for _ in 0..8 {
        gateway.publish("m").await;
        healthy.next().await;
    }
    for _ in 0..8 {
        throttled.next().await;
    }
    assert!(began.elapsed() >= Duration::from_secs(3));
    eventually(async || count(&gateway, "delivered").await == 16).await;
}

#[tokio::test]
async fn configured_kinds_are_called_through_their_apis_and_others_are_refused() {
    let function = "arn:aws:lambda:eu-west-1:000000000000:function:f";
    let stream = "arn:aws:firehose:eu-west-1:000000000000:deliverystream/s";
    let device = "arn:aws:sns:us-east-1:000000000000:endpoint/APNS/app/1";
    let kinds =
        [("lambda", function), ("firehose", stream), ("sms", "+15550100"), ("application", device)];
    let bare = start(DECLARED).await;
    for (protocol, endpoint) in kinds.into_iter().chain([("email", "a@example.com")]) {
        let asked = bare
            .try_sns("any", "Subscribe", &[("Protocol", protocol), ("Endpoint", endpoint)])
            .await;
        assert_eq!(asked, Err((400, "InvalidParameter".into())));
    }

    let [mut lambda, mut firehose, mut sms, mut push] = [
        Endpoint::start().await,
        Endpoint::start().await,
        Endpoint::start().await,
        Endpoint::start().await,
    ];
    let api = |at: &Endpoint| {
        format!("{{ endpoint = '{}', access_key_id = 'AKID', secret_access_key = 's' }}", at.url)
    };
    let (of_lambda, of_firehose) = (api(&lambda), api(&firehose));
    let gateway = start(&format!(
        "{DECLARED}[sns]\nlambda = {of_lambda}\nfirehose = {of_firehose}\n\
         sms = {{ url = '{}', token = 'hook' }}\npush.url = '{}'",
        sms.url, push.url
    ))
    .await;
    for (protocol, endpoint) in kinds {
        gateway
            .subscribe(
                protocol,
                endpoint,
                &[("SubscriptionRoleArn", "arn:aws:iam::000000000000:role/r")],
            )
            .await;
    }
    lambda.statuses.lock().push_back(429);
    let texts = json!({ "default": "d", "lambda": "l", "sms": "short", "APNS": "{}" }).to_string();
    gateway.sns("Publish", &[("Message", &texts), ("MessageStructure", "json")]).await;

    lambda.next().await;
    let call = lambda.next().await;
    assert_eq!(
        call.uri().path(),
        format!("/2015-03-31/functions/{}/invocations", function.replace(':', "%3A"))
    );
    assert!(
        call.headers()["authorization"]
            .to_str()
            .unwrap()
            .contains("/eu-west-1/lambda/aws4_request")
    );
    let event = &serde_json::from_slice::<Value>(call.body()).unwrap()["Records"][0];
    assert_eq!([&event["EventSource"], &event["Sns"]["Message"]], ["aws:sns", "l"]);
    assert!(
        event["Sns"]["SigningCertUrl"].is_string()
            && call.headers()["x-amz-invocation-type"] == "Event"
    );

    let put = firehose.next_json().await;
    let record: Value =
        serde_json::from_slice(&BASE64.decode(put["Record"]["Data"].as_str().unwrap()).unwrap())
            .unwrap();
    assert_eq!([&put["DeliveryStreamName"], &record["Message"]], ["s", "d"]);

    let text = sms.next().await;
    assert_eq!(text.headers()["authorization"], "Bearer hook");
    let text: Value = serde_json::from_slice(text.body()).unwrap();
    assert_eq!(
        [&text["Endpoint"], &text["Message"], &push.next_json().await["Message"]],
        ["+15550100", "short", "{}"]
    );
}
