//! Between our messages and SQS's own.

use aws_sdk_sqs::primitives::Blob;
use aws_sdk_sqs::types::builders::SendMessageBatchRequestEntryBuilder as EntryBuilder;
use aws_sdk_sqs::types::{
    self, MessageAttributeValue, MessageSystemAttributeName as System,
    MessageSystemAttributeNameForSends, MessageSystemAttributeValue,
};
use qferry_contract::envelope::{self, Attribute, Content};
use qferry_contract::{Error, ErrorKind, Message, Micros, Result};
use uuid::Uuid;

/// SQS's ids are UUIDs. Another server's may not be, and then a UUID is derived from it.
pub fn id_from(native: &str) -> Uuid {
    native.parse().unwrap_or_else(|_| Uuid::new_v5(&Uuid::NAMESPACE_OID, native.as_bytes()))
}

/// As SendMessageBatch counts towards its limit.
pub fn counted_bytes(content: &Content) -> usize {
    let size = |it: &Attribute| it.name.len() + it.data_type.len() + it.value.len();
    content.body.len() + content.attributes.iter().map(size).sum::<usize>()
}

pub fn entry_for(content: Content) -> Result<EntryBuilder> {
    let mut entry = EntryBuilder::default().message_body(content.body);
    for Attribute { name, data_type, value } in content.attributes {
        let typed = MessageAttributeValue::builder().data_type(&data_type);
        let valued = match data_type.starts_with("Binary") {
            true => typed.binary_value(Blob::new(value)),
            false => typed.string_value(String::from_utf8_lossy(&value)),
        };
        entry = entry.message_attributes(name, valued.build().map_err(incomplete)?);
    }
    if let Some(header) = content.trace_header {
        let value = MessageSystemAttributeValue::builder().data_type("String").string_value(header);
        let name = MessageSystemAttributeNameForSends::AwsTraceHeader;
        entry = entry.message_system_attributes(name, value.build().map_err(incomplete)?);
    }
    Ok(entry)
}

pub fn incomplete(cause: aws_sdk_sqs::error::BuildError) -> Error {
    Error::new(ErrorKind::Failed, cause)
}

/// `now` stands in for a send time that the server leaves out.
pub fn from_native(native: types::Message, now: Micros) -> Message {
    let mut system = native.attributes.unwrap_or_default();
    let mut take = |name: System| system.remove(&name);
    let time = |millis: String| millis.parse::<Micros>().ok()?.checked_mul(1000);
    let attribute = |(name, given): (String, MessageAttributeValue)| {
        let value = given.binary_value.map(Blob::into_inner);
        let value = value.or(given.string_value.map(String::into_bytes)).unwrap_or_default();
        Attribute { name, data_type: given.data_type, value }
    };
    let mut attributes: Vec<_> =
        native.message_attributes.into_iter().flatten().map(attribute).collect();
    attributes.sort_by(|a, b| a.name.cmp(&b.name));
    let content = Content {
        body: native.body.unwrap_or_default(),
        attributes,
        sender_id: take(System::SenderId).unwrap_or_default(),
        dedup_id: take(System::MessageDeduplicationId),
        trace_header: take(System::AwsTraceHeader),
        ..Content::default()
    };
    Message {
        id: native.message_id.as_deref().map_or_else(Uuid::new_v4, id_from),
        envelope: envelope::seal(&content),
        group: take(System::MessageGroupId),
        sequence: take(System::SequenceNumber).and_then(|number| number.parse().ok()),
        sent_at: take(System::SentTimestamp).and_then(time).unwrap_or(now),
        receives: take(System::ApproximateReceiveCount).and_then(|it| it.parse().ok()).unwrap_or(0),
        first_received_at: take(System::ApproximateFirstReceiveTimestamp).and_then(time),
        dead_letter_source: take(System::DeadLetterQueueSourceArn),
    }
}
