//! Recreating topics and their subscriptions. Those at the origin are left as they are.

use super::origin::home_of;
use super::origin::relocated;
use super::policies::{self, Unenforceable};
use super::{Import, Item, Kind, Outcome, Result, Step, Stop};
use qferry_contract::{Described, Subscriber};
use qferry_engine::audit;
use qferry_rules::accounts::{Account, FullName};
use qferry_rules::attributes::AttributeMap;
use qferry_rules::policy::Target;
use qferry_rules::sns::subscription::SubscriptionSettings;
use qferry_rules::sns::topic::TopicSettings;
use qferry_sns::subscriptions::{self, Wanted};
use qferry_sns::topics;

const READ_ONLY: [&str; 14] = [
    "BeginningArchiveTime",
    "ConfirmationWasAuthenticated",
    "EffectiveDeliveryPolicy",
    "Endpoint",
    "Owner",
    "PendingConfirmation",
    "Protocol",
    "ReplayStatus",
    "SubscriptionArn",
    "SubscriptionPrincipal",
    "SubscriptionsConfirmed",
    "SubscriptionsDeleted",
    "SubscriptionsPending",
    "TopicArn",
];

/// How SNS shows the password in an endpoint's URL.
const HIDDEN_PASSWORD: &str = ":****@";

const CLOSED_QUEUE: &str =
    "its messages are dropped until the queue's Policy lets the topic send to it";

fn name_in(arn: &str) -> &str {
    arn.rsplit(':').next().unwrap_or(arn)
}

fn settable(mut attributes: AttributeMap) -> AttributeMap {
    attributes.retain(|name, value| !READ_ONLY.contains(&name.as_str()) && !value.is_empty());
    attributes
}

