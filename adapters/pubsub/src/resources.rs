//! Creating, changing and deleting topics and subscriptions.
//!
//! Google caches the answer that a resource is missing, and repeats it for a while after the
//! resource is created. So nothing is looked up before it has been created.

use crate::client::Client;
use crate::proto::{self, DeadLetterPolicy, ExpirationPolicy, Subscription, Topic};
use qferry_contract::{Error, ErrorKind, NativeRedrive, Result, names};
use std::collections::HashMap;
use std::time::Duration;
use uuid::Uuid;

/// The shortest there is. A claim then sets each message's own, so a pull whose answer is lost
/// hides its messages for no longer than this.
pub const ACK_DEADLINE_SECONDS: u32 = 10;

/// A subscription keeps a message for 10 minutes to 31 days.
const LEAST_RETENTION_SECONDS: u32 = 600;

/// How soon to look again for a resource that was created and is not found yet.
const CREATION_PAUSE: Duration = Duration::from_millis(300);

pub const OWNER: &str = "qferry-owner";
pub const RETENTION: &str = "qferry-retention";
pub const MAX_RECEIVES: &str = "qferry-max-receives";
const REVISION: &str = "qferry-revision";

/// A topic and its subscription, as they should be.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub name: String,
    pub owner: Uuid,
    /// An older revision does not replace a newer one.
    pub revision: i64,
    pub retention_seconds: u32,
    pub redrive: Option<NativeRedrive>,
    /// Messages with one ordering key come in order. It is fixed when the subscription is created.
    pub ordered: bool,
}

fn unless(kind: ErrorKind, outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if error.kind == kind { Ok(()) } else { Err(error) })
}

/// For a call on a resource that has just been created. The gateway tries again after a pause.
fn not_found_yet(error: Error) -> Error {
    match error.kind {
        ErrorKind::Fenced => Error::throttled(CREATION_PAUSE, error).with_unknown_effect(),
        _ => error,
    }
}

/// Whether what is published to `topic` reaches this subscription.
pub fn is_attached(subscription: &Subscription, topic: &str) -> bool {
    subscription.topic == topic && !subscription.detached
}

impl Client {
    /// Sets the prefix's stamp if it has none, and checks it.
    pub async fn stamp(&self, owner: Uuid) -> Result<()> {
        self.create_topic(&names::stamp(&self.prefix), owner).await?;
        self.check_stamp(owner).await.map_err(not_found_yet)
    }

    pub async fn check_stamp(&self, ours: Uuid) -> Result<()> {
        let stamp = self.get_topic(&names::stamp(&self.prefix)).await?;
        let owner = stamp.labels.get(OWNER).map_or("", String::as_str);
        if owner == ours.to_string() {
            return Ok(());
        }
        Err(Error::foreign_owner(format!("prefix {}", self.prefix), owner, ours, "another prefix"))
    }

    async fn create_topic(&self, name: &str, owner: Uuid) -> Result<()> {
        let labels = [(OWNER.into(), owner.to_string())].into();
        let topic = Topic { name: self.topic(name), labels, ..Topic::default() };
        let route = format!("name={}", topic.name);
        let created =
            self.connection.call("/google.pubsub.v1.Publisher/CreateTopic", &route, topic).await;
        unless(ErrorKind::Conflict, created.map(|_: Topic| ()))
    }

    async fn get_topic(&self, name: &str) -> Result<Topic> {
        let topic = self.topic(name);
        let (route, request) = (format!("topic={topic}"), proto::GetTopicRequest { topic });
        self.connection.call("/google.pubsub.v1.Publisher/GetTopic", &route, request).await
    }

    async fn get_subscription(&self, name: &str) -> Result<Subscription> {
        let subscription = self.subscription(name);
        let route = format!("subscription={subscription}");
        let request = proto::GetSubscriptionRequest { subscription };
        self.connection.call("/google.pubsub.v1.Subscriber/GetSubscription", &route, request).await
    }

    /// Whether what is published to the topic of this name is kept.
    pub async fn is_subscribed(&self, name: &str) -> Result<bool> {
        match self.get_subscription(name).await {
            Err(error) if error.kind == ErrorKind::Fenced => Ok(false),
            found => Ok(is_attached(&found?, &self.topic(name))),
        }
    }

    /// A topic with no subscription drops what it is given, so nothing may be published before this
    /// returns. By then Google finds both.
    pub async fn ensure(&self, wanted: &Wanted) -> Result<()> {
        self.create_or_update(wanted).await.map_err(not_found_yet)
    }

