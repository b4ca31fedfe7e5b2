//! Adopting, creating, changing and removing native queues.
//!
//! An account is shared with others, so it has no stamp. A queue that qferry creates has a tag, and
//! none is deleted without that tag. The key-value store says which placement holds each queue.

use crate::backend::{Attributes, Aws, unless_missing};
use crate::encryption;
use crate::resource::Resource;
use aws_sdk_sqs::types::QueueAttributeName;
use qferry_contract::{DedupScope, Error, ErrorKind, NativeRedrive, Queue, Result};
use serde_json::{Value, json};
use std::collections::HashMap;
use uuid::Uuid;

/// Its value is the control store's id, a slash, and the placement's.
const OWNER_TAG: &str = "qferry-owner";

const MAX_SIZE: &str = "MaximumMessageSize";
const THROUGHPUT: &str = "FifoThroughputLimit";

impl Aws {
    pub(crate) async fn adopt_or_own(&self, name: &str, placement: Uuid) -> Result<String> {
        let url = self.find(name).await?;
        if let Some(url) = &url
            && let Some(owner) = self.owner_of(url).await?
            && owner.starts_with(&self.host.control_id.to_string())
        {
            // It is in use, or about to be deleted with whatever is sent to it.
            return Err(held_by_another(name));
        }
        Ok(Resource { owned: url.is_none(), placement, name }.to_string())
    }

