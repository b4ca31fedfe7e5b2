//! Which errors of Lambda and Firehose are final.
//!
//! The status does not tell. Firehose throttles with a 400, Lambda answers 409 while a function is
//! being updated, and a key that was rotated gets a 400 or a 403 until the operator replaces it.

use crate::destination::DeliveryError;
use reqwest::{Response, StatusCode};
use serde_json::Value;

/// The codes which say that the subscriber does not exist, or will never take this message.
const FINAL_CODES: [&str; 9] = [
    "InvalidArgumentException",
    "InvalidParameterValueException",
    "InvalidRequestContentException",
    "InvalidSourceException",
    "RecursiveInvocationException",
    "RequestTooLargeException",
    "ResourceNotFoundException",
    "UnsupportedMediaTypeException",
    "ValidationException",
];

const MOST_BODY_BYTES: usize = 16 << 10;
const LONGEST_CODE: usize = 64;

/// For an answer whose status is not a success.
pub async fn of(answer: Response) -> DeliveryError {
    let status = answer.status();
    let code = code_in(answer).await.unwrap_or_default();
    let why = format!("status {status} {code}").trim_end().to_owned();
    match status == StatusCode::PAYLOAD_TOO_LARGE || FINAL_CODES.contains(&code.as_str()) {
        true => DeliveryError::Permanent(why),
        false => DeliveryError::Temporary(why),
    }
}

/// AWS's JSON protocols name an error in a header or in the body, as `[namespace#]Code[:detail]`.
async fn code_in(answer: Response) -> Option<String> {
    let named = match answer.headers().get("x-amzn-errortype") {
        Some(header) => header.to_str().ok()?.to_owned(),
        None => {
            let body = json_body(answer).await?;
            body.get("__type").or(body.get("code"))?.as_str()?.to_owned()
        }
    };
    let code = named.split(':').next()?.rsplit('#').next()?;
    // It is logged, so nothing that could quote a message is taken for a code.
    let is_word = code.len() <= LONGEST_CODE && code.bytes().all(|it| it.is_ascii_alphanumeric());
    is_word.then(|| code.to_owned())
}

async fn json_body(mut answer: Response) -> Option<Value> {
    let mut body = Vec::new();
    while body.len() < MOST_BODY_BYTES
        && let Some(chunk) = answer.chunk().await.ok()?
    {
        body.extend(chunk);
    }
    serde_json::from_slice(&body).ok()
}
