//! The queues and topics that the configuration declares.

mod queues;
mod settings;
mod topics;

pub use settings::{DeclaredQueue, DeclaredSubscription, DeclaredTopic};

use qferry_rules::accounts::{Accounts, FullName};
use qferry_rules::error::{Code, Result};
use qferry_sns::Sns;
use qferry_sqs::Sqs;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Declared {
    pub queues: Vec<DeclaredQueue>,
    pub topics: Vec<DeclaredTopic>,
}

impl Declared {
    /// Creates those that are missing, and says whether some must wait for a backend or a cooldown.
    pub(crate) async fn create_missing(&self, sqs: &Sqs, sns: &Sns) -> anyhow::Result<bool> {
        let mut must_wait = false;
        let mut judge = |what: &str, name: &str, outcome: Result<()>| match outcome {
            // Once one must wait, later failures wait too, since their cause may be a dead-letter
            // queue that is still missing.
            Err(error)
                if must_wait
                    || error.code == Code::QueueDeletedRecently
                    || !error.code.is_senders_fault() =>
            {
                tracing::warn!(name, %error, "a declared {what} must wait");
                must_wait = true;
                Ok(())
            }
            outcome => outcome.map_err(|error| anyhow::anyhow!("declared {what} {name}: {error}")),
        };
        for queue in queues::dead_letter_queues_first(&self.queues, &sqs.catalog.accounts) {
            judge("queue", &queue.name, queues::declare(sqs, queue).await)?;
        }
        for topic in &self.topics {
            judge("topic", &topic.name, topics::declare(sns, topic).await)?;
        }
        Ok(must_wait)
    }

    /// Each topic with each queue that its subscriptions deliver to, or send their dead letters to.
    pub(crate) fn deliveries(&self, accounts: &Accounts) -> BTreeSet<(FullName, FullName)> {
        let mut pairs = BTreeSet::new();
        for topic in &self.topics {
            let Ok(name) = topic.full_name(accounts) else { continue };
            let account = &accounts.of(&name);
            let arns = topic
                .subscriptions
                .iter()
                .flat_map(|it| [Some(it.full_endpoint(account)), it.dead_letter_arn()]);
            let pair = |arn: String| Some((name.clone(), accounts.queue_in_arn(&arn)?));
            pairs.extend(arns.flatten().filter_map(pair));
        }
        pairs
    }
}
