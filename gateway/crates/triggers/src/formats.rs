//! What a function is sent, in each format.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use qferry_contract::envelope::{Attribute, Content};
use qferry_contract::{Message, Micros};
use qferry_delivery::functions::{Format, FunctionSettings, Invocation, MAX_PAYLOAD_BYTES};
use qferry_engine::queue::LiveQueue;
use qferry_rules::content::{is_binary, md5_of_attributes, md5_of_body};
use qferry_sqs::receive::system_attributes;
use serde::Serialize;
use serde::de::IgnoredAny;
use std::borrow::Cow;
use std::collections::BTreeMap;
use uuid::Uuid;

const EVENT_START: &[u8] = br#"{"Records":["#;
const EVENT_END: &[u8] = b"]}";

/// What CloudEvents' HTTP binding encodes in a header, beside all that is not ASCII.
const IN_A_CLOUDEVENT: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

/// One message of Lambda's event.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record<'a> {
    message_id: Uuid,
    receipt_handle: &'a str,
    body: &'a str,
    attributes: BTreeMap<&'static str, String>,
    message_attributes: BTreeMap<&'a str, RecordAttribute<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    md5_of_message_attributes: Option<String>,
    md5_of_body: String,
    event_source: &'static str,
    #[serde(rename = "eventSourceARN")]
    event_source_arn: &'a str,
    aws_region: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RecordAttribute<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    string_value: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_value: Option<Cow<'a, str>>,
    string_list_values: [(); 0],
    binary_list_values: [(); 0],
    data_type: &'a str,
}

/// Base64 if it is binary.
fn text_of(attribute: &Attribute) -> Cow<'_, str> {
    match is_binary(attribute) {
        true => BASE64_STANDARD.encode(&attribute.value).into(),
        false => String::from_utf8_lossy(&attribute.value),
    }
}

impl<'a> Record<'a> {
    pub fn new(
        queue: &'a LiveQueue,
        message: &Message,
        content: &'a Content,
        receipt_handle: &'a str,
    ) -> Self {
        let attribute = |it: &'a Attribute| {
            let (string_value, binary_value) =
                if is_binary(it) { (None, Some(text_of(it))) } else { (Some(text_of(it)), None) };
            (
                it.name.as_str(),
                RecordAttribute {
                    string_value,
                    binary_value,
                    string_list_values: [],
                    binary_list_values: [],
                    data_type: &it.data_type,
                },
            )
        };
        let mut attributes: BTreeMap<_, _> = system_attributes(message, content).collect();
        // Handlers' models require these two, and some brokers keep neither.
        attributes.entry("ApproximateReceiveCount").or_insert_with(|| "1".into());
        attributes
            .entry("ApproximateFirstReceiveTimestamp")
            .or_insert_with(|| (queue.now() / 1000).to_string());
        Self {
            message_id: message.id,
            receipt_handle,
            body: &content.body,
            attributes,
            message_attributes: content.attributes.iter().map(attribute).collect(),
            md5_of_message_attributes: md5_of_attributes(&content.attributes),
            md5_of_body: md5_of_body(content),
            event_source: "aws:sqs",
            event_source_arn: &queue.native.arn,
            aws_region: &queue.account.region,
        }
    }
}

/// The calls for a batch, which are made one after the other.
#[derive(Default)]
pub struct Calls {
    /// Each has the number of messages in it. Together they have the batch's messages, in order.
    finished: Vec<(Invocation, usize)>,
    /// The event that is being written.
    event: Vec<u8>,
    records: usize,
}

impl Calls {
    pub fn add(
        &mut self,
        function: &FunctionSettings,
        queue: &LiveQueue,
        message: &Message,
        content: Content,
        handle: &str,
    ) {
        let headers = match function.format {
            Format::Lambda => {
                return self.add_record(&Record::new(queue, message, &content, handle));
            }
            Format::Sqsd => sqsd_headers(function, queue, message, &content),
            Format::Cloudevents => cloudevent_headers(function, queue, message, &content),
        };
        self.finished.push((Invocation { headers, body: content.body.into() }, 1));
    }

    fn add_record(&mut self, record: &Record) {
        let length = self.event.len();
        self.event.extend_from_slice(if self.records == 0 { EVENT_START } else { b"," });
        // Writing these types to memory cannot fail.
        let _ = serde_json::to_writer(&mut self.event, record);
        if self.records > 0 && self.event.len() + EVENT_END.len() > MAX_PAYLOAD_BYTES {
            self.event.truncate(length);
            self.end_event();
            return self.add_record(record);
        }
        self.records += 1;
    }

