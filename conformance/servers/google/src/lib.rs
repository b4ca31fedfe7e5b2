//! Google's emulators of Firestore and Spanner, behind a relay that adds what they leave out:
//! latency, faults, permissions, and Firestore's demand for indexes.
//!
//! This crate is internal to qferry.

mod firestore;
mod grpc;
mod relay;
mod spanner;
mod switches;

pub use switches::{Mishap, Switches};
pub use tonic::Code;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use qferry_servers::{Gcloud, GcloudEmulator};
use relay::Relay;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use tokio::runtime::{Builder, Runtime};

/// They are slow to start, so a process shares one of each. They end with the process.
static EMULATORS: Mutex<Vec<(Gcloud, GcloudEmulator)>> = Mutex::new(Vec::new());

static DATABASES: AtomicU32 = AtomicU32::new(0);

/// A new, empty database with a relay of its own.
pub struct Database {
    service: Gcloud,
    id: String,
    endpoint: String,
    relay: Arc<Relay>,
    /// The relay's own, so that it answers while a test's thread is blocked.
    runtime: Option<Runtime>,
}

fn port_of(service: Gcloud) -> Result<u16> {
    let mut emulators = EMULATORS.lock();
    if let Some((_, emulator)) = emulators.iter().find(|(running, _)| *running == service) {
        return Ok(emulator.port);
    }
    let emulator = service.start()?;
    let port = emulator.port;
    emulators.push((service, emulator));
    Ok(port)
}

impl Database {
    pub async fn create(service: Gcloud) -> Result<Self> {
        let id = format!("queues{}", DATABASES.fetch_add(1, Ordering::Relaxed));
        let name = match service {
            Gcloud::Firestore => format!("projects/test/databases/{id}"),
            Gcloud::Spanner => format!("{}/databases/{id}", spanner::INSTANCE),
            Gcloud::PubSub => bail!("Pub/Sub has no databases"),
        };
        let port = tokio::task::spawn_blocking(move || port_of(service)).await??;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let relay = {
            let _inside = runtime.enter();
            Arc::new(Relay::new(name, grpc::Upstream::at(port)?))
        };
        let serving = runtime.spawn(Arc::clone(&relay).listen());
        let mut database =
            Self { service, id, endpoint: String::new(), relay, runtime: Some(runtime) };
        database.endpoint = format!("http://{}", serving.await??);
        let Relay { upstream, database: name, .. } = &*database.relay;
        match service {
            Gcloud::Spanner => spanner::create_database(upstream, &database.id).await?,
            _ => firestore::warm_up(upstream, name).await?,
        }
        Ok(database)
    }

    /// The backend's settings, as an inline table.
    pub fn settings(&self) -> String {
        let kind = match self.service {
            Gcloud::Spanner => "kind = 'spanner', instance = 'main'",
            _ => "kind = 'firestore'",
        };
        let Self { id, endpoint, .. } = self;
        format!(
            "{{ {kind}, project = 'test', database = '{id}', endpoint = '{endpoint}', \
             sweep_seconds = 5 }}"
        )
    }

    pub fn switch<T>(&self, change: impl FnOnce(&mut Switches) -> T) -> T {
        change(&mut self.relay.switches.lock())
    }

    /// All that the database holds: Firestore's documents, indexes and exemptions, or the
    /// statements of Spanner's schema.
    pub async fn contents(&self) -> Result<Vec<String>> {
        let Relay { upstream, database, .. } = &*self.relay;
        if self.service == Gcloud::Spanner {
            return spanner::schema(upstream, database).await;
        }
        let mut contents = firestore::documents(upstream, database).await?;
        contents.extend(self.relay.indexes.lock().names());
        Ok(contents)
    }

    /// Takes back Firestore's exemptions.
    pub fn restore_automatic_indexes(&self) {
        self.relay.indexes.lock().exempt.clear();
    }

    /// Drops one of the prefix's indexes, as an operator might by mistake.
    pub async fn drop_an_index(&self, prefix: &str) -> Result<()> {
        if self.service == Gcloud::Spanner {
            let statement = format!("DROP INDEX {prefix}_by_sent");
            return spanner::change(&self.relay.upstream, &self.relay.database, statement).await;
        }
        self.relay.indexes.lock().drop_one(&["list", "sent"]);
        Ok(())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
