//! The stores, and the machines on which replicas run and are started again.

use super::clock::MachineClock;
use super::control::{ControlStore, RemoteControl};
use super::gateway::{Blueprint, Gateway};
use super::link::{Link, Store};
use super::process::Process;
use super::settings::{Contents, RemoteSettings};
use super::watcher::Watcher;
use crate::draw::millis;
use crate::observer::Observer;
use crate::scenario::{Role, Scenario};
use anyhow::{Context, Result};
use qferry_memory::Memory;
use std::cell::RefCell;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::time::sleep;

pub struct Stores {
    pub control: ControlStore,
    pub backends: Vec<BackendStore>,
    blueprint: Arc<Blueprint>,
}

pub struct BackendStore {
    pub clock: Arc<MachineClock>,
    contents: Contents,
    watcher: Watcher,
}

impl BackendStore {
    pub fn name(&self) -> &str {
        self.watcher.backend
    }
}

impl Stores {
    pub fn new(scenario: &Scenario, observer: &Arc<Observer>) -> Result<Self> {
        let main_queue = &scenario.queue(Role::Main).context("there is no main queue")?.name;
        let mut backends = Vec::new();
        for plan in &scenario.backends {
            let clock = MachineClock::of_store();
            let contents = match plan.is_table {
                true => Contents::Table(Arc::default(), clock.clone()),
                false => Contents::Memory(Memory::new(plan.switches.clone(), clock.clone())),
            };
            let (backend, main_queue) = (plan.name, main_queue.as_str().into());
            let watcher = Watcher { backend, main_queue, observer: Arc::clone(observer) };
            backends.push(BackendStore { clock, contents, watcher });
        }
        Ok(Self {
            control: ControlStore::new()?,
            backends,
            blueprint: Blueprint::of(scenario, observer)?.into(),
        })
    }

    /// Over all queues, outboxes and placements, also those that nobody reads any more.
    pub fn stored_messages(&self) -> usize {
        self.backends.iter().map(|backend| backend.contents.messages()).sum()
    }
}

pub struct Node {
    pub number: usize,
    pub clock: Arc<MachineClock>,
    pub to_control: Arc<Link>,
    /// In the order of the backends.
    pub to_backends: Vec<Arc<Link>>,
    observer: Arc<Observer>,
    /// A process has no gateway while it is starting.
    current: RefCell<Option<(Process, Option<Arc<Gateway>>)>>,
}

impl Node {
    pub fn new(number: usize, stores: &Stores, observer: &Arc<Observer>) -> Self {
        Self {
            number,
            clock: MachineClock::of_replica(),
            to_control: Link::new(Store::Control, observer),
            to_backends: stores
                .backends
                .iter()
                .map(|_| Link::new(Store::Backend, observer))
                .collect(),
            observer: Arc::clone(observer),
            current: RefCell::new(None),
        }
    }

    pub fn process(&self) -> Option<Process> {
        let process = self.current.borrow().as_ref().map(|(process, _)| process.clone());
        process.filter(|process| !process.ended().is_cancelled())
    }

    pub fn gateway(&self) -> Option<(Process, Arc<Gateway>)> {
        self.process().zip(self.current.borrow().as_ref()?.1.clone())
    }

    /// Starts the replica again whenever it has ended. It never returns.
    pub async fn keep_running(&self, stores: &Stores) {
        loop {
            let process = Process::new(&self.observer, self.number);
            self.current.replace(Some((process.clone(), None)));
            match process.ended().run_until_cancelled(self.start(&process, stores)).await {
                Some(Ok(gateway)) => {
                    tracing::info!("replica {} is up", self.number);
                    self.current.replace(Some((process.clone(), Some(gateway.into()))));
                }
                Some(Err(error)) => {
                    tracing::info!("replica {} cannot start: {error:#}", self.number);
                    process.end();
                }
                None => {}
            }
            process.ended().cancelled().await;
            sleep(millis(100..=8_000)).await;
        }
    }

    async fn start(&self, process: &Process, stores: &Stores) -> Result<Gateway> {
        let remote = |(store, link): (&BackendStore, &Arc<Link>)| RemoteSettings {
            contents: store.contents.clone(),
            watcher: store.watcher.clone(),
            link: Arc::clone(link),
            process: process.clone(),
        };
        let backends = stores.backends.iter().zip(&self.to_backends).map(remote).collect();
        let control = RemoteControl::new(&stores.control, &self.to_control, process);
        let (blueprint, clock) = (Arc::clone(&stores.blueprint), Arc::clone(&self.clock));
        let (reply, answer) = oneshot::channel();
        process.spawn(async move {
            let _ = reply.send(Gateway::start(&blueprint, control, backends, clock).await);
        });
        answer.await?
    }
}
