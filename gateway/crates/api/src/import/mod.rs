//! Importing an account: its queues are adopted where they are, and its topics are made again here.
//!
//! The work comes in small steps, each safe to repeat, and a step names those that follow from it.
//! So an account of any size needs no long call, and no state beyond the catalog.

mod mappings;
mod origin;
mod policies;
mod queues;
mod topics;

use qferry_contract::{Error, Subscriber};
use qferry_engine::audit;
use qferry_engine::backends::BackendClient;
use qferry_engine::catalog::Catalog;
use qferry_moves::carrying::Carried;
use qferry_rules::accounts::Account;
use qferry_rules::attributes::AttributeMap;
use qferry_rules::error::{ApiError, Code};
use qferry_rules::tags;
use qferry_sns::Sns;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub from: String,
    #[serde(default)]
    pub prefix: String,
    #[serde(default)]
    pub dry_run: bool,
    /// Takes a queue or a topic without the protection that cannot be enforced here.
    #[serde(default)]
    pub omit_unenforceable: bool,
    #[serde(default)]
    pub step: Step,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    #[default]
    Start,
    ListQueues {
        token: Option<String>,
    },
    Queue {
        name: String,
    },
    ListTopics {
        token: Option<String>,
    },
    Topic {
        arn: String,
    },
    ListSubscriptions {
        topic: String,
        token: Option<String>,
    },
    Subscription {
        topic: String,
        subscriber: Subscriber,
    },
    ListMappings {
        token: Option<String>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// A queue that others depend on may come up in several steps.
    pub items: Vec<Item>,
    /// To be taken in this order, before any that are still waiting.
    pub next: Vec<Step>,
    /// The event source mappings of queues that have no trigger here.
    pub triggers: Vec<Carried>,
    /// Why the mappings could not be read.
    pub mappings_unknown: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub kind: Kind,
    pub name: String,
    pub outcome: Outcome,
    /// The parts that were left out, or the reason why the whole item was skipped.
    pub not_carried: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Queue,
    Topic,
    Subscription,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// In a dry run, this means that it would be imported.
    Imported,
    /// The gateway has it already, and it was left as it is.
    Present,
    Skipped,
}

/// What ends a step early.
pub enum Stop {
    /// This one thing cannot be carried.
    Skip(String),
    /// The same step may succeed later.
    Later(String),
    /// Nothing can be imported until the operator acts.
    Refuse(String),
}

type Result<T> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        if error.is_retryable(true) {
            Self::Later(error.message)
        } else {
            Self::Skip(error.message)
        }
    }
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        if error.code == Code::Unavailable {
            Self::Later(error.message)
        } else {
            Self::Skip(error.message)
        }
    }
}

struct Import<'a> {
    catalog: &'a Catalog,
    sns: &'a Sns,
    request: &'a Request,
    origin: Arc<BackendClient>,
    progress: Progress,
}

pub async fn take_step(catalog: &Catalog, sns: &Sns, request: &Request) -> Result<Progress> {
    if request.dry_run {
        audit::note_variant("dry run");
    }
    let origin = catalog.backends.get(&request.from);
    let origin = origin.map_err(|error| Stop::Refuse(error.message))?;
    let mut import = Import { catalog, sns, request, origin, progress: Progress::default() };
    match &request.step {
        Step::Start => {
            import.list_queues(None).await?;
            import
                .progress
                .next
                .extend([Step::ListTopics { token: None }, Step::ListMappings { token: None }]);
        }
        Step::ListQueues { token } => import.list_queues(token.as_deref()).await?,
        Step::Queue { name } => drop(import.queue(name, &[]).await?),
        Step::ListTopics { token } => import.list_topics(token.as_deref()).await?,
        Step::ListMappings { token } => import.list_mappings(token.as_deref()).await?,
        Step::Topic { arn } => import.topic(arn).await?,
        Step::ListSubscriptions { topic, token } => {
            import.list_subscriptions(topic, token.as_deref()).await?;
        }
        Step::Subscription { topic, subscriber } => import.subscription(topic, subscriber).await?,
    }
    Ok(import.progress)
}

impl Import<'_> {
    /// Where the origin's queue or topic of this ARN belongs: in its own account and region if those
    /// are served, and otherwise at home. Policies and subscriptions hold ARNs, so the home must
    /// be known by the origin's account id.
    fn account_for(&self, arn: &str, item: &mut Item) -> Result<Arc<Account>> {
        let (accounts, (region, account)) = (&self.catalog.accounts, origin::home_of(arn));
        let (from, home) = (&self.request.from, accounts.home());
        let ours = match accounts.find(account, Some(region)) {
            _ if account.is_empty() => return Err(Stop::Skip("the origin gives it no ARN".into())),
            Ok(served) => served,
            Err(_) if home.is_known_as(account) => home,
            Err(why) if accounts.are_declared() => {
                return Err(Stop::Refuse(format!(
                    "backend {from} is account {account} in {region}, and {why}"
                )));
            }
            Err(_) => {
                return Err(Stop::Refuse(format!(
                    "backend {from} is account {account}, and this gateway is {}. Set account_id to the \
                 first, or add it to account_aliases or [[accounts]]",
                    home.id
                )));
            }
        };
        if region != ours.region {
            item.notes.push(format!("its ARN here has {}, in the place of {region}", ours.region));
        }
        Ok(Arc::clone(ours))
    }

    /// Adds the item with its outcome, and says whether the gateway now has it, or would.
    fn record(&mut self, mut item: Item, outcome: Result<Outcome>) -> Result<bool> {
        match outcome {
            Ok(outcome) => item.outcome = outcome,
            Err(Stop::Skip(why)) => (item.not_carried, item.notes) = (vec![why], Vec::new()),
            Err(stop) => return Err(stop),
        }
        let is_here = item.outcome != Outcome::Skipped;
        self.progress.items.push(item);
        Ok(is_here)
    }
}

impl Item {
    fn new(kind: Kind, name: impl Into<String>) -> Self {
        let (not_carried, notes) = (Vec::new(), Vec::new());
        Self { kind, name: name.into(), outcome: Outcome::Skipped, not_carried, notes }
    }

    /// Moves each of `optional` into `kept` if `check` then passes, and lists the others.
    fn keep_sound(
        &mut self,
        what: &str,
        kept: &mut AttributeMap,
        optional: AttributeMap,
        check: impl Fn(&AttributeMap) -> qferry_rules::error::Result<()>,
    ) {
        for (name, value) in optional {
            kept.insert(name.clone(), value);
            if let Err(why) = check(kept) {
                kept.remove(&name);
                self.not_carried.push(format!("{what} {name}: {why}"));
            }
        }
    }

    fn sound_tags(&mut self, given: BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut kept = BTreeMap::new();
        self.keep_sound("tag", &mut kept, given, tags::check);
        kept
    }
}
