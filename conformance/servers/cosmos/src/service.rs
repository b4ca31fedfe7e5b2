//! The account: each request goes to the emulator, unless a switch says otherwise.

use crate::exchange::{Call, PARTITION_KEY, Reply};
use crate::{Counters, DATABASE, Mishap, Regions, Switches};
use anyhow::Result;
use axum::http::{Method, StatusCode};
use azure_core::http::Url;
use azure_data_cosmos_driver::in_memory_emulator::{
    ConsistencyLevel, InMemoryEmulatorHttpClient, VirtualAccountConfig, VirtualRegion, WriteMode,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};
use tokio::sync::Notify;

const CONTINUATION: &str = "x-ms-continuation";
const AFTER_EMPTY_PAGE: &str = "after-an-empty-page";

pub struct Service {
    emulator: InMemoryEmulatorHttpClient,
    pub url: Url,
    pub switches: Mutex<Switches>,
    pub counters: Mutex<Counters>,
    /// Each distinct query, after the name of its container.
    pub queries: Mutex<BTreeSet<(String, String)>>,
    pub holding: Notify,
    pub released: Notify,
    /// What each container was created with. The emulator forgets autoscale settings.
    pub capacities: Mutex<HashMap<String, Value>>,
    /// The creations that the stand-in for Resource Manager has accepted, by container.
    pub accepted: Mutex<HashMap<String, Value>>,
}

impl Service {
    pub fn new(url: &str, regions: Regions) -> Result<Self> {
        let second = VirtualRegion::new("West US", url.replace("127.0.0.1", "localhost").parse()?);
        let url = Url::parse(url)?;
        let mut all = vec![VirtualRegion::new("East US", url.clone())];
        all.extend((regions != Regions::One).then_some(second));
        let mut account = VirtualAccountConfig::new(all)?;
        if regions == Regions::TwoWithStrongConsistency {
            account = account.with_consistency(ConsistencyLevel::Strong);
        }
        let emulator = InMemoryEmulatorHttpClient::try_new(account)?;
        emulator.store().create_database(DATABASE);
        let (switches, counters, queries, holding, released, capacities, accepted) =
            Default::default();
        Ok(Self {
            emulator,
            url,
            switches,
            counters,
            queries,
            holding,
            released,
            capacities,
            accepted,
        })
    }

    pub fn write_in_every_region(&self) {
        self.emulator.store().set_write_mode(WriteMode::Multi);
    }

    pub async fn execute(&self, call: &Call) -> Result<Reply> {
        call.execute(&self.emulator, &self.url).await
    }

    pub async fn containers(&self) -> Result<Vec<Value>> {
        let list = Call::new(Method::GET, &format!("/dbs/{DATABASE}/colls"), &Value::Null);
        Ok(self.execute(&list).await?.list("DocumentCollections"))
    }

    pub async fn create_container(&self, call: &Call, capacity: Value) -> Result<Reply> {
        let most = self.switches.lock().max_containers;
        if let Some(most) = most
            && self.containers().await?.len() >= most
        {
            let message = "The account has exceeded its quota of databases and containers.";
            return Ok(Reply::error(StatusCode::FORBIDDEN, 0, message));
        }
        let reply = self.execute(call).await?;
        if let (true, Some(name)) = (reply.status.is_success(), call.json()["id"].as_str()) {
            self.capacities.lock().insert(name.into(), capacity);
        }
        Ok(reply)
    }

    pub async fn for_metadata(&self, call: &Call) -> Result<Reply> {
        let by_identity =
            call.header("authorization").is_some_and(|proof| proof.contains("aad%26"));
        if by_identity && call.method != Method::GET {
            let message = "The given request cannot be authorized by AAD token in data plane.";
            return Ok(Reply::error(StatusCode::FORBIDDEN, 5300, message));
        }
        if call.method != Method::POST || !call.path.ends_with("/colls") {
            return self.execute(call).await;
        }
        let header = |name| call.header(name).and_then(|it| serde_json::from_str::<Value>(it).ok());
        let manual = header("x-ms-offer-throughput").map(|rate| json!({ "throughput": rate }));
        let autoscale = header("x-ms-cosmos-offer-autopilot-settings");
        let autoscale = autoscale.map(|settings| json!({ "autoscaleSettings": settings }));
        self.create_container(call, manual.or(autoscale).unwrap_or(json!({}))).await
    }

