//! Lambda's REST routes for event source mappings and their tags.

use super::encode::Encoder;
use super::form;
use super::request::Input;
use axum::body::Body;
use bytes::Bytes;
use http::request::Parts;
use http::{Response, StatusCode};
use percent_encoding::percent_decode_str;
use qferry_rules::caller::Caller;
use qferry_rules::error::{Code, Result, invalid};
use qferry_triggers::Triggers;
use qferry_triggers::mappings::{self, Call, Listing, TagList};
use serde::de::DeserializeOwned;

/// Far more than ten filters and fifty tags take.
const MAX_BODY_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Action {
    Create,
    List,
    Get,
    Update,
    Delete,
    ListTags,
    Tag,
    Untag,
}

impl Action {
    /// Also gives the last segment of the path: a mapping's id, or its ARN.
    pub fn asked_for(head: &Parts) -> Result<(Self, String)> {
        let mut segments = head.uri.path().split('/').filter(|it| !it.is_empty()).skip(1);
        let (kind, resource) = (segments.next(), segments.next());
        let action =
            match (kind.filter(|_| segments.next().is_none()), resource, head.method.as_str()) {
                (Some("event-source-mappings"), None, "POST") => Self::Create,
                (Some("event-source-mappings"), None, "GET") => Self::List,
                (Some("event-source-mappings"), Some(_), "GET") => Self::Get,
                (Some("event-source-mappings"), Some(_), "PUT") => Self::Update,
                (Some("event-source-mappings"), Some(_), "DELETE") => Self::Delete,
                (Some("tags"), Some(_), "GET") => Self::ListTags,
                (Some("tags"), Some(_), "POST") => Self::Tag,
                (Some("tags"), Some(_), "DELETE") => Self::Untag,
                _ => {
                    return Err(Code::InvalidAction.because(
                        "Of Lambda's API, qferry serves only event source mappings and their tags.",
                    ));
                }
            };
        Ok((action, percent_decode_str(resource.unwrap_or_default()).decode_utf8_lossy().into()))
    }

    /// Its name in rules and in metrics.
    pub fn permission(self) -> &'static str {
        match self {
            Self::Create => "lambda:CreateEventSourceMapping",
            Self::List => "lambda:ListEventSourceMappings",
            Self::Get => "lambda:GetEventSourceMapping",
            Self::Update => "lambda:UpdateEventSourceMapping",
            Self::Delete => "lambda:DeleteEventSourceMapping",
            Self::ListTags => "lambda:ListTags",
            Self::Tag => "lambda:TagResource",
            Self::Untag => "lambda:UntagResource",
        }
    }

    pub async fn answer(
        self,
        triggers: &Triggers,
        caller: Caller,
        resource: &str,
        head: &Parts,
        body: Bytes,
        encoder: Encoder,
    ) -> Result<Response<Body>> {
        let call = &Call { triggers, caller, permission: self.permission() };
        let query = form::parse(head.uri.query().unwrap_or_default().as_bytes())?;
        let all = |wanted: &'static str| {
            query.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| value.clone())
        };
        let nothing = |()| encoder.respond(StatusCode::NO_CONTENT, Vec::new());
        let (status, result) = match self {
            Self::Create => (StatusCode::ACCEPTED, mappings::create(call, decode(body)?).await?),
            Self::List => {
                let [event_source_arn, function_name, marker, most] =
                    ["EventSourceArn", "FunctionName", "Marker", "MaxItems"]
                        .map(|name| all(name).next());
                let max_items = most
                    .map(|it| it.parse())
                    .transpose()
                    .map_err(|_| invalid("MaxItems must be a number."))?;
                (
                    StatusCode::OK,
                    mappings::list(
                        call,
                        Listing { event_source_arn, function_name, marker, max_items },
                    )
                    .await?,
                )
            }
            Self::Get => (StatusCode::OK, mappings::get(call, resource).await?),
            Self::Update => {
                (StatusCode::ACCEPTED, mappings::update(call, resource, decode(body)?).await?)
            }
            Self::Delete => (StatusCode::ACCEPTED, mappings::delete(call, resource).await?),
            Self::ListTags => (StatusCode::OK, mappings::list_tags(call, resource).await?),
            Self::Tag => {
                return mappings::change_tags(call, resource, decode(body)?, &[])
                    .await
                    .map(nothing);
            }
            Self::Untag => {
                let keys: Vec<_> = all("tagKeys").collect();
                return mappings::change_tags(call, resource, TagList::default(), &keys)
                    .await
                    .map(nothing);
            }
        };
        Ok(encoder.respond(status, result.to_string().into()))
    }
}

fn decode<T: DeserializeOwned>(body: Bytes) -> Result<T> {
    if body.len() > MAX_BODY_BYTES {
        return Err(Code::RequestTooLarge
            .because(format!("A request for Lambda may have {MAX_BODY_BYTES} bytes.")));
    }
    Input::Json(body).decode().map_err(invalid)
}
