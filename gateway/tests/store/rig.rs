//! An open backend with a manual clock.

use crate::launchers::{self, Launcher, Running, TimeSource};
use bytes::Bytes;
use qferry_contract::clock::{ManualClock, SystemClock};
use qferry_contract::{
    Backend, Claim, Clock, DedupScope, Delivery, Disposal, Fifo, Host, Meter, Micros, Outgoing,
    Queue, Receive, Redrive, Settlement, Verdict, check_capabilities,
};
use qferry_documents::table::{self, Table};
use qferry_memory::{Memory, Switches};
use qferry_profiles::{Card, QueueType};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use std::sync::Arc;
use uuid::Uuid;

const START: Micros = 1_800_000_000_000_000;

pub const AS_AWS: Fifo =
    Fifo { dedup_scope: DedupScope::Queue, group_batches: true, mixed_groups: true };

pub struct Rig {
    pub store: Box<dyn Backend>,
    pub now: Micros,
    pub meter: Arc<Meter>,
    clock: Arc<ManualClock>,
    time_source: TimeSource,
    /// A connection to the SQL engine's tables, and their schema.
    tables: Option<(AnyConnection, &'static str)>,
    /// Another handle on `store`, if that is in memory.
    memory: Option<Memory>,
    /// Last, so that the servers outlive the connections to them.
    _running: Option<Running>,
}

impl Rig {
    pub async fn launch(launcher: Launcher, card: &Card) -> Self {
        Self::on(launcher, (launcher.start)(card).await).await
    }

    pub fn memory() -> Self {
        let clock = new_clock();
        let memory = Memory::new(Switches::all(), clock.clone());
        Self { memory: Some(memory.clone()), ..Self::of(Box::new(memory), clock) }
    }

    pub async fn on_table(table: Arc<dyn Table>, clock: Arc<ManualClock>) -> Self {
        let host = Host::detached(Uuid::nil(), clock.clone());
        Self::of(table::open(table, &host, "qferry", 5).await.unwrap(), clock)
    }

    fn of(store: Box<dyn Backend>, clock: Arc<ManualClock>) -> Self {
        Self {
            store,
            now: START,
            meter: Arc::default(),
            clock,
            time_source: TimeSource::Host,
            tables: None,
            memory: None,
            _running: None,
        }
    }

    pub async fn sqlite() -> Self {
        let launcher = launchers::sqlite::LAUNCHER;
        Self::launch(launcher, &launcher.cards()[0]).await
    }

    pub async fn postgres() -> Self {
        Self::on_postgres(qferry_servers::Postgres::start().unwrap()).await
    }

    pub async fn on_postgres(server: qferry_servers::Postgres) -> Self {
        Self::on(launchers::postgres::LAUNCHER, launchers::postgres::on(server)).await
    }

    /// Opens the backend from its settings, as a gateway does.
    pub async fn on(launcher: Launcher, running: Running) -> Self {
        let (settings, clock) = (settings_of(&running.settings), new_clock());
        let host_clock: Arc<dyn Clock> = match launcher.clock {
            TimeSource::Service => Arc::new(SystemClock),
            TimeSource::Host | TimeSource::Database => clock.clone(),
        };
        let host = Host::detached(Uuid::nil(), host_clock);
        let store = settings.settings().open(host.clone()).await.unwrap();
        let cards: Vec<_> = launcher.cards().into_iter().map(Arc::new).collect();
        check_capabilities(&cards, &*store).unwrap();

        let mut tables = None;
        if let Some(launchers::Tables { url, schema }) = &running.tables {
            sqlx::any::install_default_drivers();
            tables = Some((AnyConnection::connect(url).await.unwrap(), *schema));
        }
        let (meter, time_source) = (host.meter, launcher.clock);
        let mut rig = Self {
            store,
            now: START,
            meter,
            clock,
            time_source,
            tables,
            memory: None,
            _running: Some(running),
        };
        rig.on_database_clock(format!(
            "CREATE TABLE {{schema}}.clock AS SELECT {START}::bigint AS now;
             CREATE OR REPLACE FUNCTION {{schema}}.now_micros() RETURNS bigint LANGUAGE sql
             AS 'SELECT now FROM {{schema}}.clock'"
        ))
        .await;
        rig
    }

    async fn on_database_clock(&mut self, script: String) {
        if self.time_source == TimeSource::Database {
            let (connection, schema) = self.tables.as_mut().unwrap();
            connection.execute(AssertSqlSafe(script.replace("{schema}", schema))).await.unwrap();
        }
    }

    pub async fn advance(&mut self, by: Micros) {
        self.now += by;
        self.clock.advance(by);
        self.on_database_clock(format!("UPDATE {{schema}}.clock SET now = {}", self.now)).await;
    }

