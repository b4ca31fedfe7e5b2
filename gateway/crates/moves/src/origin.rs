//! Who else uses a queue where it is a native SQS queue.

use crate::carrying::Carried;
use parking_lot::Mutex;
use qferry_contract::QueueFunction;
use qferry_contract::{Connection, Inventory, Page, Result};
use qferry_engine::backends::BackendClient;
use qferry_engine::queue::LiveQueue;
use qferry_rules::names::Arn;
use qferry_rules::policy::{Policy, Sender};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use tokio::sync::OnceCell;

/// Bounds a listing. At 100 items a page, this is more than an account may have.
const MOST_PAGES: usize = 20_000;

/// A list is `None` where it could not be read, and `unknown` then says why.
#[derive(Default, Serialize, Deserialize)]
pub struct Dependants {
    /// The origin's topics that the queue is subscribed to.
    pub topics: Option<BTreeSet<String>>,
    /// The other services that its policy lets send, such as S3 buckets and EventBridge rules.
    pub services: Option<BTreeSet<String>>,
    /// The Lambda functions that poll it.
    pub functions: Option<BTreeSet<String>>,
    /// The configuration that would carry each of those, unless the queue has a trigger here.
    pub triggers: Vec<Carried>,
    /// The accounts and roles that its policy lets send. Its own account's need no policy.
    pub direct_senders: Option<BTreeSet<String>>,
    pub unknown: Vec<Unknown>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unknown {
    /// What the backend's credentials need for the call that failed.
    pub permission: String,
    pub error: String,
}

impl Dependants {
    /// The AWS services that may send to the queue. `Err` if that could not be found out.
    pub fn sending_services(&self) -> std::result::Result<Vec<&str>, &[Unknown]> {
        // No service can send without the policy, so that alone is enough to know.
        let services = self.services.as_ref().ok_or(&self.unknown[..])?;
        Ok(self.topics.iter().flatten().chain(services).map(String::as_str).collect())
    }
}

type Looked<T> = std::result::Result<T, Unknown>;

/// The topics or functions of each queue, by the queue's ARN.
type ByQueue<T> = HashMap<String, Vec<T>>;

#[derive(Default)]
struct Listings {
    topics: OnceCell<Looked<ByQueue<Connection>>>,
    functions: OnceCell<Looked<ByQueue<QueueFunction>>>,
}

/// Reads each backend's subscriptions and functions once, however many of its queues are asked about.
#[derive(Default)]
pub(crate) struct Origins(Mutex<HashMap<String, Arc<Listings>>>);

impl Origins {
    /// Everything but the functions. `None` if only the gateway uses this placement.
    pub async fn senders(&self, side: &LiveQueue) -> Option<Dependants> {
        self.look(side).await.map(|(dependants, _)| dependants)
    }

    pub async fn dependants(&self, side: &LiveQueue) -> Option<Dependants> {
        let ((mut dependants, arn), backend) = (self.look(side).await?, &*side.client.backend);
        let list = || {
            list(
                backend,
                "lambda:ListEventSourceMappings",
                |it: &QueueFunction| &it.queue_arn,
                |from, token| async move { from.queue_functions(token.as_deref()).await },
            )
        };
        let listings = self.listings_of(backend);
        let mappings = of_queue(
            listings.functions.get_or_init(list).await,
            arn.as_ref(),
            &mut dependants.unknown,
        );
        dependants.functions =
            mappings.map(|all| all.iter().map(|it| it.function_arn.clone()).collect());
        let carried =
            |mapping| Carried::new(mapping, &backend.name, &side.account, &side.record.name);
        dependants.triggers = mappings.into_iter().flatten().map(carried).collect();
        Some(dependants)
    }

    fn listings_of(&self, backend: &BackendClient) -> Arc<Listings> {
        Arc::clone(self.0.lock().entry(backend.name.clone()).or_default())
    }

