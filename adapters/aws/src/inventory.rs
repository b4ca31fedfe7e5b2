//! Reading what the account holds, for an import or a plan.

use crate::backend::{Aws, unless_missing};
use crate::{error, lambda};
use async_trait::async_trait;
use qferry_contract::{
    Connection, Described, Inventory, Page, QueueFunction, Result, SignedCall, Subscriber,
};
use std::collections::BTreeMap;

#[async_trait]
impl Inventory for Aws {
    async fn queue_names(&self, prefix: &str, token: Option<&str>) -> Result<Page<String>> {
        // ListQueues gives a token only to a caller that gives a size.
        let request =
            self.sqs.list_queues().max_results(1000).set_next_token(token.map(Into::into));
        let request = request.set_queue_name_prefix((!prefix.is_empty()).then(|| prefix.into()));
        let answer = self.call("ListQueues", request.send()).await?;
        let names = answer.queue_urls().iter().filter_map(|url| url.rsplit('/').next());
        Ok(Page { items: names.map(Into::into).collect(), next: answer.next_token })
    }

    async fn queue(&self, name: &str) -> Result<Option<Described>> {
        let Some(url) = self.find(name).await? else { return Ok(None) };
        let both = futures::try_join!(self.attributes(&url), self.tags(&url));
        let Some((attributes, tags)) = unless_missing(both)? else { return Ok(None) };
        Ok(Some(Described { attributes, tags, holder: self.last_holder(&url).await? }))
    }

    async fn queue_attributes(&self, name: &str) -> Result<Option<BTreeMap<String, String>>> {
        let Some(url) = self.find(name).await? else { return Ok(None) };
        unless_missing(self.attributes(&url).await)
    }

    async fn queue_subscriptions(&self, token: Option<&str>) -> Result<Page<Connection>> {
        let request = self.sns.list_subscriptions().set_next_token(token.map(Into::into));
        let answer = self.call("ListSubscriptions", request.send()).await?;
        let all = answer.subscriptions.into_iter().flatten();
        let items = all
            .filter(|it| it.protocol() == Some("sqs"))
            .filter_map(|it| Some(Connection { queue_arn: it.endpoint?, arn: it.topic_arn? }));
        Ok(Page { items: items.collect(), next: answer.next_token })
    }

    async fn queue_functions(&self, token: Option<&str>) -> Result<Page<QueueFunction>> {
        self.host.meter.count(lambda::ACTION);
        self.lambda.mappings(token).await
    }

    async fn sign_invocation(
        &self,
        arn: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<SignedCall> {
        self.lambda.sign_invocation(arn, headers, body).await
    }

    async fn topic_arns(&self, token: Option<&str>) -> Result<Page<String>> {
        let request = self.sns.list_topics().set_next_token(token.map(Into::into));
        let answer = self.call("ListTopics", request.send()).await?;
        let arns = answer.topics.into_iter().flatten().filter_map(|topic| topic.topic_arn);
        Ok(Page { items: arns.collect(), next: answer.next_token })
    }

    async fn topic(&self, arn: &str) -> Result<Described> {
        let request = self.sns.get_topic_attributes().topic_arn(arn);
        let attributes = self.call("GetTopicAttributes", request.send()).await?.attributes;
        let attributes =
            attributes.ok_or_else(|| error::lacks("GetTopicAttributes", "Attributes"))?;
        let request = self.sns.list_tags_for_resource().resource_arn(arn);
        let tags = self.call("ListTagsForResource", request.send()).await?.tags;
        let request = self.sns.get_data_protection_policy().resource_arn(arn);
        let reading = async {
            match request.send().await {
                // A server that does not have this action has no such policies.
                Err(cause) if error::is_unknown_action(&cause) => Ok(None),
                answer => answer.map(|answer| answer.data_protection_policy),
            }
        };
        let protection = self.call("GetDataProtectionPolicy", reading).await?;
        let protection = protection.map(|policy| ("DataProtectionPolicy".into(), policy));
        Ok(Described {
            attributes: attributes.into_iter().chain(protection).collect(),
            tags: tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect(),
            holder: None,
        })
    }

    async fn subscribers(&self, topic: &str, token: Option<&str>) -> Result<Page<Subscriber>> {
        let request = self.sns.list_subscriptions_by_topic().topic_arn(topic);
        let request = request.set_next_token(token.map(Into::into));
        let answer = self.call("ListSubscriptionsByTopic", request.send()).await?;
        let items = answer.subscriptions.into_iter().flatten().map(|it| Subscriber {
            // In its place, the list has a word such as `PendingConfirmation`.
            arn: it.subscription_arn.filter(|arn| arn.starts_with("arn:")),
            protocol: it.protocol.unwrap_or_default(),
            endpoint: it.endpoint.unwrap_or_default(),
        });
        Ok(Page { items: items.collect(), next: answer.next_token })
    }

    async fn subscription(&self, arn: &str) -> Result<Described> {
        let request = self.sns.get_subscription_attributes().subscription_arn(arn);
        let attributes = self.call("GetSubscriptionAttributes", request.send()).await?.attributes;
        let attributes =
            attributes.ok_or_else(|| error::lacks("GetSubscriptionAttributes", "Attributes"))?;
        Ok(Described { attributes: attributes.into_iter().collect(), ..Described::default() })
    }
}