    pub fn has_tables(&self) -> bool {
        self.tables.is_some() || self.memory.is_some()
    }

    /// The rows of one of the SQL engine's tables, over all queues.
    pub async fn rows_in(&mut self, table: &str) -> i64 {
        if let Some(rows) = self.memory.as_ref().map(Memory::row_counts) {
            return match table {
                "messages" => rows.messages,
                "groups" => rows.groups,
                "markers" => rows.markers,
                "set_aside" => rows.set_aside,
                _ => panic!("the backend in memory has no table {table}"),
            } as i64;
        }
        let (connection, schema) = self.tables.as_mut().unwrap();
        let count = AssertSqlSafe(format!("SELECT count(*) FROM {schema}.{table}"));
        sqlx::query_scalar(count).fetch_one(connection).await.unwrap()
    }

    pub async fn queue(&self, fifo: Option<Fifo>) -> Queue {
        let name = if fifo.is_some() { "q.fifo" } else { "q" };
        let resource = self.store.allot(name, Uuid::new_v4()).await.unwrap();
        let queue = placement(resource, fifo);
        self.store.provision(&queue).await.unwrap();
        queue
    }

    /// Sends `group:body` or `body` for each word, in one call.
    pub async fn send(&mut self, queue: &Queue, words: &str) {
        let messages: Vec<_> = words.split(' ').map(|word| outgoing(queue, word)).collect();
        self.store.send(queue, &messages).await.unwrap();
        self.advance(1000).await;
    }

    pub async fn claim(&mut self, queue: &Queue, claim: Claim) -> Vec<Delivery> {
        let claimed = self.store.claim(queue, &claim).await.unwrap();
        self.advance(1000).await;
        claimed.deliveries.concat()
    }

    pub async fn receive(&mut self, queue: &Queue, max_messages: usize) -> Vec<Delivery> {
        self.claim(queue, claim_of(max_messages)).await
    }

    pub async fn delete(&mut self, queue: &Queue, deliveries: &[Delivery]) -> Vec<Verdict> {
        let delete = |one: &Delivery| Settlement {
            receipt: one.receipt.clone(),
            disposal: Disposal::Delete,
        };
        let settlements: Vec<Settlement> = deliveries.iter().map(delete).collect();
        let verdicts = self.store.settle(queue, &settlements).await.unwrap();
        self.advance(1000).await;
        verdicts
    }

    pub async fn sweep(&mut self) {
        self.advance(5_000_000).await;
        while self.store.maintain().await.unwrap().more {}
    }
}

pub fn placement(resource: String, fifo: Option<Fifo>) -> Queue {
    Queue {
        resource,
        epoch: 1,
        revision: 1,
        retention_seconds: 600,
        visibility_seconds: 30,
        fifo,
        ..Queue::default()
    }
}

pub fn new_clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::starting_at(START))
}

pub fn settings_of(inline_table: &str) -> qferry::config::Backend {
    let settings = toml::de::ValueDeserializer::parse(inline_table).unwrap();
    serde::Deserialize::deserialize(settings).unwrap()
}

/// From `group:body` or `body`. The body is also the deduplication id.
pub fn outgoing(queue: &Queue, word: &str) -> Outgoing {
    let (group, body) = word.split_once(':').map_or((None, word), |(g, b)| (Some(g), b));
    Outgoing {
        id: Uuid::new_v4(),
        envelope: Bytes::from(body.to_owned()),
        group: group.map(str::to_owned),
        dedup_id: queue.fifo.map(|_| body.to_owned()),
        delay_seconds: queue.delay_seconds,
    }
}

pub fn claim_of(max_messages: usize) -> Claim {
    let receive = Receive { max_messages, visibility_seconds: 30, attempt_id: None };
    Claim { receives: vec![receive], ..Claim::default() }
}

pub fn redriving(max_receives: u32, local_target: Option<&Queue>) -> Claim {
    let redrive =
        Redrive { max_receives, source_arn: "arn".into(), local_target: local_target.cloned() };
    Claim { redrive: Some(Arc::new(redrive)), ..claim_of(10) }
}

pub fn bodies(deliveries: &[Delivery]) -> String {
    let body = |one: &Delivery| String::from_utf8_lossy(&one.message.envelope).into_owned();
    deliveries.iter().map(body).collect::<Vec<_>>().join(" ")
}

/// The widest settings that a FIFO card allows, and `None` for a classic one.
pub fn fifo_of(card: &Card) -> Option<Fifo> {
    (card.queue_type == QueueType::Fifo).then_some(Fifo {
        dedup_scope: if card.dedup.queue_scope { DedupScope::Queue } else { DedupScope::Group },
        group_batches: card.ordering.group_batches,
        mixed_groups: card.ordering.mixed_groups,
    })
}
