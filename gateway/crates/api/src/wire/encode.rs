//! Results and errors, in the caller's protocol.

use super::api::Api;
use super::flatten::spread;
use super::request::{Protocol, cloudwatch_target};
use axum::body::Body;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use qferry_contract::random;
use qferry_rules::error::{ApiError, Code, Result};
use quick_xml::escape::partial_escape;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");

#[derive(Clone, Copy)]
pub struct Encoder {
    pub protocol: Protocol,
    pub api: Api,
    pub request_id: Uuid,
}

impl Encoder {
    /// For a request of which only the head has been read.
    pub fn for_head(path: &str, headers: &HeaderMap) -> Self {
        let protocol = Protocol::of(path, headers);
        let api = match protocol {
            Protocol::RestJson => Api::Lambda,
            Protocol::Cbor => Api::CloudWatch,
            Protocol::Json if cloudwatch_target(headers).is_some() => Api::CloudWatch,
            Protocol::Json => Api::Sqs,
            _ => Api::hinted_by(headers),
        };
        Self { protocol, api, request_id: random::id() }
    }

    pub fn result(self, action: &str, result: &impl Serialize) -> Result<Response<Body>> {
        let failed =
            |error| Code::Internal.because(format!("The result cannot be written: {error}."));
        if self.protocol == Protocol::Json {
            let mut body = Vec::with_capacity(2048);
            serde_json::to_writer(&mut body, result).map_err(failed)?;
            return Ok(self.respond(StatusCode::OK, body));
        }
        // An action with no result has no element for one.
        let result = (size_of_val(result) > 0).then(|| serde_json::to_value(result));
        let result = result.transpose().map_err(failed)?.map(|result| spread(action, result));
        Ok(self.wrapped(action, result))
    }

    /// A result that is a tree of elements already, in the Query protocol's answer.
    pub fn wrapped(self, action: &str, result: Option<Value>) -> Response<Body> {
        let mut tree = json!({ "ResponseMetadata": { "RequestId": self.request_id } });
        if let Some(result) = result {
            tree[format!("{action}Result")] = result;
        }
        self.tree(StatusCode::OK, &format!("{action}Response"), tree)
    }

    pub fn error(self, ApiError { code, message, .. }: &ApiError) -> Response<Body> {
        let fault = if code.is_senders_fault() { "Sender" } else { "Receiver" };
        if self.protocol == Protocol::RestJson {
            return self.rest_error(*code, message);
        } else if !matches!(self.protocol, Protocol::Json | Protocol::Cbor) {
            let mut error = json!({ "Type": fault, "Code": code.query_code(), "Message": message });
            if self.api == Api::Sqs {
                error["Detail"] = json!({});
            }
            let tree = json!({ "Error": error, "RequestId": self.request_id });
            return match self.protocol {
                // boto 2 looks for `Error` at the top.
                Protocol::QueryAskingForJson => {
                    self.respond(code.status(), tree.to_string().into())
                }
                _ => self.tree(code.status(), "ErrorResponse", tree),
            };
        }
        let shape = match self.api {
            Api::CloudWatch => format!("com.amazonaws.cloudwatch#{}", shape_of(*code)),
            _ => code.json_type().into(),
        };
        let body = json!({ "__type": shape, "message": message });
        let body =
            if self.protocol == Protocol::Cbor { as_cbor(&body) } else { body.to_string().into() };
        let mut response = self.respond(code.status(), body);
        if let Ok(query_error) = HeaderValue::try_from(format!("{};{fault}", code.query_code())) {
            response.headers_mut().insert("x-amzn-query-error", query_error);
        }
        response
    }

    fn rest_error(self, code: Code, message: &str) -> Response<Body> {
        let fault = if code.is_senders_fault() { "User" } else { "Service" };
        let mut response = self.respond(
            code.status(),
            json!({ "Type": fault, "message": message }).to_string().into(),
        );
        // Lambda has no error of its own for a missing parameter.
        let code = if code == Code::MissingParameter { Code::InvalidParameter } else { code };
        response.headers_mut().insert("x-amzn-errortype", HeaderValue::from_static(shape_of(code)));
        response
    }

    /// What AWS answers to a Query request with no `Action`.
    pub fn no_action(self) -> Response<Body> {
        let body = b"<UnknownOperationException/>".into();
        Self { protocol: Protocol::Query, ..self }.respond(StatusCode::NOT_FOUND, body)
    }

    fn tree(self, status: StatusCode, root: &str, tree: Value) -> Response<Body> {
        if self.protocol != Protocol::Query {
            return self.respond(status, json!({ root: tree }).to_string().into());
        }
        let namespace = self.api.namespace();
        let mut xml =
            format!(r#"<?xml version="1.0" encoding="UTF-8"?><{root} xmlns="{namespace}">"#);
        write_content(&mut xml, &tree);
        xml.extend(["</", root, ">"]);
        self.respond(status, xml.into())
    }

    pub fn respond(self, status: StatusCode, body: Vec<u8>) -> Response<Body> {
        let mut response = Response::new(Body::from(body));
        *response.status_mut() = status;
        let content_type = match self.protocol {
            Protocol::Json => "application/x-amz-json-1.0",
            Protocol::Query => "text/xml; charset=utf-8",
            Protocol::QueryAcceptingJson | Protocol::QueryAskingForJson | Protocol::RestJson => {
                "application/json"
            }
            Protocol::Cbor => {
                response
                    .headers_mut()
                    .insert("smithy-protocol", HeaderValue::from_static("rpc-v2-cbor"));
                "application/cbor"
            }
        };
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        let id = self.request_id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).parse();
        if let Ok(id) = id {
            response.headers_mut().insert(REQUEST_ID, id);
        }
        response
    }
}

/// The error's name without its namespace.
fn shape_of(code: Code) -> &'static str {
    code.json_type().rsplit('#').next().unwrap_or_default()
}

pub fn as_cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing a tree of values to memory cannot fail.
    let _ = ciborium::into_writer(value, &mut bytes);
    bytes
}

fn write_element(xml: &mut String, name: &str, value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| write_element(xml, name, item)),
        Value::Object(members) if members.is_empty() => xml.extend(["<", name, "/>"]),
        _ => {
            xml.extend(["<", name, ">"]);
            write_content(xml, value);
            xml.extend(["</", name, ">"]);
        }
    }
}

fn write_content(xml: &mut String, value: &Value) {
    match value {
        Value::Object(members) => {
            // AWS puts the metadata last.
            let (last, first): (Vec<_>, Vec<_>) =
                members.iter().partition(|(name, _)| *name == "ResponseMetadata");
            first.into_iter().chain(last).for_each(|(name, value)| write_element(xml, name, value));
        }
        // A parser would read a bare carriage return as a line feed.
        Value::String(text) => xml.push_str(&partial_escape(text).replace('\r', "&#xD;")),
        other => xml.push_str(&other.to_string()),
    }
}
