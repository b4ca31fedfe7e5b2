//! Which protocol a request speaks, which action it asks for, and its typed parameters.

use super::{flatten, form};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use qferry_rules::error::{Code, Result};
use qferry_rules::names::check_queue_name;
use serde::de::DeserializeOwned;

const TARGET: HeaderName = HeaderName::from_static("x-amz-target");

/// Where Lambda's event source mappings are, and their tags.
const LAMBDA_PATHS: [&str; 2] = ["/2015-03-31/", "/2017-03-31/tags/"];

/// What CloudWatch calls itself in the JSON and CBOR protocols.
pub const CLOUDWATCH_SERVICE: &str = "GraniteServiceVersion20100801";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Json,
    Query,
    /// Query, answered with the XML tree as JSON.
    QueryAcceptingJson,
    /// SNS's Query with `ContentType=JSON`, answered with JSON's own lists and maps.
    QueryAskingForJson,
    /// Smithy's RPC v2 with CBOR, which newer SDKs use for CloudWatch.
    Cbor,
    /// Lambda's: the method and the path name the action.
    RestJson,
}

impl Protocol {
    pub fn of(path: &str, headers: &HeaderMap) -> Self {
        let starts = |name, with| header(headers, name).is_some_and(|text| text.starts_with(with));
        // Some clients send `X-Amz-Target` with a form body, so the content type decides first.
        let is_form = || starts(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if LAMBDA_PATHS.iter().any(|start| path.starts_with(start)) {
            Self::RestJson
        } else if starts(CONTENT_TYPE, "application/cbor") {
            Self::Cbor
        } else if starts(CONTENT_TYPE, "application/x-amz-json")
            || (headers.contains_key(TARGET) && !is_form())
        {
            Self::Json
        } else if starts(ACCEPT, "application/json") {
            Self::QueryAcceptingJson
        } else {
            Self::Query
        }
    }
}

/// The action of a JSON request for CloudWatch.
pub fn cloudwatch_target(headers: &HeaderMap) -> Option<&str> {
    header(headers, TARGET)?.strip_prefix(CLOUDWATCH_SERVICE)?.strip_prefix('.')
}

pub fn header(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub enum Input {
    Json(Bytes),
    Query(Vec<(String, String)>),
}

impl Input {
    /// The action's name, if the request has one, and its parameters.
    pub fn read(protocol: Protocol, head: &Parts, body: Bytes) -> Result<(Option<String>, Self)> {
        if protocol == Protocol::Json {
            let target = header(&head.headers, TARGET).unwrap_or_default();
            let action = target.strip_prefix("AmazonSQS.").unwrap_or(target);
            return Ok((Some(action.into()), Self::Json(body)));
        }
        let mut parameters = form::parse(head.uri.query().unwrap_or_default().as_bytes())?;
        parameters.extend(form::parse(&body)?);
        let input = Self::Query(parameters);
        Ok((input.parameter("Action").map(str::to_owned), input))
    }

    /// A parameter of the Query protocol. The last one counts.
    pub fn parameter(&self, wanted: &str) -> Option<&str> {
        let Self::Query(parameters) = self else { return None };
        parameters.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    /// The name of the queue or topic that the request is about, if it has a well-formed one.
    pub fn destination(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Addressed {
            #[serde(rename = "QueueUrl", alias = "QueueName")]
            address: String,
        }
        let address = match self {
            Self::Json(body) => serde_json::from_slice::<Addressed>(body).ok()?.address,
            Self::Query(parameters) => {
                let is_address = |name: &str| matches!(name, "QueueUrl" | "QueueName" | "TopicArn");
                parameters.iter().find(|(name, _)| is_address(name))?.1.clone()
            }
        };
        let name = address.rsplit(['/', ':']).next()?;
        check_queue_name(name).is_ok().then(|| name.into())
    }

    pub fn decode<T: DeserializeOwned>(self) -> Result<T> {
        match self {
            Self::Json(body) => {
                let malformed = |why: &dyn std::fmt::Display| {
                    Code::MalformedJson
                        .because(format!("The request's JSON cannot be read: {why}."))
                };
                let text = str::from_utf8(&body).map_err(|why| malformed(&why))?.trim_start();
                // serde would take an array for a struct, field by field.
                if text.starts_with('[') {
                    return Err(malformed(&"expected an object"));
                }
                serde_json::from_str(if text.is_empty() { "{}" } else { text })
                    .map_err(|why| malformed(&why))
            }
            Self::Query(parameters) => serde_json::from_value(flatten::gather(parameters)?)
                .map_err(|why| {
                    Code::InvalidParameter.because(format!("A parameter cannot be read: {why}."))
                }),
        }
    }
}
