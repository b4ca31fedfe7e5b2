//! A real store with a manual clock.

use bytes::Bytes;
use qferry_contract::clock::ManualClock;
use qferry_contract::{
    Backend, Claim, DedupScope, Delivery, Disposal, Fifo, Host, Meter, Micros, Outgoing, Queue,
    Receive, Settlement, Verdict,
};
use qferry_cosmos_emulator::{DATABASE, Emulator, KEY};
use qferry_postgres::Settings;
use qferry_sqlite::Sqlite;
use sqlx::{Connection, Executor, PgConnection};
use std::sync::Arc;
use tempfile::TempDir;
use uuid::Uuid;

const START: Micros = 1_800_000_000_000_000;

pub const AS_AWS: Fifo =
    Fifo { dedup_scope: DedupScope::Queue, group_batches: true, mixed_groups: true };

pub struct Rig {
    pub store: Box<dyn Backend>,
    pub now: Micros,
    place: Place,
}

enum Place {
    Sqlite {
        clock: Arc<ManualClock>,
        _folder: TempDir,
    },
    Cosmos {
        clock: Arc<ManualClock>,
    },
    Postgres {
        clock: Arc<ManualClock>,
        connection: PgConnection,
        _server: qferry_servers::Postgres,
    },
}

impl Rig {
    pub async fn sqlite() -> Self {
        let (folder, clock) = (TempDir::new().unwrap(), Arc::new(ManualClock::starting_at(START)));
        let store = Sqlite::open(folder.path(), Uuid::nil(), clock.clone()).unwrap();
        Self { store: Box::new(store), now: START, place: Place::Sqlite { clock, _folder: folder } }
    }

    pub async fn postgres() -> Self {
        Self::on_postgres(qferry_servers::Postgres::start().unwrap()).await
    }

    pub async fn on_postgres(server: qferry_servers::Postgres) -> Self {
        let url = qferry_contract::Secret::new(&server.url);
        let settings = Settings { url, listen_url: None, schema: "q".into(), max_connections: 4 };
        let clock = Arc::new(ManualClock::starting_at(0));
        let host = Host::detached(Uuid::nil(), clock.clone());
        let store = Box::new(qferry_postgres::Postgres::open(&settings, &host).await.unwrap());
        let mut connection = PgConnection::connect(&server.url).await.unwrap();
        let manual_clock = "
            CREATE TABLE q.clock AS SELECT 0::bigint AS now;
            CREATE OR REPLACE FUNCTION q.now_micros() RETURNS bigint LANGUAGE sql
            AS 'SELECT now FROM q.clock'";
        connection.execute(manual_clock).await.unwrap();
        let mut rig =
            Self { store, now: 0, place: Place::Postgres { clock, connection, _server: server } };
        rig.advance(START).await;
        rig
    }

    pub async fn cosmos(emulator: &Emulator) -> (Self, Arc<Meter>) {
        let settings = serde_json::json!({
            "account_url": emulator.url,
            "key": KEY,
            "database": DATABASE,
            "capacity": { "kind": "serverless" },
            "sweep_seconds": 5,
        });
        let settings: qferry_cosmos::Settings = serde_json::from_value(settings).unwrap();
        let clock = Arc::new(ManualClock::starting_at(START));
        let host = Host::detached(Uuid::nil(), clock.clone());
        let store = qferry_contract::Settings::open(&settings, host.clone()).await.unwrap();
        (Self { store, now: START, place: Place::Cosmos { clock } }, host.meter)
    }

    pub async fn advance(&mut self, by: Micros) {
        self.now += by;
        match &mut self.place {
            Place::Sqlite { clock, .. } | Place::Cosmos { clock } => clock.advance(by),
            Place::Postgres { clock, connection, .. } => {
                clock.advance(by);
                let set = sqlx::query("UPDATE q.clock SET now = $1").bind(self.now);
                set.execute(connection).await.unwrap();
            }
        }
    }

    /// The rows of a table, over all queues.
    pub async fn rows_in(&mut self, table: &str) -> i64 {
        match &mut self.place {
            Place::Sqlite { _folder: folder, .. } => {
                let url = format!("sqlite:{}", folder.path().join("messages.db").display());
                let mut connection = sqlx::SqliteConnection::connect(&url).await.unwrap();
                let count = sqlx::AssertSqlSafe(format!("SELECT count(*) FROM {table}"));
                sqlx::query_scalar(count).fetch_one(&mut connection).await.unwrap()
            }
            Place::Cosmos { .. } => unreachable!("it has no tables"),
            Place::Postgres { connection, .. } => {
                let count = sqlx::AssertSqlSafe(format!("SELECT count(*) FROM q.{table}"));
                sqlx::query_scalar(count).fetch_one(connection).await.unwrap()
            }
        }
    }

    pub async fn queue(&self, fifo: Option<Fifo>) -> Queue {
        let resource = self.store.allot("q", Uuid::new_v4()).await.unwrap();
        let queue = Queue {
            resource,
            epoch: 1,
            revision: 1,
            retention_seconds: 600,
            fifo,
            ..Queue::default()
        };
        self.store.provision(&queue).await.unwrap();
        queue
    }

    /// Sends `group:body` or `body` for each word, in one call.
    pub async fn send(&mut self, queue: &Queue, words: &str) {
        let message = |word: &str| {
            let (group, body) = word.split_once(':').map_or((None, word), |(g, b)| (Some(g), b));
            Outgoing {
                id: Uuid::new_v4(),
                envelope: Bytes::from(body.to_owned()),
                group: group.map(str::to_owned),
                dedup_id: queue.fifo.map(|_| body.to_owned()),
                delay_seconds: queue.delay_seconds,
            }
        };
        let messages: Vec<Outgoing> = words.split(' ').map(message).collect();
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

pub fn claim_of(max_messages: usize) -> Claim {
    let receive = Receive { max_messages, visibility_seconds: 30, attempt_id: None };
    Claim { receives: vec![receive], ..Claim::default() }
}

pub fn bodies(deliveries: &[Delivery]) -> String {
    let body = |one: &Delivery| String::from_utf8_lossy(&one.message.envelope).into_owned();
    deliveries.iter().map(body).collect::<Vec<_>>().join(" ")
}

/// Makes a test on each store from each `async fn(Rig)`.
macro_rules! on_each_store {
    ($($test:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::rig::Rig::sqlite().await).await;
            }
        )*}
        mod postgres {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::rig::Rig::postgres().await).await;
            }
        )*}
    };
}
pub(crate) use on_each_store;
