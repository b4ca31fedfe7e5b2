//! An origin behind a relay that counts its calls, denies some, and lists Lambda's mappings.

use crate::harness::{Api, Gateway, arn, start};
use crate::import::import;
use crate::stub::{reply, serve};
use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use qferry_servers::aws_settings;
use serde_json::{Value, json};
use std::sync::Arc;

pub const FUNCTION: &str = "arn:aws:lambda:us-east-1:000000000000:function:resize";

#[derive(Default)]
pub struct Relayed {
    /// Each call's action, and the seconds that it asked to wait.
    pub calls: Vec<(String, u64)>,
    pub denied: Vec<&'static str>,
}

pub struct Origin {
    pub gateway: Gateway,
    pub relayed: Arc<Mutex<Relayed>>,
    url: String,
}

impl Origin {
    pub async fn start() -> Self {
        let (gateway, relayed) =
            (start("cooldowns = false").await, Arc::<Mutex<Relayed>>::default());
        let (api, shared) = (gateway.api.clone(), Arc::clone(&relayed));
        let url =
            serve(None, move |request| relay(api.clone(), Arc::clone(&shared), request)).await;
        Self { gateway, relayed, url }
    }

    /// A configuration in which this is the backend `origin`.
    pub fn config(&self, more: &str) -> String {
        format!("cooldowns = false\nbackends.origin = {}\n{more}", aws_settings(&self.url))
    }

    /// A gateway that has imported everything.
    pub async fn fronted(&self, more: &str) -> Gateway {
        let gateway = start(&self.config(more)).await;
        let (code, report) = import(&gateway, "--from origin").await;
        assert_eq!(code, 0, "{report}");
        gateway
    }

    pub fn take_calls(&self) -> Vec<(String, u64)> {
        std::mem::take(&mut self.relayed.lock().calls)
    }

    /// Waits until a receive that waits 20 s has begun.
    pub async fn until_long_poll(&self) {
        let is_long = |call: &(String, u64)| call.1 == 20;
        crate::harness::eventually(async || self.relayed.lock().calls.last().is_some_and(is_long))
            .await;
    }
}

/// The attributes of a queue that a bucket sends its events to.
pub fn fed_by_bucket() -> Value {
    let statement = json!({
        "Effect": "Allow", "Principal": { "Service": "s3.amazonaws.com" }, "Action": "sqs:SendMessage",
        "Condition": { "ArnLike": { "aws:SourceArn": "arn:aws:s3:::photos" } }
    });
    json!({ "Policy": json!({ "Statement": [statement] }).to_string() })
}

async fn relay(
    to: Api,
    relayed: Arc<Mutex<Relayed>>,
    request: Request<Bytes>,
) -> Option<Response<Bytes>> {
    let (head, body) = request.into_parts();
    let target =
        head.headers.get("x-amz-target").map(|it| it.to_str().unwrap().replace("AmazonSQS.", ""));
    let in_form = form_urlencoded::parse(&body)
        .find(|(name, _)| name == "Action")
        .map(|it| it.1.into_owned());
    let action = target.or(in_form).unwrap_or("ListEventSourceMappings".into());
    let wait =
        serde_json::from_slice::<Value>(&body).unwrap_or_default()["WaitTimeSeconds"].as_u64();
    relayed.lock().calls.push((action.clone(), wait.unwrap_or(0)));
    if relayed.lock().denied.contains(&action.as_str()) {
        let error = "<ErrorResponse><Error><Code>AuthorizationError</Code></Error></ErrorResponse>";
        let denial =
            Response::builder().status(403).header("x-amzn-errortype", "AccessDeniedException");
        return denial.body(error.into()).ok();
    } else if head.method == "GET" {
        return Some(reply(200, mappings(head.uri.query().unwrap_or_default()).to_string()));
    }
    let answer = to.http.post(&to.url).headers(head.headers).body(body).send().await.ok()?;
    let mut response = reply(answer.status().as_u16(), "");
    *response.headers_mut() = answer.headers().clone();
    *response.body_mut() = answer.bytes().await.ok()?;
    Some(response)
}

/// Two pages, as Lambda's API reference gives them. Only `uploads` has a mapping that is on.
fn mappings(query: &str) -> Value {
    let mapping = |queue, state| json!({ "EventSourceArn": arn(queue), "FunctionArn": FUNCTION, "State": state });
    match query.contains("Marker=second") {
        false => {
            json!({ "EventSourceMappings": [mapping("jobs", "Disabled")], "NextMarker": "second" })
        }
        true => {
            json!({ "EventSourceMappings": [mapping("uploads", "Enabled")], "NextMarker": null })
        }
    }
}
