//! SNS's JSON envelope, and the text that its signature covers.

use qferry_rules::error::{Code, Result};
use serde::Serialize;
use serde_json::Value;
use std::borrow::Cow;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Envelope<'a> {
    #[serde(rename = "Type")]
    pub kind: &'a str,
    pub message_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_number: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<&'a str>,
    pub topic_arn: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<&'a str>,
    pub message: Cow<'a, str>,
    #[serde(rename = "SubscribeURL", skip_serializing_if = "Option::is_none")]
    pub subscribe_url: Option<String>,
    pub timestamp: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    #[serde(rename = "SigningCertURL", skip_serializing_if = "Option::is_none")]
    pub signing_cert_url: Option<String>,
    #[serde(rename = "UnsubscribeURL", skip_serializing_if = "Option::is_none")]
    pub unsubscribe_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_attributes: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed: Option<&'a str>,
}

impl Envelope<'_> {
    pub fn string_to_sign(&self) -> String {
        let fields = [
            ("Message", Some(&*self.message)),
            ("MessageId", Some(self.message_id)),
            ("Subject", self.subject),
            ("SubscribeURL", self.subscribe_url.as_deref()),
            ("Timestamp", Some(&self.timestamp)),
            ("Token", self.token),
            ("TopicArn", Some(self.topic_arn)),
            ("Type", Some(self.kind)),
        ];
        let lines = |(name, value): (_, Option<_>)| Some([name, "\n", value?, "\n"]);
        fields.into_iter().filter_map(lines).flatten().collect()
    }

    pub fn to_json(&self) -> Result<String> {
        let failed = |why| Code::Internal.because(format!("An envelope cannot be written: {why}."));
        serde_json::to_string(self).map_err(failed)
    }
}
