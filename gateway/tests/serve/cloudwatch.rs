//! The history behind CloudWatch's actions. `conformance/clients` has the SDKs and their protocols.

use crate::harness::{Api, eventually, start};
use crate::stores::support::Admin;
use qferry_servers::Postgres;
use serde_json::{Value, json};

async fn call(api: &Api, action: &str, request: Value) -> Value {
    let target = format!("GraniteServiceVersion20100801.{action}");
    let response = api
        .http
        .post(&api.url)
        .header("x-amz-target", target)
        .body(request.to_string())
        .send()
        .await
        .unwrap();
    serde_json::from_slice(&response.bytes().await.unwrap()).unwrap()
}

fn query(queue: &str, metric: &str, statistic: &str) -> Value {
    let metric = json!({ "Namespace": "AWS/SQS", "MetricName": metric, "Dimensions": [{ "Name": "QueueName", "Value": queue }] });
    json!({ "Id": "m", "MetricStat": { "Metric": metric, "Period": 60, "Stat": statistic } })
}

async fn data(api: &Api, query: Value, mut more: Value) -> Value {
    let now = jiff::Timestamp::now().as_second();
    (more["MetricDataQueries"], more["StartTime"], more["EndTime"]) =
        (json!([query]), json!(now - 600), json!(now + 60));
    call(api, "GetMetricData", more).await
}

/// The newest first.
async fn values(api: &Api, queue: &str, metric: &str) -> Vec<f64> {
    let mut answer = data(api, query(queue, metric, "Sum"), json!({})).await;
    serde_json::from_value(answer["MetricDataResults"][0]["Values"].take()).unwrap()
}

#[tokio::test]
async fn replicas_are_summed_and_an_idle_queue_keeps_its_depth_without_a_write() {
    let database = Postgres::start().unwrap();
    let config = database.config(None);
    let (first, mut second) = (start(&config).await, start(&config).await);
    first.create("q", json!({})).await;
    first.send("q", "a").await;
    second.send("q", "bb").await;
    second.send("q", "cccc").await;
    // What it has not stored yet is stored as it stops.
    second.process.terminate().await.unwrap();
    second.restart().await;

    let visible = async |api: &Api| values(api, "q", "ApproximateNumberOfMessagesVisible").await;
    let sum = async |metric| values(&second, "q", metric).await.iter().sum::<f64>();
    eventually(async || {
        visible(&second).await.first() == Some(&3.0) && sum("NumberOfMessagesSent").await == 3.0
    })
    .await;
    assert_eq!(sum("SentMessageSize").await, 7.0);

    let mut admin = Admin::of(&database).await;
    let of_queue = "(SELECT name, value, expires_at FROM qferry_control.notes WHERE name ~ '^history.*/q(/|$)')";
    admin.run(&format!("CREATE TABLE earlier AS {of_queue}")).await;
    let points = visible(&first).await.len();
    eventually(async || visible(&first).await.len() > points).await;
    assert_eq!(visible(&first).await[..2], [3.0, 3.0]);
    assert!(admin.count("earlier").await >= 3);
    assert_eq!(admin.count(&format!("({of_queue} EXCEPT TABLE earlier) AS written")).await, 0);
    assert_eq!(values(&first, "q", "NumberOfMessagesSent").await[0], 0.0);
    let ages = values(&first, "q", "ApproximateAgeOfOldestMessage").await;
    assert!((59.0..=60.0).contains(&(ages[0] - ages[1])), "{ages:?}");

    let depth = || query("q", "ApproximateNumberOfMessagesVisible", "Maximum");
    let page = data(&first, depth(), json!({ "MaxDatapoints": 1 })).await;
    let next =
        data(&first, depth(), json!({ "MaxDatapoints": 1, "NextToken": page["NextToken"] })).await;
    let time = |answer: &Value| answer["MetricDataResults"][0]["Timestamps"][0].as_i64().unwrap();
    assert_eq!(
        (&page["MetricDataResults"][0]["StatusCode"], time(&page) - time(&next)),
        (&json!("PartialData"), 60)
    );
}

#[tokio::test]
async fn a_count_that_the_profile_lacks_has_no_point_and_a_billed_one_is_read_once_asked_for() {
    let azurite = qferry_servers::Azurite::start().unwrap();
    let gateway = start(&crate::harness::config_for(&azurite.settings(), "")).await;
    for queue in ["asked", "unasked"] {
        gateway.create(queue, json!({})).await;
        gateway.send(queue, "a").await;
    }
    eventually(async || {
        values(&gateway, "asked", "ApproximateNumberOfMessagesVisible").await == [1.0]
    })
    .await;
    assert_eq!(values(&gateway, "asked", "ApproximateNumberOfMessagesDelayed").await, [0.0; 0]);
    assert_eq!(values(&gateway, "unasked", "ApproximateNumberOfMessagesVisible").await, [0.0; 0]);
}

#[tokio::test]
async fn what_is_not_offered_is_refused_by_name_and_a_long_list_comes_in_pages() {
    let gateway = start("").await;
    for (query, named) in [
        (json!({ "Id": "m", "Expression": "a + b" }), "metric math"),
        (query("q", "SentMessageSize", "p99"), "percentiles"),
        (json!({ "Id": "m", "MetricStat": { "Metric": { "Namespace": "AWS/EC2" } } }), "AWS/EC2"),
    ] {
        let refusal = data(&gateway, query, json!({})).await;
        assert!(refusal["message"].as_str().unwrap().contains(named), "{refusal}");
    }
    assert!(
        call(&gateway, "PutMetricData", json!({})).await["message"]
            .as_str()
            .unwrap()
            .contains("PutMetricData")
    );

    for number in 0..51 {
        gateway.create(&format!("q{number}"), json!({})).await;
    }
    let page = call(&gateway, "ListMetrics", json!({})).await;
    let rest = call(&gateway, "ListMetrics", json!({ "NextToken": page["NextToken"] })).await;
    let count = |answer: &Value| answer["Metrics"].as_array().unwrap().len();
    assert_eq!((count(&page), count(&rest), &rest["NextToken"]), (500, 10, &Value::Null));
}
