//! Creating the topics and subscriptions that the configuration declares.

use super::settings::DeclaredTopic;
use qferry_rules::error::Result;
use qferry_rules::sns::topic::no_topic;
use qferry_sns::subscriptions::{self, Wanted};
use qferry_sns::{Sns, topics};

/// Creates what is missing. What exists is left as it is.
pub async fn declare(sns: &Sns, declared: &DeclaredTopic) -> Result<()> {
    let accounts = &sns.context.catalog.accounts;
    let name = &declared.full_name(accounts)?;
    let account = &accounts.of(name);
    if let Some(what) = topics::create(sns, name, &declared.attributes(), &declared.tags).await? {
        tracing::warn!(topic = %name, "its {what} differ from its declaration; left as they are");
    }
    for subscription in &declared.subscriptions {
        let endpoint = subscription.full_endpoint(account);
        let (protocol, attributes) = (subscription.protocol.clone(), subscription.attributes());
        let wanted = Wanted::by_operator(sns, account, protocol, endpoint, attributes);
        let topic = sns.context.topics.fresh(name).await?.ok_or_else(no_topic)?;
        let mut existing = topic.record.subscriptions.iter();
        match existing.find(|it| wanted.is(accounts, it)) {
            None => drop(subscriptions::add(sns, &topic, &wanted).await?),
            Some(it) if subscriptions::differs(it, &wanted.attributes) => {
                tracing::warn!(topic = %name, id = %it.outbox.id, "a subscription differs from its declaration; left as it is");
            }
            Some(_) => {}
        }
    }
    Ok(())
}
