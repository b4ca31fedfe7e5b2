//! The connection to an account: Microsoft's client, told not to retry, with each request metered.

use crate::Capacity;
use crate::error::{self, Effect};
use crate::login::Login;
use crate::regions::RegionCheck;
use crate::resource_manager::ResourceManager;
use azure_core::http::Url;
use azure_data_cosmos::diagnostics::DiagnosticsContext;
use azure_data_cosmos::options::{
    AvailabilityStrategy, BinaryEncodingOptions, EndToEndOperationLatencyPolicy, OperationOptions,
    ReadConsistencyStrategy, ThrottlingRetryOptions,
};
use azure_data_cosmos::{
    AccountReference, ContainerClient, CosmosClient, CosmosError, CosmosRuntime, DatabaseClient,
    RoutingStrategy,
};
use parking_lot::Mutex;
use qferry_contract::{Clock, Error, ErrorKind, Meter, Result};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// The service gives up on a request after 5 s. This leaves a call time to read what happened.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(6);

/// Twice an account's quota. Queues that other replicas delete would stay for good otherwise.
const MAX_KNOWN_CONTAINERS: usize = 1000;

/// Microsoft's driver calls the Azure metadata address when it starts, unless this environment
/// variable is set. The driver has no option for it.
pub const NO_METADATA_CALL: &str = "COSMOS_DISABLE_IMDS";

pub struct Account {
    pub database: DatabaseClient,
    pub capacity: Capacity,
    /// An identity cannot create or delete containers at the account's own address.
    pub manager: Option<ResourceManager>,
    pub meter: Arc<Meter>,
    regions: RegionCheck,
    containers: Mutex<HashMap<String, Arc<Container>>>,
}

pub struct Container {
    pub client: ContainerClient,
    /// A 429 asked for no requests before this.
    quiet_until: Mutex<Instant>,
}

impl Account {
    pub async fn connect(
        (url, login): (Url, Login),
        database_name: &str,
        capacity: Capacity,
        meter: Arc<Meter>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        if std::env::var(NO_METADATA_CALL).is_err() {
            let message = format!("set {NO_METADATA_CALL}=1 in the gateway's environment");
            return Err(Error::new(ErrorKind::Unusable, message));
        }
        let regions = RegionCheck::start(url.clone(), login.clone(), clock).await?;
        let (account, manager) = match login {
            Login::Key(key) => (AccountReference::with_authentication_key(url.into(), key), None),
            Login::Entra(credential, at) => {
                let manager = ResourceManager::new(at, database_name, Arc::clone(&credential));
                (AccountReference::with_credential(url.into(), credential), Some(manager))
            }
        };
        let connect = async {
            CosmosClient::builder()
                // The shared runtime's connections would outlive the executor that made them.
                .with_runtime(CosmosRuntime::builder().build().await?)
                .with_default_operation_options(operation_options())
                .with_binary_encoding_options(BinaryEncodingOptions::new().with_enabled(false))
                // With no preference the account's own order holds, and its write region is first.
                .build(account, RoutingStrategy::PreferredRegions(Vec::new()))
                .await
        };
        let client = Box::pin(connect).await.map_err(|why| error::classify(&why, Effect::None))?;
        let database = client.database_client(database_name);
        Ok(Self { database, capacity, manager, meter, regions, containers: Mutex::default() })
    }

    /// The container, once any pause that it asked for is over.
    pub async fn container(&self, name: &str) -> Result<Arc<Container>> {
        self.regions.require_fit().await?;
        let known = self.containers.lock().get(name).cloned();
        if let Some(container) = known {
            let until = *container.quiet_until.lock();
            if until > Instant::now() {
                tokio::time::sleep_until(until).await;
            }
            return Ok(container);
        }
        self.meter.count("read_container");
        let client = Box::pin(self.database.container_client(name, None)).await;
        let client = client.map_err(|why| self.failed(name, &why, Effect::None))?;
        let container = Arc::new(Container { client, quiet_until: Mutex::new(Instant::now()) });
        let mut containers = self.containers.lock();
        if containers.len() >= MAX_KNOWN_CONTAINERS {
            containers.clear();
        }
        containers.insert(name.into(), Arc::clone(&container));
        Ok(container)
    }

    pub fn forget(&self, name: &str) {
        self.containers.lock().remove(name);
    }

    pub fn charge(&self, diagnostics: &DiagnosticsContext) {
        self.meter.charge(diagnostics.total_request_charge().value());
    }

    /// Accounts for a request on this container that failed.
    pub fn failed(&self, name: &str, why: &CosmosError, effect: Effect) -> Error {
        why.diagnostics().iter().for_each(|diagnostics| self.charge(diagnostics));
        self.obey_throttling(name, error::classify(why, effect))
    }

    pub fn obey_throttling(&self, name: &str, error: Error) -> Error {
        if error.kind == ErrorKind::Fenced {
            self.forget(name);
        }
        if let (Some(pause), Some(container)) =
            (error.retry_after, self.containers.lock().get(name))
        {
            let mut until = container.quiet_until.lock();
            *until = (Instant::now() + pause.min(REQUEST_TIMEOUT)).max(*until);
        }
        error
    }
}

fn operation_options() -> OperationOptions {
    let mut throttling = ThrottlingRetryOptions::default();
    throttling.max_retry_count = Some(0);
    let mut options = OperationOptions::default();
    options.throttling_retry_options = Some(throttling);
    options.max_failover_retry_count = Some(0);
    options.availability_strategy = Some(AvailabilityStrategy::Disabled);
    options.end_to_end_latency_policy = Some(EndToEndOperationLatencyPolicy::new(REQUEST_TIMEOUT));
    // Session consistency would hide one replica's writes from another. This is a quorum read.
    options.read_consistency_strategy = Some(ReadConsistencyStrategy::LatestCommitted);
    options
}