    pub(crate) async fn create_or_align(&self, queue: &Queue) -> Result<()> {
        let resource = Resource::parse(&queue.resource)?;
        let mut wanted = self.attributes_for(queue).await?;
        let url = match self.find(resource.name).await? {
            Some(url) => url,
            None if resource.owned => self.create(&resource, queue, wanted.clone()).await?,
            None => return Err(Error::fenced()),
        };
        let current = self.attributes(&url).await?;
        self.bind(&resource, &url, current.get("QueueArn")).await?;
        if !resource.owned {
            encryption::check_adopted(&resource, queue, &current)?;
        }
        if !self.hold(&url, &resource, queue.revision).await? {
            return Ok(());
        }
        wanted.extend(match resource.owned {
            true => self.encryption_for(&resource, queue, &current).await?,
            false => larger_size(queue, &current).into_iter().collect(),
        });
        let changes = differences(&current, wanted);
        if !changes.is_empty() {
            let request = self.sqs.set_queue_attributes().queue_url(&url);
            self.call("SetQueueAttributes", request.set_attributes(for_sdk(changes)).send())
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn delete_or_let_go(&self, queue: &Queue) -> Result<()> {
        let resource = Resource::parse(&queue.resource)?;
        let Some(url) = self.find(resource.name).await? else { return Ok(()) };
        // First, since the URL cannot be found again once the queue has gone.
        if let (key, Some(record)) = self.record_of(&url).await?
            && holder(&record).is_some_and(|(placement, _)| placement == resource.placement)
            && !self.host.key_values.swap(&key, Some(&record), &let_go(&resource)).await?
        {
            return Err(lost_race());
        }
        if resource.owned && self.owner_of(&url).await? == Some(self.owner_tag(&resource)) {
            let request = self.sqs.delete_queue().queue_url(&url);
            unless_missing(self.call("DeleteQueue", request.send()).await)?;
        }
        Ok(())
    }

    fn owner_tag(&self, resource: &Resource) -> String {
        format!("{}/{}", self.host.control_id, resource.placement)
    }

    async fn owner_of(&self, url: &str) -> Result<Option<String>> {
        Ok(unless_missing(self.tags(url).await)?.and_then(|mut tags| tags.remove(OWNER_TAG)))
    }

    async fn create(
        &self,
        resource: &Resource<'_>,
        queue: &Queue,
        mut attributes: Attributes,
    ) -> Result<String> {
        attributes.retain(|_, value| !value.is_empty());
        attributes.extend(encryption::key_attributes(queue));
        attributes.extend(queue.fifo.map(|_| ("FifoQueue".into(), "true".into())));
        let request = (self.sqs.create_queue().queue_name(resource.name))
            .set_attributes(for_sdk(attributes))
            .tags(OWNER_TAG, self.owner_tag(resource));
        let url = self.call("CreateQueue", request.send()).await?.queue_url;
        let url = url
            .ok_or_else(|| crate::error::lacks("CreateQueue", "QueueUrl").with_unknown_effect())?;
        // Whoever held an earlier queue of this name holds nothing now.
        if let (key, Some(record)) = self.record_of(&url).await? {
            self.host.key_values.swap(&key, Some(&record), "").await?;
        }
        Ok(url)
    }

    /// The key of the entry that says who holds the queue, and its value.
    ///
    /// A server other than AWS may give a queue the same URL in two regions, so the key has the
    /// region too. An entry that was stored without it keeps its key.
    async fn record_of(&self, url: &str) -> Result<(String, Option<String>)> {
        let region = self.config.region().map(AsRef::as_ref).unwrap_or_default();
        let keys = [format!("aws-holder/{url}"), format!("aws-holder/{url} {region}")];
        let values = self.host.key_values.read(&keys).await?;
        let stored = keys.iter().cloned().zip(values).find(|(_, value)| value.is_some());
        let [_, key] = keys;
        Ok(stored.unwrap_or((key, None)))
    }

    /// The placement that holds the queue, or was the last to let go of it.
    pub(crate) async fn last_holder(&self, url: &str) -> Result<Option<Uuid>> {
        Ok(self.record_of(url).await?.1.and_then(|record| record.split_once(' ')?.0.parse().ok()))
    }

    /// Records that the placement holds the queue at this revision. False if the call is late.
    async fn hold(&self, url: &str, resource: &Resource<'_>, revision: i64) -> Result<bool> {
        let (key, record) = self.record_of(url).await?;
        match record.as_deref().and_then(holder) {
            None if record == Some(let_go(resource)) => Ok(false),
            Some((other, _)) if other != resource.placement => Err(held_by_another(resource.name)),
            Some((_, noted)) if noted > revision => Ok(false),
            _ => {
                let ours = format!("{} {revision}", resource.placement);
                let swapped = self.host.key_values.swap(&key, record.as_deref(), &ours).await?;
                if swapped { Ok(true) } else { Err(lost_race()) }
            }
        }
    }

    /// What SQS has to apply itself. The gateway applies the other attributes.
    async fn attributes_for(&self, queue: &Queue) -> Result<Attributes> {
        let redrive = match &queue.native_redrive {
            Some(redrive) => self.redrive_policy(redrive).await?,
            None => String::new(),
        };
        let scope = queue.fifo.map(|fifo| match fifo.dedup_scope {
            DedupScope::Queue => ("DeduplicationScope", "queue".into()),
            DedupScope::Group => ("DeduplicationScope", "messageGroup".into()),
        });
        let always = [
            ("DelaySeconds", queue.delay_seconds.to_string()),
            ("MessageRetentionPeriod", queue.retention_seconds.to_string()),
            ("VisibilityTimeout", queue.visibility_seconds.to_string()),
            ("RedrivePolicy", redrive),
        ];
        let throughput = queue.attributes.get(THROUGHPUT).map(|limit| (THROUGHPUT, limit.clone()));
        let all = always.into_iter().chain(scope).chain(throughput);
        Ok(all.map(|(name, value)| (name.into(), value)).collect())
    }

    async fn redrive_policy(&self, redrive: &NativeRedrive) -> Result<String> {
        let attributes = async { self.attributes(&self.url_of(&redrive.target).await?).await };
        let arn = unless_missing(attributes.await)?.and_then(|mut all| all.remove("QueueArn"));
        let name = Resource::parse(&redrive.target)?.name;
        let missing = || format!("SQS does not have the dead-letter queue {name}");
        let arn = arn.ok_or_else(|| Error::new(ErrorKind::Unavailable, missing()))?;
        Ok(json!({ "deadLetterTargetArn": arn, "maxReceiveCount": redrive.max_receives })
            .to_string())
    }
}

/// An adopted queue can have a limit on size, which would refuse what the gateway accepts. An owned
/// one has SQS's largest.
fn larger_size(queue: &Queue, current: &Attributes) -> Option<(String, String)> {
    let size_in = |attributes: &Attributes| attributes.get(MAX_SIZE)?.parse::<u32>().ok();
    let wanted = size_in(&queue.attributes)?;
    (wanted > size_in(current)?).then(|| (MAX_SIZE.into(), wanted.to_string()))
}

/// Only what differs is set, so that adopting a queue writes nothing to it.
fn differences(current: &Attributes, mut wanted: Attributes) -> Attributes {
    // SQS takes the count as a number or as text.
    let redrive = |text: &str| {
        let policy: Value = serde_json::from_str(text).unwrap_or_default();
        let field = |name| policy.get(name).map(|value| value.to_string().replace('"', ""));
        ["deadLetterTargetArn", "maxReceiveCount"].map(field)
    };
    wanted.retain(|name, value| match (name.as_str(), current.get(name)) {
        ("RedrivePolicy", now) => redrive(now.map_or("", String::as_str)) != redrive(value),
        ("DeduplicationScope", None) => value != "queue",
        (THROUGHPUT, None) => value != "perQueue",
        (_, now) => now != Some(value),
    });
    // SetQueueAttributes: a limit for each group needs a scope of the group.
    if wanted.get("DeduplicationScope").is_some_and(|scope| scope == "queue") {
        wanted.insert(THROUGHPUT.into(), "perQueue".into());
    }
    wanted
}

fn for_sdk(attributes: Attributes) -> Option<HashMap<QueueAttributeName, String>> {
    Some(attributes.into_iter().map(|(name, value)| (name.as_str().into(), value)).collect())
}

fn let_go(resource: &Resource) -> String {
    format!("{} let go", resource.placement)
}

/// The placement and its revision, if the record names a holder.
fn holder(record: &str) -> Option<(Uuid, i64)> {
    let (placement, revision) = record.split_once(' ')?;
    Some((placement.parse().ok()?, revision.parse().ok()?))
}

fn held_by_another(name: &str) -> Error {
    let message = format!(
        "the SQS queue {name} still belongs to an earlier placement. Finish its move, or wait a \
         minute for its removal"
    );
    Error::new(ErrorKind::Refused, message)
}

fn lost_race() -> Error {
    Error::new(ErrorKind::Conflict, "another call is changing this queue")
}
