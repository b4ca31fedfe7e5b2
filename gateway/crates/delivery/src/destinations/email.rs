//! Delivery by email. The library encodes each header, so a subject cannot add one.

use crate::destination::{
    ATTEMPT_TIMEOUT, Delivered, DeliveryError, Destination, configured, each_at_once, require_form,
    require_table,
};
use crate::kind::Kind;
use crate::notification::{Notification, PendingDelivery, Recipient};
use async_trait::async_trait;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::AsyncSmtpTransportBuilder;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use qferry_contract::{Objection, Secret};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::OnceLock;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Email {
    /// `smtps://user:password@host`, `smtp://host?tls=required`, or plain `smtp://host:port`.
    pub url: Secret,
    /// The sender's address.
    pub from: String,
}

const TEXT: Kind = Kind { needs_confirmation: true, ..Kind::named("email") };
const JSON: Kind = Kind { protocol: "email-json", is_signed: true, ..TEXT };

pub struct Mail {
    settings: Option<Email>,
    /// The mail holds SNS's envelope, and not only the text.
    as_json: bool,
    transport: OnceLock<Option<AsyncSmtpTransport<Tokio1Executor>>>,
}

#[async_trait]
impl Destination for Mail {
    fn kind(&self) -> &Kind {
        if self.as_json { &JSON } else { &TEXT }
    }

    fn objections(&self) -> Vec<Objection> {
        // Both protocols have the same settings, and one report of each fault is enough.
        let Some(Email { url, from }) = self.settings.as_ref().filter(|_| !self.as_json) else {
            return Vec::new();
        };
        let mut objections = Vec::new();
        if url.if_read().is_some_and(|url| builder(url).is_none()) {
            objections.push(Objection::to("email.url", "must be an smtp:// or smtps:// URL"));
        }
        if from.parse::<Mailbox>().is_err() {
            objections.push(Objection::to("email.from", "must be an email address"));
        }
        objections
    }

    fn check_endpoint(&self, endpoint: &str) -> Result<(), String> {
        require_table(&self.settings, self.kind(), "email")?;
        require_form(endpoint.parse::<lettre::Address>().is_ok(), "an email address")
    }

    async fn deliver(&self, to: Recipient<'_>, batch: &[&PendingDelivery]) -> Vec<Delivered> {
        each_at_once(to, batch, |notification| self.send(notification)).await
    }
}

impl Mail {
    pub fn of_text(settings: &Option<Email>) -> Self {
        Self { settings: settings.clone(), as_json: false, transport: OnceLock::new() }
    }

    pub fn of_json(settings: &Option<Email>) -> Self {
        Self { as_json: true, ..Self::of_text(settings) }
    }

    async fn send(&self, notification: Notification<'_>) -> Delivered {
        let settings = configured(&self.settings)?;
        let transport =
            self.transport.get_or_init(|| Some(builder(settings.url.expose())?.build()));
        let transport = transport
            .as_ref()
            .ok_or(DeliveryError::Temporary("sns.email.url cannot be used".into()))?;
        let body = match notification.subscribe_url() {
            _ if self.as_json => notification.body(None).await?,
            Some(link) => format!("{}\n\nSubscribeURL: {link}\n", notification.text()),
            None => {
                let (text, link) = (notification.text(), notification.unsubscribe_url());
                format!("{text}\n\n--\nTo stop these messages, visit {link}\n")
            }
        };
        let mail = compose(&settings.from, notification, body)
            .ok_or(DeliveryError::Permanent("the mail cannot be composed".into()))?;
        let sent = tokio::time::timeout(ATTEMPT_TIMEOUT, transport.send(mail)).await;
        let sent = sent.map_err(|_| DeliveryError::Temporary("no answer in time".into()))?;
        // Only the status is passed on, since the server's own words may quote the mail.
        sent.map(drop).map_err(|error| match error.status() {
            Some(code) if error.is_permanent() => {
                DeliveryError::Permanent(format!("SMTP status {code}"))
            }
            Some(code) => DeliveryError::Temporary(format!("SMTP status {code}")),
            None => DeliveryError::Temporary("the connection failed".into()),
        })
    }
}

fn builder(url: &str) -> Option<AsyncSmtpTransportBuilder> {
    AsyncSmtpTransport::<Tokio1Executor>::from_url(url).ok()
}

fn compose(
    from: &str,
    Notification { to, notice, .. }: Notification<'_>,
    body: String,
) -> Option<Message> {
    let (mut from, topic) = (from.parse::<Mailbox>().ok()?, &to.topic.record);
    from.name = topic.attributes.get("DisplayName").cloned().or(from.name);
    let subject = notice
        .subject
        .clone()
        .unwrap_or_else(|| format!("{}: {}", topic.name.short(), notice.kind));
    let mail = Message::builder().from(from).to(Mailbox::new(None, to.endpoint().parse().ok()?));
    mail.subject(subject).header(ContentType::TEXT_PLAIN).body(body).ok()
}
