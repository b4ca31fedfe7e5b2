//! A strict fake of Azure Service Bus's queues, written from Microsoft's AMQP protocol guide, its
//! list of requests, and what its own client sends. It keeps nothing on disk.
//!
//! One loopback port serves AMQP and the REST API, with TLS or without. Where the documents are
//! silent, the fake does what is harder on a client. It is no evidence about the real service.
//!
//! This crate is internal to qferry.

mod access;
mod broker;
mod deliveries;
mod entity;
mod faults;
mod frames;
mod ids;
mod link_state;
mod links;
mod listener;
mod output;
mod requests;
mod rest;
mod sends;
mod settings;
mod switches;

pub use access::Right;
pub use faults::{Fault, Operation};
pub use settings::Tier;
pub use switches::Switches;

use anyhow::Result;
use broker::Broker;
use parking_lot::Mutex;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

/// A namespace with a thread of its own. Dropping it stops it.
pub struct FakeServiceBus {
    pub port: u16,
    /// Its self-signed certificate, as PEM.
    pub certificate: String,
    broker: Arc<Mutex<Broker>>,
    runtime: Option<Runtime>,
}

/// The messages of a queue, by where they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub ready: usize,
    pub locked: usize,
    pub scheduled: usize,
    pub dead_lettered: usize,
}

impl FakeServiceBus {
    pub fn start(tier: Tier) -> Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let port = socket.local_addr()?.port();
        let (certificate, tls) = listener::self_signed()?;
        let broker = Arc::new(Mutex::new(Broker::new(tier)));
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        runtime.spawn(listener::serve(socket, tls, Arc::clone(&broker)));
        Ok(Self { port, certificate, broker, runtime: Some(runtime) })
    }

    /// For a client that trusts `certificate`.
    pub fn tls_connection_string(&self) -> String {
        let (port, name, key) = (self.port, access::KEY_NAME, access::KEY);
        format!("Endpoint=sb://127.0.0.1:{port}/;SharedAccessKeyName={name};SharedAccessKey={key}")
    }

    pub fn connection_string(&self) -> String {
        format!("{};UseDevelopmentEmulator=true", self.tls_connection_string())
    }

    /// The next operation of this kind meets the fault. Several faults apply in turn.
    pub fn inject(&self, operation: Operation, fault: Fault) {
        self.broker.lock().faults.add(operation, fault);
    }

    pub fn switch(&self, change: impl FnOnce(&mut Switches)) {
        change(&mut self.broker.lock().switches);
    }

    /// Detaches the links to `$cbs`, and the receivers that have no session.
    pub fn detach_links(&self) {
        self.broker.lock().detach_idle_since(i64::MAX);
    }

    /// What every token may do from now on. At first that is everything.
    pub fn set_rights(&self, rights: &[Right]) {
        self.broker.lock().access.rights = rights.to_vec();
    }

    /// Takes this text for a token of Entra ID, for a time.
    pub fn admit_bearer(&self, token: &str, lasts: Duration) {
        self.broker.lock().access.bearers.insert(token.into(), after(lasts));
    }

    pub fn drop_connections(&self) {
        self.broker.lock().drop_peers();
    }

    /// Ends every lock as if its time were over.
    pub fn expire_locks(&self) {
        self.broker.lock().expire_locks(i64::MAX);
    }

    pub fn census(&self, queue: &str) -> Option<Census> {
        self.broker.lock().entities.get(queue).map(entity::Entity::census)
    }
}

impl Drop for FakeServiceBus {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn after(delay: Duration) -> i64 {
    now() + delay.as_millis() as i64
}

/// Unix milliseconds, as are all times here.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
