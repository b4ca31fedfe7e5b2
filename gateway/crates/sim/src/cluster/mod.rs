//! The system under test: replicas, the stores that they share, and the links between them.

mod backend;
mod clock;
mod control;
mod gateway;
mod link;
mod node;
mod process;
mod settings;
mod table;
mod watcher;

pub use gateway::{Action, Failure, arn_of, topic_arn, url_of};
pub use link::{LONGEST_DELAY, Trouble};
pub use node::{Node, Stores};

use crate::coverage::Event;
use crate::draw::{among, percent};
use crate::observer::Observer;
use crate::scenario::Scenario;
use anyhow::Result;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

pub struct Cluster {
    pub nodes: Vec<Node>,
    pub stores: Stores,
    observer: Arc<Observer>,
}

impl Cluster {
    /// No replica runs until [`Node::keep_running`] is polled.
    pub fn new(scenario: &Scenario, observer: &Arc<Observer>) -> Result<Self> {
        let stores = Stores::new(scenario, observer)?;
        let nodes = (0..scenario.replicas).map(|it| Node::new(it, &stores, observer)).collect();
        Ok(Self { nodes, stores, observer: Arc::clone(observer) })
    }

    pub fn has_a_paused_replica(&self) -> bool {
        self.nodes.iter().filter_map(Node::process).any(|process| process.is_paused())
    }

    /// Makes one call at a replica that is up. As with a load balancer, one that is paused gets
    /// few new calls, but some.
    pub async fn call(
        &self,
        action: Action,
        request: Value,
        limit: Duration,
    ) -> Result<Value, Failure> {
        let up = self.nodes.iter().filter_map(Node::gateway);
        let up: Vec<_> = up.filter(|(process, _)| !process.is_paused() || percent(15)).collect();
        let Some((process, gateway)) = among(&up).cloned() else {
            sleep(Duration::from_millis(500)).await;
            return Err(Failure::NotSent);
        };
        let (mut reply, answer) = oneshot::channel();
        // A server drops a request whose client has gone, unless a proxy keeps the connection open.
        let notices_a_hang_up = percent(50);
        // A pause matters most within a send, and most calls are of other kinds.
        if matches!(action, Action::SendMessageBatch | Action::PublishBatch) || percent(10) {
            process.request_arrives();
        }
        process.spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = reply.closed(), if notices_a_hang_up => return,
                outcome = gateway.serve(action, request) => outcome,
            };
            let _ = reply.send(outcome);
        });
        match timeout(limit, process.ended().run_until_cancelled(answer)).await {
            Ok(Some(Ok(outcome))) => outcome,
            Ok(_) => Err(Failure::Uncertain("the connection was reset".into())),
            Err(_) => {
                self.observer.note(Event::ClientGaveUp);
                Err(Failure::Uncertain("the client gave up".into()))
            }
        }
    }
}
