//! Applying the declarations: at start, after a reload, and again until nothing waits.

use super::changes::{Refusal, Unrecorded};
use super::settings::Declared;
use super::{draining, queues, rollout, topics};
use parking_lot::Mutex;
use qferry_contract::random;
use qferry_rules::error::{Code, Result};
use qferry_sns::Sns;
use qferry_sqs::Sqs;
use qferry_triggers::Triggers;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

/// How soon to try again after a failure, and after a refusal, which is likely to last.
const PAUSE: Duration = Duration::from_secs(5);
const LONG_PAUSE: Duration = Duration::from_secs(30);

/// What waits when the trouble is not with one queue or topic.
const EVERYTHING: &str = "configuration";

pub struct Declarations {
    sqs: Arc<Sqs>,
    sns: Arc<Sns>,
    triggers: Arc<Triggers>,
    replica: Uuid,
    current: Mutex<Arc<Version>>,
    replaced: Notify,
}

/// The declarations of one start or one reload.
struct Version {
    declared: Declared,
    digest: String,
    /// What is not applied yet, such as "queue orders", and why. `None` before the first attempt.
    waiting: Mutex<Option<BTreeMap<String, Obstacle>>>,
}

#[derive(Clone, PartialEq)]
enum Obstacle {
    /// A store, a cooldown or another replica.
    Passing(String),
    /// A change that the resource cannot take as it is.
    Refused(String),
    /// The declaration itself is wrong.
    Invalid(String),
}

impl Version {
    fn of(declared: Declared) -> Arc<Self> {
        Arc::new(Self { digest: rollout::digest_of(&declared), declared, waiting: None.into() })
    }
}

/// One attempt to apply what waits.
struct Pass {
    earlier: Option<BTreeMap<String, Obstacle>>,
    waiting: BTreeMap<String, Obstacle>,
}

impl Pass {
    fn includes(&self, what: &str) -> bool {
        self.earlier.as_ref().is_none_or(|it| it.contains_key(what) || it.contains_key(EVERYTHING))
    }

    fn must_wait(&self) -> bool {
        self.waiting.values().any(|it| matches!(it, Obstacle::Passing(_)))
    }

    fn note(&mut self, what: String, outcome: Result<Refusal>) {
        let obstacle = match outcome {
            Ok(None) => return,
            Ok(Some(why)) => Obstacle::Refused(why),
            // Once one must wait, later failures wait too, since their cause may be a dead-letter
            // queue that is still missing.
            Err(error)
                if self.must_wait()
                    || error.code == Code::QueueDeletedRecently
                    || !error.code.is_senders_fault() =>
            {
                Obstacle::Passing(error.message)
            }
            Err(error) => Obstacle::Invalid(error.message),
        };
        if self.earlier.as_ref().and_then(|earlier| earlier.get(&what)) != Some(&obstacle) {
            let (Obstacle::Passing(why) | Obstacle::Refused(why) | Obstacle::Invalid(why)) =
                &obstacle;
            tracing::warn!(why, "the declared {what} must wait");
        }
        self.waiting.insert(what, obstacle);
    }
}

impl Declarations {
    pub(crate) fn new(
        sqs: Arc<Sqs>,
        sns: Arc<Sns>,
        triggers: Arc<Triggers>,
        declared: Declared,
    ) -> Self {
        let current = Version::of(declared).into();
        Self { sqs, sns, triggers, replica: random::id(), current, replaced: Notify::new() }
    }

    /// They are applied in the background.
    pub fn replace(&self, declared: Declared) {
        self.sns.context.declared.store(declared.deliveries(&self.sqs.catalog.accounts).into());
        *self.current.lock() = Version::of(declared);
        self.replaced.notify_one();
    }

    /// How many could not be applied at the last attempt.
    pub fn waiting(&self) -> usize {
        self.current().waiting.lock().as_ref().map_or(0, BTreeMap::len)
    }

    fn current(&self) -> Arc<Version> {
        Arc::clone(&self.current.lock())
    }

    /// Fails if a declaration is wrong in itself.
    pub(crate) async fn apply_at_start(&self) -> anyhow::Result<()> {
        let waiting = self.apply(&self.current()).await.waiting;
        let invalid = waiting.iter().filter_map(|(what, obstacle)| match obstacle {
            Obstacle::Invalid(why) => Some(format!("declared {what}: {why}")),
            _ => None,
        });
        let invalid: Vec<_> = invalid.collect();
        anyhow::ensure!(invalid.is_empty(), "{}", invalid.join("\n"));
        Ok(())
    }

    pub(crate) async fn keep_applying(&self) {
        loop {
            let version = self.current();
            let is_done = version.waiting.lock().as_ref().is_some_and(BTreeMap::is_empty);
            let is_soon = !is_done && self.apply(&version).await.must_wait();
            let _ =
                timeout(if is_soon { PAUSE } else { LONG_PAUSE }, self.replaced.notified()).await;
        }
    }

    /// Tells the other replicas which declarations this one has.
    pub(crate) async fn keep_announcing(&self) {
        loop {
            sleep(rollout::ANNOUNCE_PERIOD).await;
            // The store's failures are logged, and the next round tries again.
            let _ = self.announce(&self.current()).await;
        }
    }

    async fn announce(&self, version: &Version) -> Result<()> {
        rollout::announce(&self.sqs.catalog.store, self.replica, &version.digest).await
    }

    async fn apply(&self, version: &Version) -> Pass {
        let mut pass = Pass { earlier: version.waiting.lock().clone(), waiting: BTreeMap::new() };
        let outcome = self.try_apply(version, &mut pass).await;
        pass.note(EVERYTHING.into(), outcome.map(|()| None));
        *version.waiting.lock() = Some(pass.waiting.clone());
        pass
    }

    async fn try_apply(&self, version: &Version, pass: &mut Pass) -> Result<()> {
        let (sqs, sns, declared) = (&*self.sqs, &*self.sns, &version.declared);
        let (store, accounts) = (&sqs.catalog.store, &sqs.catalog.accounts);
        self.announce(version).await?;
        if !rollout::become_newest(store, &version.digest).await? {
            return Err(Code::Unavailable.because("Another replica has newer declarations."));
        }
        let unrecorded = rollout::treatment_of_unrecorded(store).await?;
        for queue in queues::dead_letter_queues_first(&declared.queues, accounts) {
            let name = queue.full_name(accounts).map_or(queue.name.clone(), |it| it.to_string());
            let what = format!("queue {name}");
            if pass.includes(&what) {
                pass.note(what, queues::declare(sqs, queue, unrecorded).await);
            }
        }
        pass.note(
            "triggers".into(),
            qferry_triggers::declared::apply(&self.triggers, &declared.triggers)
                .await
                .map(|()| None),
        );
        let mut names = BTreeSet::new();
        for topic in &declared.topics {
            let name = topic.full_name(accounts).map_or(topic.name.clone(), |it| it.to_string());
            let what = format!("topic {name}");
            if pass.includes(&what) {
                pass.note(what, topics::declare(sns, topic, unrecorded).await);
            }
            names.insert(name);
        }
        sns.context.topics.renew(true).await?;
        for topic in sns.context.topics.in_memory() {
            if !names.contains(topic.record.name.as_str()) {
                let outcome = draining::begin(sns, &topic, &[]).await;
                pass.note(format!("topic {}", topic.record.name), outcome.map(|()| None));
            }
        }
        let is_complete = pass.waiting.values().all(|it| matches!(it, Obstacle::Refused(_)));
        if unrecorded == Unrecorded::Keep && is_complete {
            rollout::mark_recorded(store).await?;
        }
        Ok(())
    }
}
