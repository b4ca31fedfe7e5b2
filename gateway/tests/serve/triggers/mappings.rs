//! Lambda's API, and moves that would cut a function off. The boto3 tests cover its access rules.

use super::function::Function;
use crate::harness::{Api, Gateway, arn, start};
use crate::import::import;

use http::Method;
use qferry_servers::aws_settings;
use serde_json::{Value, json};

/// The status, the error's type if there is one, and the answer.
async fn lambda(api: &Api, method: Method, path: &str, body: Value) -> (u16, String, Value) {
    let url = format!("{}/2015-03-31/event-source-mappings/{path}", api.url);
    let response = api.http.request(method, url).body(body.to_string()).send().await.unwrap();
    let error =
        response.headers().get("x-amzn-errortype").map_or("", |it| it.to_str().unwrap()).to_owned();
    (
        response.status().as_u16(),
        error,
        serde_json::from_slice(&response.bytes().await.unwrap()).unwrap(),
    )
}

async fn create(api: &Api, queue: &str, mut more: Value) -> (u16, String, Value) {
    more["EventSourceArn"] = json!(arn(queue));
    more.as_object_mut().unwrap().entry("FunctionName").or_insert(json!("f"));
    lambda(api, Method::POST, "", more).await
}

async fn with_function(function: &Function) -> Gateway {
    start(&format!("functions = [{{ name = 'f', url = '{}' }}]\nqueues = [{{ name = 'q' }}, {{ name = 'q.fifo' }}]", function.url)).await
}

#[tokio::test]
async fn a_mapping_is_made_switched_off_and_deleted_and_outlasts_a_restart() {
    let mut function = Function::start().await;
    let mut gateway = with_function(&function).await;
    let (status, _, made) = create(
        &gateway,
        "q",
        json!({ "FunctionName": "arn:aws:lambda:us-east-1:000000000000:function:f" }),
    )
    .await;
    assert_eq!((status, &made["State"], &made["BatchSize"]), (202, &json!("Enabled"), &json!(10)));
    let id = made["UUID"].as_str().unwrap();
    gateway.restart().await;
    assert_eq!(
        lambda(&gateway, Method::GET, "?FunctionName=f", Value::Null).await.2["EventSourceMappings"],
        json!([made])
    );
    gateway.send("q", "a").await;
    function.next().await.succeed();

    assert_eq!(
        lambda(&gateway, Method::PUT, id, json!({ "Enabled": false })).await.2["State"],
        "Disabled"
    );
    gateway.until_parked("q", 0).await;
    gateway.send("q", "b").await;
    gateway.take("q", "b").await;
    assert_eq!(lambda(&gateway, Method::DELETE, id, Value::Null).await.0, 202);
    assert_eq!(lambda(&gateway, Method::GET, id, Value::Null).await.1, "ResourceNotFoundException");
}

#[tokio::test]
async fn what_lambda_refuses_is_refused_with_its_cause() {
    let gateway = with_function(&Function::start().await).await;
    create(&gateway, "q", json!({})).await;
    let invalid = "InvalidParameterValueException";
    for (queue, more, error, cause) in [
        ("q", json!({}), "ResourceConflictException", "a mapping already"),
        ("q", json!({ "FunctionName": "other" }), "ResourceNotFoundException", "[[functions]]"),
        ("missing", json!({}), invalid, "does not exist"),
        (
            "q.fifo",
            json!({ "BatchSize": 11 }),
            invalid,
            "BatchSize must be from 1 to 10 on a FIFO queue",
        ),
        ("q", json!({ "BatchSize": 11 }), invalid, "MaximumBatchingWindowInSeconds"),
        ("q", json!({ "BatchSize": "many" }), invalid, "cannot be read"),
        ("q", json!({ "StartingPosition": "LATEST" }), invalid, "StartingPosition"),
        (
            "q",
            json!({ "FilterCriteria": { "Filters": [{ "Pattern": r#"{"kind":["a"]}"# }] } }),
            invalid,
            "no field",
        ),
    ] {
        let (_, got, answer) = create(&gateway, queue, more).await;
        assert!(
            got == error && answer["message"].as_str().unwrap().contains(cause),
            "{got} {answer}"
        );
    }
}

#[tokio::test]
async fn a_declared_trigger_can_be_switched_off_until_its_declaration_changes() {
    let function = Function::start().await;
    let config = |more| format!("{}queues = [{{ name = 'q' }}]", function.config("q", "", more));
    let mut gateway = start(&config("")).await;
    let listed = lambda(&gateway, Method::GET, "", Value::Null).await.2;
    let id = listed["EventSourceMappings"][0]["UUID"].as_str().unwrap();
    assert_eq!(lambda(&gateway, Method::DELETE, id, Value::Null).await.0, 400);
    lambda(&gateway, Method::PUT, id, json!({ "Enabled": false })).await;
    gateway.restart().await;
    assert_eq!(lambda(&gateway, Method::GET, id, Value::Null).await.2["State"], "Disabled");
    gateway.reload(&config("batch_size = 5")).await;
    gateway.until_parked("q", 1).await;
}

#[tokio::test]
async fn a_move_waits_for_the_trigger_that_import_and_plan_print() {
    let origin = with_function(&Function::start().await).await;
    let pattern = r#"{"body": {"note": ["it's \"so\"", null]}}"#;
    let settings = json!({ "BatchSize": 50, "MaximumBatchingWindowInSeconds": 2, "FunctionResponseTypes": ["ReportBatchItemFailures"],
        "ScalingConfig": { "MaximumConcurrency": 7 }, "FilterCriteria": { "Filters": [{ "Pattern": pattern }] } });
    let theirs = create(&origin, "q", settings.clone()).await.2;
    create(&origin, "q.fifo", json!({})).await;
    let config = format!("backends.origin = {}\n", aws_settings(&origin.url));
    let gateway = start(&config).await;
    let (code, imported) = import(&gateway, "--from origin").await;
    assert!(
        code == 0
            && imported.matches("[[functions]]").count() == 1
            && imported.matches("[[triggers]]").count() == 2,
        "{imported}"
    );

    let (code, refusal) = qferry(&gateway, "migrate q --to local").await;
    assert!(code == 1 && refusal.contains("function:f polls it at AWS"), "{refusal}");
    let (code, plan) = qferry(&gateway, "plan q --to local").await;
    assert_eq!(code, 1, "{plan}");
    let printed =
        plan[plan.find("[[functions]]").unwrap()..].lines().take_while(|line| !line.is_empty());
    gateway.reload(&(config + &printed.collect::<Vec<_>>().join("\n"))).await;
    let listed = async || {
        lambda(&gateway, Method::GET, "", Value::Null).await.2["EventSourceMappings"][0].clone()
    };
    crate::harness::eventually(async || !listed().await.is_null()).await;
    let ours = listed().await;
    for key in settings.as_object().unwrap().keys().map(String::as_str).chain(["FunctionArn"]) {
        assert_eq!(ours[key], theirs[key], "{key}");
    }
    assert_eq!(qferry(&gateway, "migrate q --to local --dry-run").await.0, 0);
    assert_eq!(qferry(&gateway, "migrate q.fifo --to local --dry-run").await.0, 1);
    assert_eq!(qferry(&gateway, "migrate q.fifo --to local --dry-run --leave-triggers").await.0, 0);
}

/// The exit code, and all that it wrote.
async fn qferry(gateway: &Gateway, arguments: &str) -> (i32, String) {
    let (code, output, error) =
        crate::relocation::qferry(gateway, &arguments.split(' ').collect::<Vec<_>>()).await;
    (code, output + &error)
}
