//! Results and errors, in the caller's protocol.

use super::api::Api;
use super::flatten::spread;
use super::request::Protocol;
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
    pub fn for_head(headers: &HeaderMap) -> Self {
        let protocol = Protocol::of(headers);
        let api = if protocol == Protocol::Json { Api::Sqs } else { Api::hinted_by(headers) };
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
        if self.protocol != Protocol::Json {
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
        let body = json!({ "__type": code.json_type(), "message": message });
        let mut response = self.respond(code.status(), body.to_string().into());
        if let Ok(query_error) = HeaderValue::try_from(format!("{};{fault}", code.query_code())) {
            response.headers_mut().insert("x-amzn-query-error", query_error);
        }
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

    fn respond(self, status: StatusCode, body: Vec<u8>) -> Response<Body> {
        let mut response = Response::new(Body::from(body));
        *response.status_mut() = status;
        let content_type = match self.protocol {
            Protocol::Json => "application/x-amz-json-1.0",
            Protocol::Query => "text/xml; charset=utf-8",
            Protocol::QueryAcceptingJson | Protocol::QueryAskingForJson => "application/json",
        };
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        let id = self.request_id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).parse();
        if let Ok(id) = id {
            response.headers_mut().insert(REQUEST_ID, id);
        }
        response
    }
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
