//! Which errors of Lambda and Firehose end a delivery. Both services are stand-ins of ours.

use crate::harness::{arn, eventually, start};
use crate::stub::{reply, serve};
use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use serde_json::json;
use std::collections::VecDeque;
use std::sync::Arc;

const LAMBDA: (&str, &str) = ("lambda", "arn:aws:lambda:eu-west-1:000000000000:function:f");
const FIREHOSE: (&str, &str) =
    ("firehose", "arn:aws:firehose:eu-west-1:000000000000:deliverystream/s");

/// Says what becomes of a message whose first attempt gets this error.
async fn fate((protocol, endpoint): (&str, &str), status: u16, code: &'static str) -> &'static str {
    let errors = Arc::new(Mutex::new(VecDeque::from([status])));
    let service = serve(None, move |request: Request<Bytes>| {
        let answer = match errors.lock().pop_front() {
            None => reply(200, "{}"),
            // Firehose names the error in the body, and Lambda in a header.
            Some(status) if request.headers().contains_key("x-amz-target") => {
                let named = format!("com.amazonaws.firehose#{code}");
                reply(status, json!({ "__type": named, "message": "hush" }).to_string())
            }
            Some(status) => {
                let mut answer = reply(status, r#"{"message": "hush"}"#);
                let named = format!("{code}:http://internal.example/");
                answer.headers_mut().insert("x-amzn-errortype", named.parse().unwrap());
                answer
            }
        };
        std::future::ready(Some(answer))
    });
    let gateway = start(&format!(
        "topics = [{{ name = 't' }}]\nqueues = [{{ name = 'dead' }}]\n\
         sns.{protocol} = {{ endpoint = '{}', access_key_id = 'AKID', secret_access_key = 's' }}",
        service.await
    ))
    .await;
    let redrive = json!({ "deadLetterTargetArn": arn("dead") }).to_string();
    let role = ("SubscriptionRoleArn", "arn:aws:iam::000000000000:role/r");
    gateway.subscribe(protocol, endpoint, &[role, ("RedrivePolicy", &redrive)]).await;
    gateway.publish("m").await;
    let has_been = async |event: &str| {
        let labels = format!("topic=\"t\",protocol=\"{protocol}\",event=\"{event}\"");
        gateway.metric(&format!("qferry_notifications_total{{{labels}}}")).await > 0
    };
    eventually(async || has_been("delivered").await || has_been("dead_lettered").await).await;
    assert!(!gateway.log().contains("hush"));
    if has_been("delivered").await { "delivered" } else { "dead_lettered" }
}

#[tokio::test]
async fn only_an_error_about_the_message_or_a_missing_subscriber_is_final() {
    for (service, status, code, expected) in [
        (FIREHOSE, 400, "ThrottlingException", "delivered"),
        (FIREHOSE, 400, "InvalidKMSResourceException", "delivered"),
        (FIREHOSE, 400, "UnrecognizedClientException", "delivered"),
        (LAMBDA, 403, "InvalidSignatureException", "delivered"),
        (LAMBDA, 408, "EFSMountTimeoutException", "delivered"),
        (LAMBDA, 409, "ResourceConflictException", "delivered"),
        (FIREHOSE, 400, "ResourceNotFoundException", "dead_lettered"),
        (FIREHOSE, 400, "InvalidArgumentException", "dead_lettered"),
        (LAMBDA, 404, "ResourceNotFoundException", "dead_lettered"),
        (LAMBDA, 413, "RequestTooLargeException", "dead_lettered"),
    ] {
        assert_eq!(fate(service, status, code).await, expected, "{code}");
    }
}
