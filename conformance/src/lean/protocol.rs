//! How a call and its answer are written: SQS's in JSON, and SNS's as a form and XML.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::io;

#[derive(Clone, Copy)]
pub enum Protocol {
    Sqs,
    Sns,
}

impl Protocol {
    pub(super) fn service(self) -> &'static str {
        match self {
            Self::Sqs => "sqs",
            Self::Sns => "sns",
        }
    }

    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::Sqs => "application/x-amz-json-1.0",
            Self::Sns => "application/x-www-form-urlencoded",
        }
    }

    /// What precedes the action in the `x-amz-target` header, where the body does not name it.
    pub(super) fn target_prefix(self) -> Option<&'static str> {
        matches!(self, Self::Sqs).then_some("AmazonSQS.")
    }

    pub(super) fn decode<T: DeserializeOwned>(self, body: &[u8]) -> serde_json::Result<T> {
        match self {
            // Some servers answer a delete with no body at all.
            Self::Sqs => serde_json::from_slice(if body.is_empty() { b"{}" } else { body }),
            Self::Sns => serde_json::from_value(read_sns_answer(&String::from_utf8_lossy(body))),
        }
    }
}

/// This is quicker than `write!`.
pub fn append(buffer: &mut Vec<u8>, parts: &[&str]) {
    parts.iter().for_each(|part| buffer.extend_from_slice(part.as_bytes()));
}

pub trait Request {
    fn protocol(&self) -> Protocol;

    fn encode(&self, action: &str, body: &mut Vec<u8>) -> io::Result<()>;
}

impl<T: Serialize> Request for T {
    fn protocol(&self) -> Protocol {
        Protocol::Sqs
    }

    fn encode(&self, _: &str, body: &mut Vec<u8>) -> io::Result<()> {
        Ok(serde_json::to_writer(body, self)?)
    }
}

/// The few parts of SNS's answer that the load reads. None of them can hold an escape.
fn read_sns_answer(xml: &str) -> Value {
    let failed = element(xml, "Failed").unwrap_or_default().split("<member>").skip(1);
    let failed = failed.map(|entry| {
        let sender_fault = element(entry, "SenderFault") == Some("true");
        let (id, code) = (element(entry, "Id"), element(entry, "Code"));
        json!({ "Id": id, "Code": code, "SenderFault": sender_fault })
    });
    json!({ "TopicArn": element(xml, "TopicArn"), "Failed": Value::from_iter(failed) })
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_failed_entries_of_a_batch_are_read_as_failed() {
        let xml = "<R><Successful><member><Id>0</Id></member></Successful><Failed><member>\
                   <Id>1</Id><Code>Throttled</Code><SenderFault>false</SenderFault></member></Failed></R>";
        let failed = json!([{ "Id": "1", "Code": "Throttled", "SenderFault": false }]);
        assert_eq!(read_sns_answer(xml)["Failed"], failed);
        assert_eq!(read_sns_answer("<R><Failed/></R>")["Failed"], json!([]));
    }
}
