//! Serves Microsoft's in-memory Cosmos DB emulator on loopback, behind switches that inject faults.
//!
//! The emulator takes any key or token, has no quotas, and knows nothing of Resource Manager.
//! The replies that stand in for those are this crate's own, written from Microsoft's documents.
//!
//! This crate is internal to qferry.

mod exchange;
mod indexes;
mod resource_manager;
mod serve;
mod service;
mod switches;

pub use switches::{Counters, Mishap, Regions, Switches};

use anyhow::{Result, ensure};
use axum::http::Method;
use exchange::Call;
use serde_json::{Value, json};
use service::Service;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use tokio::runtime::Runtime;

/// The one database, which exists from the start.
pub const DATABASE: &str = "queues";

/// Any base64 would do.
pub const KEY: &str = "ZW11bGF0b3I=";

/// It has threads of its own, and stops when it is dropped.
pub struct Emulator {
    pub url: String,
    service: Arc<Service>,
    runtime: Option<Runtime>,
}

impl Emulator {
    pub fn start() -> Result<Self> {
        Self::start_with(Regions::One)
    }

    pub fn start_with(regions: Regions) -> Result<Self> {
        ensure!(
            std::env::var_os("COSMOS_DISABLE_IMDS").is_some(),
            "set COSMOS_DISABLE_IMDS=1, or a client will call the Azure metadata address"
        );
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let _inside = runtime.enter();
        let service = Arc::new(Service::new(&url, regions)?);
        let listener = tokio::net::TcpListener::from_std(listener)?;
        runtime.spawn(serve::serve(listener, Arc::clone(&service)));
        drop(_inside);
        Ok(Self { url, service, runtime: Some(runtime) })
    }

    /// The lines of a gateway configuration that send every queue here.
    pub fn config(&self, profile: &str) -> String {
        format!(
            "backends.main = {{ kind = 'cosmos', account_url = '{}', key = '{KEY}', \
             database = '{DATABASE}', capacity.kind = 'serverless' }}\n\
             routes = [{{ match = '*', backend = 'main', profile = '{profile}' }}]\n",
            self.url
        )
    }

    /// The account's address at the stand-in for Resource Manager.
    pub fn resource_id(&self) -> String {
        let account = "providers/Microsoft.DocumentDB/databaseAccounts/emulator";
        format!("{}/subscriptions/s/resourceGroups/g/{account}", self.url)
    }

    pub fn switch(&self, change: impl FnOnce(&mut Switches)) {
        change(&mut self.service.switches.lock());
    }

    /// From now on, every region takes writes.
    pub fn write_in_every_region(&self) {
        self.service.write_in_every_region();
    }

    /// The queries so far that had a range filter which no composite index of their container serves.
    pub async fn queries_without_an_index(&self) -> Result<Vec<String>> {
        let containers = self.service.containers().await?;
        let is_served = |(name, query): &&(String, String)| {
            let mut own = containers.iter().filter(|container| container["id"] == *name);
            own.all(|container| indexes::serve(&container["indexingPolicy"], query))
        };
        let queries = self.service.queries.lock();
        Ok(queries.iter().filter(|it| !is_served(it)).map(|(_, query)| query.clone()).collect())
    }

    /// What has been served since the last call of this.
    pub fn take_counters(&self) -> Counters {
        std::mem::take(&mut self.service.counters.lock())
    }

    /// Waits until a write is being held.
    pub async fn holding(&self) {
        self.service.holding.notified().await;
    }

    /// Lets the held write go on.
    pub fn release(&self) {
        self.service.released.notify_one();
    }

    /// Each container's definition, with the capacity that it was asked for under `capacity`.
    pub async fn containers(&self) -> Result<Vec<Value>> {
        let mut all = self.service.containers().await?;
        for container in &mut all {
            let name = container["id"].as_str().unwrap_or_default();
            container["capacity"] = json!(self.service.capacities.lock().get(name));
        }
        Ok(all)
    }

    pub async fn documents(&self, container: &str) -> Result<Vec<Value>> {
        let path = format!("/dbs/{DATABASE}/colls/{container}/docs");
        let call =
            Call::new(Method::GET, &path, &Value::Null).with("x-ms-max-item-count", "100000")?;
        Ok(self.service.execute(&call).await?.list("Documents"))
    }

    /// Writes a document behind the gateway's back.
    pub async fn overwrite(&self, container: &str, document: &Value) -> Result<()> {
        let path = format!("/dbs/{DATABASE}/colls/{container}/docs");
        let call = Call::new(Method::POST, &path, document)
            .with("x-ms-documentdb-is-upsert", "true")?
            .with(exchange::PARTITION_KEY, &json!([document["partition"]]).to_string())?;
        self.change(&call).await
    }

    /// Changes a container's definition behind the gateway's back.
    pub async fn redefine(&self, container: &Value) -> Result<()> {
        let path =
            format!("/dbs/{DATABASE}/colls/{}", container["id"].as_str().unwrap_or_default());
        self.change(&Call::new(Method::PUT, &path, container)).await
    }

    async fn change(&self, call: &Call) -> Result<()> {
        let reply = self.service.execute(call).await?;
        ensure!(reply.status.is_success(), "the emulator answered {}", reply.json());
        Ok(())
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
