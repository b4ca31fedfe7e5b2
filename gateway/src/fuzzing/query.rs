//! The input is a form body. Whatever it holds, the answer must be XML that a client can read.

use futures::executor::block_on;
use qferry_api::wire::encode::Encoder;
use qferry_api::wire::flatten::{self, Node};
use qferry_api::wire::request::Input;
use qferry_api::wire::{form, sns};
use qferry_rules::batch::BatchRequest;
use qferry_rules::content::{self, AttributeValue};
use qferry_rules::error::Result;
use qferry_rules::params::Map;
use qferry_sqs::queues::CreateQueue;
use qferry_sqs::receive::ReceiveMessage;
use qferry_sqs::send::Send;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Attributes {
    message_attributes: Map<AttributeValue>,
    message_system_attributes: Map<AttributeValue>,
}

pub fn check(body: &[u8]) {
    let Err(error) = read(body) else { return };
    assert!(error.code.is_senders_fault());
    let answer = Encoder::for_head("/", &http::HeaderMap::new()).error(&error);
    let xml = block_on(axum::body::to_bytes(answer.into_body(), usize::MAX)).unwrap_or_default();
    assert_eq!(str::from_utf8(&xml).map(content::forbidden_character), Ok(None));
}

fn read(body: &[u8]) -> Result<()> {
    let parameters = form::parse(body)?;
    let written =
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&parameters).finish();
    assert_eq!(form::parse(written.as_bytes()).as_ref(), Ok(&parameters));
    sns::gather(Node::of(parameters.clone()));

    let action = parameters.iter().find(|(name, _)| name == "Action").map(|(_, it)| it.as_str());
    let input = || Input::Query(parameters.clone());
    match action {
        Some("SendMessage") => {
            input().decode::<Send>()?;
            let given: Attributes = input().decode()?;
            content::md5_of_attributes(&content::read_attributes(&given.message_attributes)?);
            content::read_trace_header(&given.message_system_attributes).map(drop)
        }
        Some("SendMessageBatch") => input().decode::<BatchRequest<Send>>().map(drop),
        Some("ReceiveMessage") => input().decode::<ReceiveMessage>().map(drop),
        Some("CreateQueue") => input().decode::<CreateQueue>().map(drop),
        _ => flatten::gather(parameters.clone()).map(drop),
    }
}
