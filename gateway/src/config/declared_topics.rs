//! Declared topics, held to the rules that `CreateTopic` and `Subscribe` would apply at start.

use super::load::Inspection;
use qferry_engine::routes::LOCAL_BACKEND;
use qferry_profiles::input::{Fault, Key};
use qferry_replica::declared::DeclaredSubscription;
use qferry_rules::accounts::Account;
use qferry_rules::attributes::QueueAttributes;
use qferry_rules::caller::Caller;
use qferry_rules::policy::Target;
use qferry_rules::sns::topic::TopicSettings;
use qferry_rules::tags;
use std::sync::Arc;

/// What SNS's envelope adds to a message that needs no escaping.
const ENVELOPE_BYTES: u64 = 2048;

impl Inspection {
    pub(super) fn declared_topics(&self) -> Vec<Fault> {
        let (config, mut faults) = (&self.config, Vec::new());
        if !config.topics.is_empty()
            && config.control.is_some()
            && config.sns.backend == LOCAL_BACKEND
        {
            let message = "with [control] set, topics need [sns] backend to be a postgres backend";
            faults.push(Fault::error(Key::of("topics"), message));
        }
        for (index, topic) in config.topics.iter().enumerate() {
            let key = Key::of("topics").join(index);
            faults.extend(
                tags::check(&topic.tags)
                    .err()
                    .map(|why| Fault::error(key.join("tags"), why.message)),
            );
            let account =
                self.router.accounts.configured(topic.account.as_deref(), topic.region.as_deref());
            // An account or a region that is not served was reported when the file was loaded.
            let Ok(account) = account else { continue };
            let checked = TopicSettings::parse(&topic.name, &topic.attributes()).and_then(|it| {
                let target = Target::topic(account, &topic.name);
                it.policy.iter().try_for_each(|policy| policy.check(target)).map(|()| it)
            });
            match checked {
                Err(why) => faults.push(Fault::error(key, why.message)),
                Ok(settings) => {
                    for (index, subscription) in topic.subscriptions.iter().enumerate() {
                        let key = key.join("subscriptions").join(index);
                        faults.extend(self.subscription_fault(
                            key,
                            (account, &topic.name, &settings),
                            subscription,
                        ));
                    }
                }
            }
        }
        faults
    }

    fn subscription_fault(
        &self,
        key: Key,
        (account, topic_name, topic): (&Arc<Account>, &str, &TopicSettings),
        declared: &DeclaredSubscription,
    ) -> Option<Fault> {
        let (config, accounts) = (&self.config, &self.router.accounts);
        let endpoint = declared.full_endpoint(account);
        let checked = config.destinations().check(
            accounts,
            topic,
            &declared.protocol,
            &endpoint,
            &declared.attributes(),
        );
        let settings = match checked {
            Ok(settings) => settings,
            Err(why) => return Some(Fault::error(key, why.message)),
        };
        let name = &accounts.queue_in_arn(&endpoint)?;
        let card = match self.router.choose(name) {
            Ok(route) => route.card,
            Err(why) => return Some(Fault::error(key.join("endpoint"), why.to_string())),
        };
        let queue = self.declared_queue(name);
        let own =
            queue.and_then(|queue| QueueAttributes::parse(name.short(), &queue.attributes()).ok());
        let policy = own.as_ref().and_then(|own| own.policy.as_ref());
        let (sns, owner) = (Caller::sns(account, topic_name), accounts.of(name));
        if let Err(why) = config.access().authorize_delivery(
            &sns,
            Target::queue(&owner, name.short()),
            policy,
            true,
        ) {
            return Some(Fault::error(key.join("endpoint"), why.message));
        }
        let takes =
            card.size.max_message_bytes.min(own.map_or(u64::MAX, |it| it.max_message_bytes.into()));
        let room = takes.saturating_sub(if settings.raw { 0 } else { ENVELOPE_BYTES });
        if u64::from(topic.max_message_bytes) > room {
            let message = format!(
                "the topic takes messages of {} bytes, and queue {name}, on profile {}, has room \
                 for {room}; lower the topic's MaximumMessageSize",
                topic.max_message_bytes, card.name
            );
            return Some(Fault::error(key.join("endpoint"), message));
        }
        let message =
            format!("queue {name} is not declared; until it exists, deliveries to it fail");
        queue.is_none().then(|| Fault::warning(key.join("endpoint"), message))
    }
}