    async fn create_or_update(&self, wanted: &Wanted) -> Result<()> {
        self.create_topic(&wanted.name, wanted.owner).await?;
        let subscription = self.subscription_for(wanted);
        let route = format!("name={}", subscription.name);
        let method = "/google.pubsub.v1.Subscriber/CreateSubscription";
        let created = self.connection.call(method, &route, subscription.clone()).await;
        let is_new = created.is_ok();
        unless(ErrorKind::Conflict, created.map(|_: Subscription| ()))?;
        let name = &wanted.name;
        let found = futures::try_join!(self.get_subscription(name), self.get_topic(name));
        let (found, _) = found.map_err(Error::with_unknown_effect)?;
        if is_new || number(&found.labels, REVISION) > wanted.revision {
            return Ok(());
        }
        self.update(&found, subscription).await
    }

    /// Sets those of the changeable settings in which `wanted` differs from `found`.
    pub async fn update(&self, found: &Subscription, wanted: Subscription) -> Result<()> {
        let fields = [
            ("ack_deadline_seconds", found.ack_deadline_seconds != wanted.ack_deadline_seconds),
            ("dead_letter_policy", found.dead_letter_policy != wanted.dead_letter_policy),
            ("expiration_policy", found.expiration_policy != wanted.expiration_policy),
            ("labels", found.labels != wanted.labels),
            (
                "message_retention_duration",
                found.message_retention_duration != wanted.message_retention_duration,
            ),
            ("retry_policy", found.retry_policy != wanted.retry_policy),
        ];
        let differing = fields.into_iter().filter(|(_, differs)| *differs);
        let mut paths: Vec<_> = differing.map(|(path, _)| path.to_owned()).collect();
        match self.update_fields(wanted.clone(), paths.clone()).await {
            // Google's Java emulator cannot change labels, and can change the settings themselves.
            Err(error) if error.message.contains("labels is not a known Subscription field") => {
                paths.retain(|path| path != "labels");
                self.update_fields(wanted, paths).await
            }
            outcome => outcome,
        }
    }

    async fn update_fields(&self, wanted: Subscription, paths: Vec<String>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let route = format!("subscription.name={}", wanted.name);
        let request = proto::UpdateSubscriptionRequest {
            subscription: Some(wanted),
            update_mask: Some(prost_types::FieldMask { paths }),
        };
        let method = "/google.pubsub.v1.Subscriber/UpdateSubscription";
        self.connection.call(method, &route, request).await.map(|_: Subscription| ())
    }

    fn subscription_for(&self, wanted: &Wanted) -> Subscription {
        let retention = wanted.retention_seconds.max(LEAST_RETENTION_SECONDS);
        let max_receives = wanted.redrive.as_ref().map_or(0, |redrive| redrive.max_receives);
        let labels = [
            (OWNER, wanted.owner.to_string()),
            (REVISION, wanted.revision.to_string()),
            (RETENTION, retention.to_string()),
            (MAX_RECEIVES, max_receives.to_string()),
        ];
        Subscription {
            name: self.subscription(&wanted.name),
            topic: self.topic(&wanted.name),
            labels: labels.map(|(key, value)| (key.into(), value)).into(),
            ack_deadline_seconds: ACK_DEADLINE_SECONDS as i32,
            message_retention_duration: Some(prost_types::Duration {
                seconds: retention.into(),
                nanos: 0,
            }),
            // With no policy, an idle subscription is deleted after 31 days.
            expiration_policy: Some(ExpirationPolicy { ttl: None }),
            enable_message_ordering: wanted.ordered,
            dead_letter_policy: wanted.redrive.as_ref().map(|redrive| DeadLetterPolicy {
                dead_letter_topic: self.topic(&redrive.target),
                max_delivery_attempts: redrive.max_receives as i32,
            }),
            ..Subscription::default()
        }
    }

    /// The topic goes first, so that a late send fails and is not dropped.
    pub async fn remove(&self, name: &str) -> Result<()> {
        let (topic, subscription) = (self.topic(name), self.subscription(name));
        let (route, request) = (format!("topic={topic}"), proto::DeleteTopicRequest { topic });
        let deleted =
            self.connection.call("/google.pubsub.v1.Publisher/DeleteTopic", &route, request).await;
        unless(ErrorKind::Fenced, deleted)?;
        let route = format!("subscription={subscription}");
        let request = proto::DeleteSubscriptionRequest { subscription };
        let method = "/google.pubsub.v1.Subscriber/DeleteSubscription";
        unless(ErrorKind::Fenced, self.connection.call(method, &route, request).await)
    }
}

pub fn number(labels: &HashMap<String, String>, key: &str) -> i64 {
    labels.get(key).and_then(|value| value.parse().ok()).unwrap_or_default()
}