impl Import<'_> {
    pub(super) async fn list_topics(&mut self, token: Option<&str>) -> Result<()> {
        let page = match self.origin.ask_inventory(|origin| origin.topic_arns(token)).await {
            Ok(page) => page,
            Err(error) => {
                return self.record(Item::new(Kind::Topic, "*"), Err(error.into())).map(drop);
            }
        };
        let arns =
            page.items.into_iter().filter(|arn| name_in(arn).starts_with(&self.request.prefix));
        self.progress.next.extend(arns.map(|arn| Step::Topic { arn }));
        self.progress.next.extend(page.next.map(|token| Step::ListTopics { token: Some(token) }));
        Ok(())
    }

    pub(super) async fn topic(&mut self, arn: &str) -> Result<()> {
        let mut item = Item::new(Kind::Topic, name_in(arn));
        let outcome = self.create_topic(arn, &mut item).await;
        if self.record(item, outcome)? {
            self.progress.next.push(Step::ListSubscriptions { topic: arn.into(), token: None });
        }
        Ok(())
    }

    async fn create_topic(&self, arn: &str, item: &mut Item) -> Result<Outcome> {
        let account = self.account_for(arn, item)?;
        let name = &account.topic(name_in(arn))?;
        audit::note_topic(name);
        let (Described { attributes, tags, .. }, lost) = self.describe(arn, &account, item).await?;
        let present = self.sns.context.topics.fresh(name).await?;
        match &present {
            Some(topic) => self.check_same_topic(&topic.record, arn).await?,
            None => self.consent_to(lost)?,
        }
        let is_present = present.is_some();
        if is_present || !self.request.dry_run {
            // If the topic exists, this only compares it with the origin's.
            let differing = topics::create(self.sns, name, &attributes, &tags).await?;
            item.notes.extend(differing.map(|what| format!("its {what} differ from the origin's")));
            match self.sns.context.topics.fresh(name).await?.filter(|_| !is_present) {
                Some(made) if differing.is_none() => self.record_origin(&made.record, arn).await?,
                Some(made_meanwhile) => self.check_same_topic(&made_meanwhile.record, arn).await?,
                None => {}
            }
        }
        if TopicSettings::parse(name.short(), &attributes)?.archive_days.is_some() {
            item.not_carried.push("the messages in its archive".into());
        }
        Ok(if is_present { Outcome::Present } else { Outcome::Imported })
    }

    /// As much of a topic as this gateway can take.
    async fn describe(
        &self,
        arn: &str,
        account: &Account,
        item: &mut Item,
    ) -> Result<(Described, Unenforceable)> {
        let Described { attributes, tags, .. } =
            self.origin.ask_inventory(|origin| origin.topic(arn)).await?;
        let (mut attributes, target) = (settable(attributes), Target::topic(account, name_in(arn)));
        attributes.values_mut().for_each(|value| *value = relocated(value, arn, account));
        let lost = policies::keep_enforceable(target, &mut attributes, item);
        let (mut kept, optional): (AttributeMap, _) =
            attributes.into_iter().partition(|(name, _)| name == "FifoTopic");
        let check = |given: &AttributeMap| TopicSettings::parse(name_in(arn), given).map(drop);
        check(&kept)?;
        item.keep_sound("attribute", &mut kept, optional, check);
        Ok((Described { attributes: kept, tags: item.sound_tags(tags), holder: None }, lost))
    }

    pub(super) async fn list_subscriptions(
        &mut self,
        arn: &str,
        token: Option<&str>,
    ) -> Result<()> {
        let page = match self.origin.ask_inventory(|origin| origin.subscribers(arn, token)).await {
            Ok(page) => page,
            Err(error) => {
                let all = Item::new(Kind::Subscription, format!("{} to *", name_in(arn)));
                return self.record(all, Err(error.into())).map(drop);
            }
        };
        let step = |subscriber| Step::Subscription { topic: arn.into(), subscriber };
        let more = |token| Step::ListSubscriptions { topic: arn.into(), token: Some(token) };
        self.progress.next.extend(page.items.into_iter().map(step).chain(page.next.map(more)));
        Ok(())
    }

    pub(super) async fn subscription(
        &mut self,
        topic: &str,
        subscriber: &Subscriber,
    ) -> Result<()> {
        let Subscriber { protocol, endpoint, .. } = subscriber;
        let name = format!("{} to {protocol} {endpoint}", name_in(topic));
        let mut item = Item::new(Kind::Subscription, name);
        let outcome = self.subscribe(topic, subscriber, &mut item).await;
        self.record(item, outcome).map(drop)
    }

    /// A subscriber in another account or region belongs to another backend, so it is not adopted here.
    async fn check_imported(&self, arn: &str) -> Result<()> {
        let accounts = &self.catalog.accounts;
        let why = match accounts.queue_in_arn(arn).filter(|_| accounts.are_declared()) {
            Some(name) if self.catalog.fresh(&name).await?.is_some() => return Ok(()),
            Some(_) => "has not been imported. Import that one, and then this one again",
            None => "the queue of that name here may be another",
        };
        Err(Stop::Skip(format!("its queue {arn} is in another account or region, and {why}")))
    }

    /// Whether the queue is here, and would refuse what this topic sends.
    async fn is_closed_to(&self, topic: &FullName, queue_arn: &str) -> Result<bool> {
        let Some(name) = self.catalog.accounts.queue_in_arn(queue_arn) else { return Ok(false) };
        let Some(queue) = self.catalog.fresh(&name).await? else { return Ok(false) };
        Ok(self.sns.context.authorize(topic, &queue, false).is_err())
    }

    async fn subscribe(
        &mut self,
        topic_arn: &str,
        to: &Subscriber,
        item: &mut Item,
    ) -> Result<Outcome> {
        let (sns, Subscriber { arn, protocol, endpoint }) = (self.sns, to.clone());
        let skip = |why: &str| Stop::Skip(why.into());
        let arn = arn.ok_or_else(|| skip("its endpoint has not confirmed it at the origin"))?;
        if endpoint.contains(HIDDEN_PASSWORD) {
            return Err(skip("the origin does not show the password in its URL"));
        }
        let mut attributes = settable(
            self.origin.ask_inventory(|origin| origin.subscription(&arn)).await?.attributes,
        );
        if attributes.remove("ReplayPolicy").is_some() {
            item.not_carried.push("attribute ReplayPolicy: the archive stays at the origin".into());
        }
        // A subscription is imported with all its attributes or not at all. Without its filter or
        // its format, it would deliver the wrong messages.
        let kind = sns.destinations.kind(&protocol)?;
        let settings = SubscriptionSettings::parse(&attributes)?;
        let arns = kind.is_queue.then_some(&endpoint).into_iter().chain(&settings.dead_letter_arn);
        let (own_queues, foreign): (Vec<_>, Vec<_>) =
            arns.cloned().partition(|it| home_of(it) == home_of(topic_arn));
        for queue in &foreign {
            self.check_imported(queue).await?;
        }
        let account = self.account_for(topic_arn, &mut Item::new(Kind::Topic, ""))?;
        let endpoint = relocated(&endpoint, topic_arn, &account);
        attributes.values_mut().for_each(|value| *value = relocated(value, topic_arn, &account));
        let topic_name = &account.topic(name_in(topic_arn))?;
        audit::note_topic(topic_name);
        let topic = sns.context.topics.fresh(topic_name).await?;
        let mut existing = topic.iter().flat_map(|topic| &topic.record.subscriptions);
        if let Some(found) = existing.find(|it| it.protocol == protocol && it.endpoint == endpoint)
        {
            let differs = subscriptions::differs(found, &attributes);
            item.notes.extend(differs.then(|| "its attributes differ from the origin's".into()));
            return Ok(Outcome::Present);
        }
        let of_topic = match &topic {
            Some(topic) => topic.settings.clone(),
            None => {
                let (planned, _) =
                    self.describe(topic_arn, &account, &mut Item::new(Kind::Topic, "")).await?;
                TopicSettings::parse(name_in(topic_arn), &planned.attributes)?
            }
        };
        sns.check_subscription(&of_topic, &protocol, &endpoint, &attributes)?;
        for queue in own_queues.iter().map(|it| name_in(it)) {
            if !self.queue(queue, &[]).await? {
                return Err(Stop::Skip(format!("its queue {queue} was skipped")));
            }
        }
        if kind.is_queue && self.is_closed_to(topic_name, &endpoint).await? {
            item.notes.push(CLOSED_QUEUE.into());
        }
        if kind.needs_confirmation {
            item.notes.push(format!(
                "its endpoint {} asked to confirm again",
                if self.request.dry_run { "would be" } else { "is" }
            ));
        }
        if !self.request.dry_run {
            let topic = topic.ok_or_else(|| skip("its topic has been deleted here"))?;
            let wanted = Wanted::by_operator(sns, &account, protocol, endpoint, attributes);
            subscriptions::add(sns, &topic, &wanted).await?;
        }
        Ok(Outcome::Imported)
    }
}
