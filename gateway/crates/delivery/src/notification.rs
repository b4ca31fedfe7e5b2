//! A message as its subscriber sees it: raw, or in SNS's envelope.

use crate::context::Context;
use crate::envelope::Envelope;
use crate::kind::Kind;
use crate::signing::CERTIFICATE_PATH;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use qferry_contract::envelope::{Attribute, Content, Notice};
use qferry_contract::{Delivery, Micros};
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::content::is_binary;
use qferry_rules::error::Result;
use qferry_rules::sns::delivery_policy::DeliveryPolicy;
use serde_json::{Value, json};
use std::borrow::Cow;

pub const NOTIFICATION: &str = "Notification";
pub const SUBSCRIBED: &str = "SubscriptionConfirmation";
pub const UNSUBSCRIBED: &str = "UnsubscribeConfirmation";

pub fn timestamp(time: Micros) -> String {
    format!("{:.3}", jiff::Timestamp::from_microsecond(time).unwrap_or_default())
}

pub fn invitation(topic: &LiveTopic, kind: &str) -> String {
    match kind {
        SUBSCRIBED => format!(
            "This endpoint was subscribed to the topic {}.\nTo confirm that, visit the SubscribeURL.",
            topic.arn
        ),
        _ => format!(
            "This endpoint's subscription to {} was ended.\nTo undo that, visit the SubscribeURL.",
            topic.arn
        ),
    }
}

pub fn text_at<'a>(content: &'a Content, notice: &Notice, key: &str) -> Cow<'a, str> {
    if !notice.per_protocol {
        return Cow::Borrowed(&content.body);
    }
    let texts: Value = serde_json::from_str(&content.body).unwrap_or_default();
    texts[key].as_str().or(texts["default"].as_str()).unwrap_or_default().to_owned().into()
}

/// One subscription, with all that a delivery to it needs.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub context: &'a Context,
    pub topic: &'a LiveTopic,
    pub subscription: &'a LiveSubscription,
    pub kind: &'a Kind,
}

impl Recipient<'_> {
    pub fn endpoint(&self) -> &str {
        &self.subscription.record.endpoint
    }

    /// The topic's `DeliveryPolicy`, with what the subscription's own replaces.
    pub fn delivery_policy(&self) -> DeliveryPolicy {
        self.topic.settings.delivery.with(&self.subscription.settings.delivery)
    }
}

/// A message that has been claimed from an outbox and opened.
pub struct PendingDelivery {
    pub delivery: Delivery,
    pub(crate) content: Content,
    pub(crate) notice: Notice,
}

impl PendingDelivery {
    pub fn notification<'a>(&'a self, to: Recipient<'a>) -> Notification<'a> {
        Notification { to, content: &self.content, notice: &self.notice }
    }
}

/// One message for one subscriber.
#[derive(Clone, Copy)]
pub struct Notification<'a> {
    pub to: Recipient<'a>,
    pub content: &'a Content,
    pub notice: &'a Notice,
}

impl<'a> Notification<'a> {
    /// Whether the subscriber gets the envelope, with a signature in it.
    pub fn is_signed(&self) -> bool {
        self.to.kind.is_signed && !self.to.topic.settings.is_fifo() && !self.is_raw()
    }

    pub fn text(&self) -> Cow<'a, str> {
        text_at(self.content, self.notice, self.to.kind.protocol)
    }

    /// Which of the notice's signatures covers this subscriber's text.
    pub fn text_key(&self) -> &'static str {
        if self.notice.per_protocol { self.to.kind.protocol } else { "default" }
    }

    pub fn is_raw(&self) -> bool {
        self.to.subscription.settings.raw && self.notice.kind == NOTIFICATION
    }

    fn base_url(&self) -> &str {
        self.to
            .context
            .public_url
            .as_ref()
            .unwrap_or(&self.to.subscription.record.base_url)
            .trim_end_matches('/')
    }

    /// The link that confirms, in a confirmation.
    pub fn subscribe_url(&self) -> Option<String> {
        let (base, topic, token) =
            (self.base_url(), &self.to.topic.arn, self.notice.token.as_ref()?);
        Some(format!("{base}/?Action=ConfirmSubscription&TopicArn={topic}&Token={token}"))
    }

    pub fn unsubscribe_url(&self) -> String {
        format!(
            "{}/?Action=Unsubscribe&SubscriptionArn={}",
            self.base_url(),
            self.to.subscription.arn
        )
    }

    /// `signature` is that of `new_signature`, if the envelope is to have one.
    pub fn envelope(&self, signature: Option<&[u8]>, sequence: Option<u128>) -> Envelope<'a> {
        let notice = self.notice;
        Envelope {
            kind: &notice.kind,
            message_id: &notice.message_id,
            sequence_number: sequence.map(|it| it.to_string()),
            token: notice.token.as_deref(),
            topic_arn: &self.to.topic.arn,
            subject: notice.subject.as_deref(),
            message: self.text(),
            subscribe_url: self.subscribe_url(),
            timestamp: timestamp(notice.published_at),
            signature_version: signature.map(|_| notice.signature_version.to_string()),
            signature: signature.map(|it| BASE64.encode(it)),
            signing_cert_url: signature.map(|_| format!("{}{CERTIFICATE_PATH}", self.base_url())),
            unsubscribe_url: (notice.kind == NOTIFICATION).then(|| self.unsubscribe_url()),
            message_attributes: (!self.content.attributes.is_empty()).then(|| self.attributes()),
            replayed: notice.replayed.then_some("true"),
        }
    }

    pub async fn new_signature(&self) -> Result<Vec<u8>> {
        let text = self.envelope(None, None).string_to_sign();
        Ok(self.to.context.signer().await?.sign(self.notice.signature_version, text).await?)
    }

    pub fn attributes(&self) -> Value {
        let entry = |it: &Attribute| {
            let value = if is_binary(it) {
                BASE64.encode(&it.value)
            } else {
                String::from_utf8_lossy(&it.value).into()
            };
            (it.name.clone(), json!({ "Type": it.data_type, "Value": value }))
        };
        Value::Object(self.content.attributes.iter().map(entry).collect())
    }

    /// The envelope with its signature. If the publish did not store a signature for this
    /// subscriber, one is made now.
    pub async fn signed_envelope(&self, sequence: Option<u128>) -> Result<Envelope<'a>> {
        if !self.is_signed() {
            return Ok(self.envelope(None, sequence));
        }
        if let Some(signature) = self.notice.signatures.get(self.text_key()) {
            return Ok(self.envelope(Some(signature), sequence));
        }
        Ok(self.envelope(Some(&Box::pin(self.new_signature()).await?), sequence))
    }

    /// The text alone if delivery is raw, or else the envelope.
    pub async fn body(&self, sequence: Option<u128>) -> Result<String> {
        if self.is_raw() {
            return Ok(self.text().into());
        }
        self.signed_envelope(sequence).await?.to_json()
    }
}
