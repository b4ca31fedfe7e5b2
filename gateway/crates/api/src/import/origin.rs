//! Telling whether the gateway's queue or topic came from this origin, or only has the same name.

use super::{Import, Result, Stop};
use qferry_contract::{ErrorKind, KeyValueStore};
use qferry_control::records::TopicRecord;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::Account;
use uuid::Uuid;

/// The region and the account of an ARN.
pub fn home_of(arn: &str) -> (&str, &str) {
    let mut parts = arn.split(':').skip(3);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Gives the ARNs in `text` that are beside `arn` the region of `ours`. Where regions are compared,
/// they would otherwise name nothing once the origin's resources are here.
pub fn relocated(text: &str, arn: &str, ours: &Account) -> String {
    let (region, account) = home_of(arn);
    match ours.is_only() {
        true => text.into(),
        false => ["sqs", "sns"].iter().fold(text.into(), |text: String, service| {
            text.replace(
                &format!(":{service}:{region}:{account}:"),
                &format!(":{service}:{}:{account}:", ours.region),
            )
        }),
    }
}

fn origin_key(topic: &TopicRecord) -> String {
    format!("topic-origin/{}", topic.placement.id)
}

impl Import<'_> {
    pub(super) async fn check_same_queue(
        &self,
        queue: &LiveQueue,
        holder: Option<Uuid>,
    ) -> Result<()> {
        let (record, backend) = (&queue.record, &queue.placement.backend);
        let mut ours = record.all_placements().map(|it| &it.id).chain(&record.moving.former);
        if ours.any(|id| Some(*id) == holder) {
            return Ok(());
        } else if *backend != self.request.from {
            return Err(Stop::Skip(format!(
                "the gateway has another queue of this name, on {backend}"
            )));
        }
        // The backend's endpoint may have a new address. The adapter refuses the call if the queue
        // belongs to another account.
        match self.origin.call(true, |to| to.counts(&queue.native)).await {
            Err(error) if error.kind == ErrorKind::Unusable => Err(Stop::Skip(error.message)),
            counts => Ok(counts.map(drop)?),
        }
    }

    pub(super) async fn check_same_topic(&self, topic: &TopicRecord, arn: &str) -> Result<()> {
        let recorded = self.catalog.store.read(&[origin_key(topic)]).await?.pop().flatten();
        let other = match recorded {
            Some(recorded) if home_of(&recorded) == home_of(arn) => return Ok(()),
            Some(recorded) => format!("which came from {recorded}"),
            None if self.seems_to_be(topic, arn) => return self.record_origin(topic, arn).await,
            None => "which did not come from there".into(),
        };
        Err(Stop::Skip(format!("the gateway has another topic of this name, {other}")))
    }

    /// Guesses for a topic whose origin was not recorded. AWS's default policy names its topic's
    /// ARN, and an import keeps that policy. A topic without one is taken to belong to the
    /// gateway's own account.
    fn seems_to_be(&self, topic: &TopicRecord, arn: &str) -> bool {
        let (policy, ending) = (topic.attributes.get("Policy"), format!(":{}", topic.name.short()));
        let texts = policy.into_iter().flat_map(|policy| policy.split('"'));
        let mut named = texts
            .filter(|it| it.contains(":sns:") && it.ends_with(&ending) && !it.contains('*'))
            .peekable();
        match named.peek() {
            Some(_) => named.any(|it| home_of(it) == home_of(arn)),
            None => home_of(arn).1 == self.catalog.accounts.of(&topic.name).id,
        }
    }

    pub(super) async fn record_origin(&self, topic: &TopicRecord, arn: &str) -> Result<()> {
        if self.request.dry_run || self.catalog.store.swap(&origin_key(topic), None, arn).await? {
            return Ok(());
        }
        Err(Stop::Later(format!("another import is working on the topic {}", topic.name)))
    }
}
