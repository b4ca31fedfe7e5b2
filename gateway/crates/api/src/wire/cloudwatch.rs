//! CloudWatch's actions in its three protocols: Query, JSON and CBOR.

use super::encode::{Encoder, as_cbor};
use super::flatten::Node;
use super::request::{CLOUDWATCH_SERVICE, Input, Protocol, cloudwatch_target};
use super::sns::gather;
use axum::body::Body;
use bytes::Bytes;
use ciborium::Value as Cbor;
use http::request::Parts;
use http::{Response, StatusCode};
use qferry_cloudwatch::actions::{self, Call};
use qferry_rules::error::{Code, Result, invalid};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const VERSION: &str = "2010-08-01";

/// AWS's limit. It also bounds the tree that a request is read into.
const MAX_BODY_BYTES: usize = 1 << 20;

/// CBOR's tag for seconds since 1970.
const EPOCH_TIME: u64 = 1;

/// By their names in rules and in metrics.
const PERMISSIONS: [&str; 3] =
    ["cloudwatch:GetMetricData", "cloudwatch:GetMetricStatistics", "cloudwatch:ListMetrics"];

pub struct Request {
    pub permission: &'static str,
    parameters: Value,
}

fn name_of(permission: &str) -> &str {
    permission.trim_start_matches("cloudwatch:")
}

pub fn has_action(name: &str) -> bool {
    PERMISSIONS.iter().any(|it| name_of(it) == name)
}

impl Request {
    /// For JSON and CBOR, where the head names the action.
    pub fn of_body(protocol: Protocol, head: &Parts, body: Bytes) -> Result<Self> {
        if body.len() > MAX_BODY_BYTES {
            return Err(Code::RequestTooLarge
                .because(format!("A request for CloudWatch may have {MAX_BODY_BYTES} bytes.")));
        } else if protocol == Protocol::Json {
            return Self::new(cloudwatch_target(&head.headers).unwrap_or_default(), || {
                Input::Json(body).decode()
            });
        }
        let action = head
            .uri
            .path()
            .split_once(CLOUDWATCH_SERVICE)
            .and_then(|(_, rest)| rest.strip_prefix("/operation/"));
        let unreadable =
            |why| Code::MalformedJson.because(format!("The request's CBOR cannot be read: {why}."));
        let read = || {
            if body.is_empty() {
                Ok(json!({}))
            } else {
                ciborium::from_reader(&body[..]).map(from_cbor).map_err(unreadable)
            }
        };
        Self::new(action.unwrap_or_default(), read)
    }

    pub fn of_query(action: &str, parameters: Vec<(String, String)>) -> Result<Self> {
        Self::new(action, || Ok(gather(Node::of(parameters))))
    }

    fn new(action: &str, parameters: impl FnOnce() -> Result<Value>) -> Result<Self> {
        let permission =
            PERMISSIONS.into_iter().find(|it| name_of(it) == action).ok_or_else(|| {
                Code::InvalidAction.because(format!(
                    "Of CloudWatch, qferry serves only {}; got {action:?}.",
                    PERMISSIONS.map(name_of).join(", ")
                ))
            })?;
        Ok(Self { permission, parameters: parameters()? })
    }

    pub async fn answer(self, call: &Call<'_>, encoder: Encoder) -> Result<Response<Body>> {
        let action = name_of(self.permission);
        let result = match action {
            "GetMetricData" => actions::get_metric_data(call, decode(self.parameters)?).await?,
            "GetMetricStatistics" => {
                actions::get_metric_statistics(call, decode(self.parameters)?).await?
            }
            _ => actions::list_metrics(call, decode(self.parameters)?).await?,
        };
        Ok(match encoder.protocol {
            Protocol::Json => encoder.respond(StatusCode::OK, result.to_string().into()),
            Protocol::Cbor => encoder.respond(StatusCode::OK, as_cbor(&to_cbor(result, false))),
            _ => encoder.wrapped(action, Some(to_elements(result, false))),
        })
    }
}

fn decode<T: DeserializeOwned>(parameters: Value) -> Result<T> {
    serde_json::from_value(parameters)
        .map_err(|why| invalid(format!("A parameter cannot be read: {why}.")))
}

fn holds_times(member: &str) -> bool {
    matches!(member, "Timestamp" | "Timestamps")
}

/// A time loses its tag, and so reads as it does in JSON.
fn from_cbor(value: Cbor) -> Value {
    match value {
        Cbor::Tag(_, inner) => from_cbor(*inner),
        Cbor::Array(items) => items.into_iter().map(from_cbor).collect(),
        Cbor::Map(members) => members
            .into_iter()
            .filter_map(|(name, it)| Some((name.into_text().ok()?, from_cbor(it))))
            .collect(),
        plain => serde_json::to_value(plain).unwrap_or_default(),
    }
}

fn to_cbor(value: Value, is_time: bool) -> Cbor {
    match value {
        Value::Array(items) => {
            Cbor::Array(items.into_iter().map(|it| to_cbor(it, is_time)).collect())
        }
        Value::Object(members) => Cbor::Map(
            members
                .into_iter()
                .map(|(name, it)| (name.as_str().into(), to_cbor(it, holds_times(&name))))
                .collect(),
        ),
        Value::Number(seconds) if is_time => {
            Cbor::Tag(EPOCH_TIME, Box::new(seconds.as_i64().unwrap_or_default().into()))
        }
        plain => Cbor::serialized(&plain).unwrap_or(Cbor::Null),
    }
}

fn to_elements(value: Value, is_time: bool) -> Value {
    match value {
        Value::Array(items) => {
            json!({ "member": items.into_iter().map(|it| to_elements(it, is_time)).collect::<Vec<_>>() })
        }
        Value::Object(members) => members
            .into_iter()
            .map(|(name, it)| (name.clone(), to_elements(it, holds_times(&name))))
            .collect(),
        Value::Number(seconds) if is_time => {
            json!(seconds.as_i64().and_then(|it| jiff::Timestamp::from_second(it).ok()))
        }
        plain => plain,
    }
}
