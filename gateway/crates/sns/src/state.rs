//! What SNS's actions share, and the limits of a topic.

use qferry_control::records::TopicRecord;
use qferry_delivery::{Context, Destinations};
use qferry_engine::topics::LiveTopic;
use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::attributes::AttributeMap;
use qferry_rules::error::{Code, Result};
use qferry_rules::sns::subscription::SubscriptionSettings;
use qferry_rules::sns::topic::{TopicSettings, USUAL_MESSAGE_BYTES};
use std::sync::Arc;

/// A publish writes a row for each subscription in one transaction.
const MAX_SUBSCRIPTIONS: usize = 1000;

const MAX_SUBSCRIPTIONS_OF_LARGE: usize = 100;

const MAX_FILTERS: usize = 200;

pub struct Sns {
    pub context: Arc<Context>,
    pub destinations: Arc<Destinations>,
    /// Where links lead for a subscription that no request made.
    pub own_url: String,
}

impl Sns {
    pub(crate) fn accounts(&self) -> &Accounts {
        &self.context.catalog.accounts
    }

    /// Reads a subscription's attributes, and checks that this gateway can deliver in that way.
    pub fn check_subscription(
        &self,
        topic: &TopicSettings,
        protocol: &str,
        endpoint: &str,
        attributes: &AttributeMap,
    ) -> Result<SubscriptionSettings> {
        self.destinations.check(self.accounts(), topic, protocol, endpoint, attributes)
    }

    /// Gives `change` the topic's latest record, or none, to edit. It may be called more than once.
    pub async fn change_topic<T>(
        &self,
        name: &FullName,
        change: impl Fn(Option<&LiveTopic>, &mut Option<TopicRecord>) -> Result<T>,
    ) -> Result<T> {
        self.context.topics.change(name, |topic| self.check_limits(topic), change).await
    }

    fn check_limits(&self, topic: &LiveTopic) -> Result<()> {
        let is_large = topic.settings.max_message_bytes > USUAL_MESSAGE_BYTES;
        let most = if is_large { MAX_SUBSCRIPTIONS_OF_LARGE } else { MAX_SUBSCRIPTIONS };
        let all = &topic.subscriptions;
        if all.len() > most {
            return Err(Code::SnsTooManySubscriptions
                .because(format!("This topic may have {most} subscriptions.")));
        }
        if all.iter().filter(|it| it.settings.filter.is_some()).count() > MAX_FILTERS {
            return Err(Code::SnsTooManyFilters
                .because(format!("A topic may have {MAX_FILTERS} filter policies.")));
        }
        let mut kinds =
            all.iter().filter_map(|it| self.destinations.kind(&it.record.protocol).ok());
        kinds.try_for_each(|kind| self.destinations.check_message_size(&topic.settings, kind))
    }
}
