//! What the clients and the fault injector of one run share.

use crate::cluster::{Action, Cluster, Failure};
use crate::draw::one_of;
use crate::observer::Observer;
use crate::records::Records;
use crate::scenario::Scenario;
use anyhow::Result;
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub struct World {
    pub scenario: Scenario,
    pub observer: Arc<Observer>,
    pub cluster: Cluster,
    pub records: RefCell<Records>,
    pub has_taken_a_step: Cell<bool>,
    /// The operator has taken its last step, so sends and faults stop.
    pub steps_done: CancellationToken,
    /// No message is left, so consumers stop.
    pub drained: CancellationToken,
    busy_until: Cell<Instant>,
    became_busy: Notify,
}

impl World {
    pub fn new(scenario: Scenario, observer: &Arc<Observer>) -> Result<Self> {
        Ok(Self {
            cluster: Cluster::new(&scenario, observer)?,
            scenario,
            observer: Arc::clone(observer),
            records: RefCell::default(),
            has_taken_a_step: Cell::new(false),
            steps_done: CancellationToken::new(),
            drained: CancellationToken::new(),
            busy_until: Cell::new(Instant::now()),
            became_busy: Notify::new(),
        })
    }

    /// Sends and faults come only around the operator's steps and a move's changes of phase. The
    /// minutes that a move can spend waiting then cost little.
    pub fn keep_busy_for(&self, length: Duration) {
        self.busy_until.set(self.busy_until.get().max(Instant::now() + length));
        self.became_busy.notify_waiters();
    }

    pub fn is_busy(&self) -> bool {
        Instant::now() < self.busy_until.get()
    }

    /// Waits until the run is busy, and then for `pause`. False once the operator is done.
    pub async fn next_turn(&self, pause: Duration) -> bool {
        let wait = async {
            while !self.is_busy() {
                self.became_busy.notified().await;
            }
            sleep(pause).await;
        };
        self.steps_done.run_until_cancelled(wait).await.is_some()
    }

    /// A producer's or a consumer's call, which may give up before the gateway does.
    pub async fn call(
        &self,
        action: Action,
        request: Value,
        wait: Duration,
    ) -> Result<Value, Failure> {
        self.cluster
            .call(action, request, wait + Duration::from_secs(one_of([3, 15, 40, 40])))
            .await
    }
}