    /// `None` cuts the connection.
    pub async fn for_documents(&self, mut call: Call) -> Result<Option<Reply>> {
        let is_write = call.header("x-ms-cosmos-is-batch-request").is_some();
        let mishap = self.switches.lock().mishap(is_write);
        self.counters.lock().mishaps += u64::from(mishap.is_some());
        match mishap {
            Some(Mishap::Throttle(pause)) => {
                let reply = Reply::error(StatusCode::TOO_MANY_REQUESTS, 3200, "Rate is large.");
                return reply.with("x-ms-retry-after-ms", &pause.as_millis().to_string()).map(Some);
            }
            Some(Mishap::Fail) => {
                return Ok(Some(Reply::error(StatusCode::SERVICE_UNAVAILABLE, 0, "Unavailable.")));
            }
            Some(Mishap::HoldRequest) => self.hold().await,
            _ => {}
        }
        let reply = if is_write { self.write(&call).await? } else { self.read(&mut call).await? };
        Ok(match mishap {
            Some(Mishap::TimeOut) => {
                Some(Reply::error(StatusCode::REQUEST_TIMEOUT, 0, "Too slow."))
            }
            Some(Mishap::Cut) => None,
            Some(Mishap::HoldReply) => {
                self.hold().await;
                Some(reply)
            }
            _ => Some(reply),
        })
    }

    async fn hold(&self) {
        self.holding.notify_one();
        self.released.notified().await;
    }

    async fn write(&self, call: &Call) -> Result<Reply> {
        let operations: Vec<Value> = serde_json::from_slice(&call.body)?;
        let [partition]: [String; 1] =
            serde_json::from_str(call.header(PARTITION_KEY).unwrap_or_default())?;
        let (read_only, is_full) = {
            let switches = self.switches.lock();
            let full = switches.full_partitions.as_ref();
            (switches.read_only, full.is_some_and(|start| partition.starts_with(start)))
        };
        if read_only {
            return Ok(Reply::error(StatusCode::FORBIDDEN, 5301, "Request blocked by Auth."));
        }
        if is_full && operations.iter().any(|operation| operation["operationType"] != "Delete") {
            let message = "Partition key reached maximum size of 20 GB";
            return Ok(Reply::error(StatusCode::FORBIDDEN, 1014, message));
        }
        let reply = self.execute(call).await?;
        let mut counters = self.counters.lock();
        counters.batches += 1;
        counters.lost_races += u64::from(reply.status == StatusCode::MULTI_STATUS);
        if reply.status == StatusCode::OK {
            // A creation is answered with a 201, and a deletion with a 204.
            let results: Vec<Value> = serde_json::from_value(reply.json())?;
            counters.replaces += results.iter().filter(|it| it["statusCode"] == 200).count() as u64;
            counters.writes += operations.len() as u64;
        }
        Ok(reply)
    }

    async fn read(&self, call: &mut Call) -> Result<Reply> {
        if call.method == Method::GET {
            self.counters.lock().reads += 1;
            return self.execute(call).await;
        }
        if let (Some(container), Some(query)) =
            (call.path.split('/').nth(4), call.json()["query"].as_str())
        {
            self.queries.lock().insert((container.into(), query.into()));
        }
        let is_plan = call.header("x-ms-cosmos-is-query-plan-request").is_some();
        match call.header(CONTINUATION) {
            None if self.switches.lock().empty_pages && !is_plan => {
                self.counters.lock().mishaps += 1;
                let page = json!({ "_rid": "", "Documents": [], "_count": 0 });
                return Reply::new(StatusCode::OK, &page).with(CONTINUATION, AFTER_EMPTY_PAGE);
            }
            Some(AFTER_EMPTY_PAGE) => drop(call.headers.remove(CONTINUATION)),
            _ => {}
        }
        let reply = self.execute(call).await?;
        let mut counters = self.counters.lock();
        (counters.queries, counters.rows) = (counters.queries + 1, counters.rows + reply.rows());
        Ok(reply)
    }
}