    fn end_event(&mut self) {
        if self.records > 0 {
            self.event.extend_from_slice(EVENT_END);
            self.finished.push((
                Invocation::of_json(std::mem::take(&mut self.event)),
                std::mem::take(&mut self.records),
            ));
        }
    }

    /// Whether no further message should be gathered.
    pub fn is_full(&self) -> bool {
        !self.finished.is_empty()
    }

    pub fn finish(mut self) -> Vec<(Invocation, usize)> {
        self.end_event();
        self.finished
    }
}

fn sqsd_headers(
    function: &FunctionSettings,
    queue: &LiveQueue,
    message: &Message,
    content: &Content,
) -> HeaderMap {
    let first_received_at = message.first_received_at.unwrap_or_else(|| queue.now());
    let fixed = [
        ("user-agent", "aws-sqsd/1.1".into()),
        (
            "content-type",
            function.content_type.clone().unwrap_or_else(|| "application/json".into()),
        ),
        ("x-aws-sqsd-msgid", message.id.to_string()),
        ("x-aws-sqsd-queue", queue.record.name.short().into()),
        ("x-aws-sqsd-first-received-at", format!("{:.0}", time_of(first_received_at))),
        ("x-aws-sqsd-receive-count", message.receives.max(1).to_string()),
        ("x-aws-sqsd-sender-id", content.sender_id.clone()),
    ];
    let mut headers = HeaderMap::new();
    fixed.iter().for_each(|(name, value)| append(&mut headers, name, value));
    // The daemon leaves out binary attributes.
    for attribute in content.attributes.iter().filter(|it| !is_binary(it)) {
        // A header cannot hold a line break.
        let value =
            text_of(attribute).replace('\r', "%0D").replace('\n', "%0A").replace('\x7f', "%7F");
        append(&mut headers, &format!("x-aws-sqsd-attr-{}", attribute.name), &value);
    }
    headers
}

fn cloudevent_headers(
    function: &FunctionSettings,
    queue: &LiveQueue,
    message: &Message,
    content: &Content,
) -> HeaderMap {
    let is_json = || serde_json::from_str::<IgnoredAny>(&content.body).is_ok();
    let usual_type = || if is_json() { "application/json" } else { "text/plain; charset=utf-8" };
    let mut headers = HeaderMap::new();
    append(
        &mut headers,
        "content-type",
        function.content_type.as_deref().unwrap_or_else(|| usual_type()),
    );
    let context = [
        ("specversion", Some("1.0".into())),
        ("id", Some(message.id.to_string())),
        ("source", Some(queue.native.arn.clone())),
        ("type", Some("com.amazonaws.sqs.message".into())),
        ("time", Some(time_of(message.sent_at).to_string())),
        ("partitionkey", message.group.clone()),
        ("receivecount", Some(message.receives.max(1).to_string())),
    ];
    let context =
        context.into_iter().filter_map(|(name, value)| Some((name.to_owned(), Cow::Owned(value?))));
    // An extension's name has only small letters and digits.
    let extension =
        |name: &str| format!("attr{}", name.to_ascii_lowercase().replace(['.', '-', '_'], ""));
    for (name, value) in
        context.chain(content.attributes.iter().map(|it| (extension(&it.name), text_of(it))))
    {
        let numbered = (2..).map(|number| format!("ce-{name}{number}"));
        let free = std::iter::once(format!("ce-{name}"))
            .chain(numbered)
            .find(|it| !headers.contains_key(it));
        append(
            &mut headers,
            &free.unwrap_or_default(),
            &utf8_percent_encode(&value, IN_A_CLOUDEVENT).to_string(),
        );
    }
    headers
}

/// SQS's rules for attributes leave no name or value that a header cannot take.
fn append(headers: &mut HeaderMap, name: &str, value: &str) {
    if let (Ok(name), Ok(value)) =
        (HeaderName::try_from(name), HeaderValue::from_bytes(value.as_bytes()))
    {
        headers.append(name, value);
    }
}

fn time_of(time: Micros) -> jiff::Timestamp {
    jiff::Timestamp::from_microsecond(time).unwrap_or_default()
}