    /// Also gives the queue's ARN at the origin, which need not be the one that it has here.
    async fn look(&self, side: &LiveQueue) -> Option<(Dependants, Option<String>)> {
        if !side.card.capabilities.inventory {
            return None;
        }
        let (backend, name, mut found) =
            (&*side.client.backend, side.record.name.short(), Dependants::default());
        let attributes =
            read(backend, "sqs:GetQueueAttributes", |from| from.queue_attributes(name)).await;
        let mut attributes = match attributes {
            Ok(attributes) => attributes.unwrap_or_default(),
            Err(unknown) => return Some((Dependants { unknown: vec![unknown], ..found }, None)),
        };
        let arn = attributes.remove("QueueArn").unwrap_or_default();
        let list = || {
            list(
                backend,
                "sns:ListSubscriptions",
                |it: &Connection| &it.queue_arn,
                |from, token| async move { from.queue_subscriptions(token.as_deref()).await },
            )
        };
        let listings = self.listings_of(backend);
        let topics =
            of_queue(listings.topics.get_or_init(list).await, Some(&arn), &mut found.unknown);
        found.topics = topics.map(|all| all.iter().map(|it| it.arn.clone()).collect());
        let policy = attributes.get("Policy").filter(|text| !text.is_empty());
        match policy.map_or(Ok(Vec::new()), |text| Policy::senders(text)) {
            Ok(senders) => add_senders(&mut found, senders, &arn),
            Err(error) => found.unknown.push(Unknown {
                permission: "sqs:GetQueueAttributes".into(),
                error: error.message,
            }),
        }
        Some((found, Some(arn)))
    }
}

fn add_senders(found: &mut Dependants, senders: Vec<Sender>, queue_arn: &str) {
    let place = |arn: Arn<'_>| (arn.region.to_owned(), arn.account.to_owned());
    let beside_queue = Arn::of("sqs", queue_arn).map(place);
    // The listing has every subscription of the queue's own account and region. A topic there that
    // the policy still names, and that has no subscription, sends nothing.
    let is_listed = |source: &str| {
        let is_plain = !source.contains(['*', '?']);
        found.topics.is_some()
            && is_plain
            && beside_queue.is_some()
            && Arn::of("sns", source).map(place) == beside_queue
    };
    let (mut services, mut principals) = (BTreeSet::new(), BTreeSet::new());
    for sender in senders {
        match sender {
            Sender::Service(source) if is_listed(&source) => {}
            Sender::Service(source) if source == "*" => services.extend(["any service".into()]),
            Sender::Service(source) => services.extend([source]),
            Sender::Principal(principal) => principals.extend([principal]),
        }
    }
    (found.services, found.direct_senders) = (Some(services), Some(principals));
}

fn of_queue<'a, T>(
    all: &'a Looked<ByQueue<T>>,
    arn: Option<&String>,
    unknown: &mut Vec<Unknown>,
) -> Option<&'a [T]> {
    let all = all.as_ref().inspect_err(|why| unknown.push(Unknown::clone(why))).ok()?;
    Some(all.get(arn?).map_or(&[], Vec::as_slice))
}

async fn list<'a, T, F: Future<Output = Result<Page<T>>>>(
    backend: &'a BackendClient,
    permission: &str,
    queue_arn: fn(&T) -> &String,
    page: impl Fn(&'a dyn Inventory, Option<String>) -> F,
) -> Looked<ByQueue<T>> {
    let (mut all, mut token) = (ByQueue::new(), None);
    for _ in 0..MOST_PAGES {
        let Page { items, next } =
            read(backend, permission, |from| page(from, token.clone())).await?;
        for item in items {
            all.entry(queue_arn(&item).clone()).or_default().push(item);
        }
        token = next.filter(|next| !next.is_empty());
        if token.is_none() {
            return Ok(all);
        }
    }
    Err(Unknown {
        permission: permission.into(),
        error: format!("the list has more than {MOST_PAGES} pages"),
    })
}

async fn read<'a, T, F: Future<Output = Result<T>>>(
    backend: &'a BackendClient,
    permission: &str,
    read: impl Fn(&'a dyn Inventory) -> F,
) -> Looked<T> {
    let unknown = |error| Unknown {
        permission: permission.into(),
        error: format!("backend {}: {error}", backend.name),
    };
    backend.ask_inventory(read).await.map_err(unknown)
}
