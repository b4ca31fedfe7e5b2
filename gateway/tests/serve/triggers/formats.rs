//! What each format sends.

use super::function::{Call, Function, until_deleted};
use crate::harness::{Gateway, arn, start};
use qferry_servers::aws_settings;
use serde_json::{Value, json};

/// Sends one message with awkward attributes, and gives the answer to the send and the call.
async fn call_in(format: &str, body: &str) -> (Gateway, Value, Call) {
    let mut function = Function::start().await;
    let config =
        function.config("q.fifo", &format!("format = '{format}', token = 'open-sesame'"), "");
    let gateway = start(&format!("{config}queues = [{{ name = 'q.fifo' }}]")).await;
    let attributes = json!({
        "Note": { "DataType": "String", "StringValue": "é 100%\r\nX-Evil: 1" },
        "raw.bytes": { "DataType": "Binary", "BinaryValue": "AAE=" },
    });
    let request = json!({ "QueueUrl": "q.fifo", "MessageBody": body, "MessageGroupId": "g", "MessageDeduplicationId": "d", "MessageAttributes": attributes });
    let sent = gateway.call("SendMessage", request).await;
    let call = function.next().await;
    assert_eq!(call.header("authorization"), "Bearer open-sesame");
    assert!(!call.request.headers().contains_key("x-evil"));
    (gateway, sent, call)
}

#[tokio::test]
async fn lambdas_event_has_every_field() {
    let (_gateway, sent, call) = call_in("lambda", "hello").await;
    let record = call.records().remove(0);
    let own = |name: &str| record["attributes"][name].as_str().unwrap();
    let expected = json!({
        "messageId": sent["MessageId"],
        "receiptHandle": record["receiptHandle"].as_str().unwrap(),
        "body": "hello",
        "attributes": {
            "ApproximateReceiveCount": "1",
            "SentTimestamp": own("SentTimestamp"),
            "SenderId": own("SenderId"),
            "ApproximateFirstReceiveTimestamp": own("ApproximateFirstReceiveTimestamp"),
            "SequenceNumber": sent["SequenceNumber"],
            "MessageGroupId": "g",
            "MessageDeduplicationId": "d",
        },
        "messageAttributes": {
            "Note": { "stringValue": "é 100%\r\nX-Evil: 1", "stringListValues": [], "binaryListValues": [], "dataType": "String" },
            "raw.bytes": { "binaryValue": "AAE=", "stringListValues": [], "binaryListValues": [], "dataType": "Binary" },
        },
        "md5OfMessageAttributes": sent["MD5OfMessageAttributes"],
        "md5OfBody": "5d41402abc4b2a76b9719d911017c592",
        "eventSource": "aws:sqs",
        "eventSourceARN": arn("q.fifo"),
        "awsRegion": "us-east-1",
    });
    assert_eq!(record, expected);
}

#[tokio::test]
async fn sqsd_has_the_daemons_headers() {
    let (gateway, sent, call) = call_in("sqsd", "hello").await;
    let headers = ["msgid", "queue", "receive-count", "attr-note"]
        .map(|it| call.header(&format!("x-aws-sqsd-{it}")));
    assert_eq!(
        headers,
        [sent["MessageId"].as_str().unwrap(), "q.fifo", "1", "é 100%%0D%0AX-Evil: 1"]
    );
    call.header("x-aws-sqsd-first-received-at").parse::<jiff::Timestamp>().unwrap();
    assert!(call.header("user-agent").starts_with("aws-sqsd/") && call.request.body() == "hello");
    assert!(!call.request.headers().contains_key("x-aws-sqsd-attr-raw.bytes"));
    call.answer(200, "");
    until_deleted(&gateway, "q.fifo", 1).await;
}

#[tokio::test]
async fn a_cloudevent_is_in_binary_mode() {
    let (gateway, sent, call) = call_in("cloudevents", r#"{"a":1}"#).await;
    let headers = ["specversion", "id", "source", "partitionkey", "attrnote", "attrrawbytes"]
        .map(|it| call.header(&format!("ce-{it}")));
    assert_eq!(
        headers,
        [
            "1.0",
            sent["MessageId"].as_str().unwrap(),
            &arn("q.fifo"),
            "g",
            "%C3%A9%20100%25%0D%0AX-Evil:%201",
            "AAE="
        ]
    );
    assert_eq!(call.header("content-type"), "application/json");
    call.answer(204, "");
    until_deleted(&gateway, "q.fifo", 1).await;
}

#[tokio::test]
async fn a_function_at_aws_is_called_with_its_backends_key_in_its_own_region() {
    let (mut lambda, function) =
        (Function::start().await, "arn:aws:lambda:eu-west-1:111111111111:function:resize:live");
    let gateway = start(&format!(
        "backends.origin = {}\nqueues = [{{ name = 'q' }}]\ntriggers = [{{ queue = 'q', function = 'f' }}]\n\
         functions = [{{ name = 'f', arn = '{function}', backend = 'origin' }}]",
        aws_settings(&lambda.url)
    ))
    .await;
    gateway.send("q", "a").await;
    let call = lambda.next().await;
    assert_eq!(call.request.uri().path(), format!("/2015-03-31/functions/{function}/invocations"));
    assert_eq!(call.header("x-amz-invocation-type"), "RequestResponse");
    assert!(call.header("authorization").contains("/eu-west-1/lambda/aws4_request"));
    call.answer(500, "");
    let again = lambda.next().await;
    assert_eq!(again.receive_counts(), ["1"]);
    again.succeed();
    until_deleted(&gateway, "q", 1).await;
}

#[tokio::test]
async fn a_subscription_may_name_a_declared_function() {
    let mut function = Function::start().await;
    let subscription =
        "{ protocol = 'lambda', endpoint = 'arn:aws:lambda:us-east-1:000000000000:function:f' }";
    let gateway = start(&format!("functions = [{{ name = 'f', url = '{}' }}]\ntopics = [{{ name = 't', subscriptions = [{subscription}] }}]", function.url)).await;
    gateway
        .get("/?Action=Publish&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Message=hello")
        .await;
    function.next().await.answer(200, json!({ "errorType": "Error" }));
    assert_eq!(function.next().await.records()[0]["Sns"]["Message"], "hello");
}
