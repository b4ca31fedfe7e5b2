//! Adopting queues, each after its dead-letter queue.

use super::origin::relocated;
use super::{Import, Item, Kind, Outcome, Result, Step, Stop, policies};
use qferry_contract::Described;
use qferry_engine::audit;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::Account;
use qferry_rules::attributes::{AttributeMap, QueueAttributes};
use qferry_rules::error::ApiError;
use qferry_rules::policy::Target;
use qferry_sqs::queues::first_difference;

const READ_ONLY: [&str; 6] = [
    "ApproximateNumberOfMessages",
    "ApproximateNumberOfMessagesDelayed",
    "ApproximateNumberOfMessagesNotVisible",
    "CreatedTimestamp",
    "LastModifiedTimestamp",
    "QueueArn",
];

/// The gateway writes these attributes back to the origin's queue. Leaving one out would reset it
/// there, so a queue is skipped if one cannot be kept.
const ESSENTIAL: [&str; 6] = [
    "DeduplicationScope",
    "DelaySeconds",
    "FifoQueue",
    "MessageRetentionPeriod",
    "RedrivePolicy",
    "VisibilityTimeout",
];

const LONGEST_CHAIN: usize = 16;

impl Import<'_> {
    pub(super) async fn list_queues(&mut self, token: Option<&str>) -> Result<()> {
        let page = self
            .origin
            .ask_inventory(|origin| origin.queue_names(&self.request.prefix, token))
            .await?;
        self.progress.next.extend(page.items.into_iter().map(|name| Step::Queue { name }));
        self.progress.next.extend(page.next.map(|token| Step::ListQueues { token: Some(token) }));
        Ok(())
    }

    /// `sources` are the queues whose dead letters lead here.
    pub(super) async fn queue(&mut self, name: &str, sources: &[&str]) -> Result<bool> {
        let mut item = Item::new(Kind::Queue, name);
        let outcome = Box::pin(self.adopt(name, sources, &mut item)).await;
        self.record(item, outcome)
    }

    async fn adopt(&mut self, name: &str, sources: &[&str], item: &mut Item) -> Result<Outcome> {
        let (catalog, from) = (self.catalog, &self.request.from);
        let found = self.origin.ask_inventory(|origin| origin.queue(name)).await?;
        let Described { mut attributes, tags, holder } =
            found.ok_or_else(|| Stop::Skip("the origin has no such queue".into()))?;
        let arn = attributes.get("QueueArn").cloned().unwrap_or_default();
        let account = self.account_for(&arn, item)?;
        let full_name = &account.queue(name)?;
        audit::note_queue(full_name);
        attributes.values_mut().for_each(|value| *value = relocated(value, &arn, &account));
        attributes.retain(|name, value| !READ_ONLY.contains(&name.as_str()) && !value.is_empty());
        let lost = policies::keep_enforceable(Target::queue(&account, name), &mut attributes, item);
        let given = carried(name, attributes, item)?;
        let tags = item.sound_tags(tags);
        if let Some(queue) = catalog.fresh(full_name).await? {
            self.check_same_queue(&queue, holder).await?;
            return compare(&queue, from, &given, item);
        }
        self.consent_to(lost)?;
        let attributes = QueueAttributes::parse(name, &given)?;
        let fit = attributes.fit(&*catalog.card_for_adopted(from, full_name)?, &[]);
        fit.map_err(|refusal| ApiError::refused(&refusal))?;
        if let Some(policy) = &attributes.redrive {
            self.dead_letter_queue(&account, &policy.target, &[sources, &[name]].concat()).await?;
            item.notes.push(format!("dead letters go to {}", policy.target));
        }
        if !self.request.dry_run {
            catalog.adopt(from, full_name, &attributes, &tags).await?;
        }
        Ok(Outcome::Imported)
    }

    async fn dead_letter_queue(
        &mut self,
        account: &Account,
        target: &str,
        sources: &[&str],
    ) -> Result<()> {
        let skip = |why| Err(Stop::Skip(format!("its dead-letter queue {target} {why}")));
        if sources.contains(&target) || sources.len() > LONGEST_CHAIN {
            return skip("leads round in a circle, or down too long a chain");
        }
        if !self.queue(target, sources).await? {
            return skip("was skipped");
        }
        match self.catalog.fresh(&account.queue(target)?).await? {
            Some(queue) if queue.placement.backend != self.request.from => {
                skip("has been moved, and SQS can only use one of its own")
            }
            _ => Ok(()),
        }
    }
}

fn carried(name: &str, attributes: AttributeMap, item: &mut Item) -> Result<AttributeMap> {
    let (mut kept, optional): (AttributeMap, _) =
        attributes.into_iter().partition(|(name, _)| ESSENTIAL.contains(&name.as_str()));
    let check = |given: &AttributeMap| QueueAttributes::parse(name, given).map(drop);
    check(&kept)?;
    item.keep_sound("attribute", &mut kept, optional, check);
    Ok(kept)
}

fn compare(
    queue: &LiveQueue,
    from: &str,
    given: &AttributeMap,
    item: &mut Item,
) -> Result<Outcome> {
    let backend = &queue.placement.backend;
    if backend == from {
        let differing = first_difference(&queue.attributes, given)?;
        item.notes.extend(differing.map(|name| format!("its {name} differs from the origin's")));
    } else {
        item.notes.push(format!("it is on {backend} now"));
    }
    Ok(Outcome::Present)
}
