//! One table, on which a test opens any number of replicas.

use super::watched::Watched;
use crate::rig::{Rig, new_clock};
use qferry_contract::clock::ManualClock;
use qferry_documents::table::Table;
use qferry_google_emulators::Database;
use qferry_memory::MemoryTable;
use qferry_servers::Gcloud;
use std::sync::Arc;

pub struct Bench {
    table: Arc<dyn Table>,
    clock: Arc<ManualClock>,
    pub memory: Option<Arc<MemoryTable>>,
    pub database: Option<Database>,
}

impl Bench {
    pub async fn on(service: Option<Gcloud>) -> Self {
        let Some(service) = service else {
            let memory = Arc::new(MemoryTable::default());
            let table = Arc::clone(&memory);
            return Self { table, clock: new_clock(), memory: Some(memory), database: None };
        };
        let database = Database::create(service).await.unwrap();
        let table = match crate::rig::settings_of(&database.settings()) {
            qferry::config::Backend::Firestore(it) => it.table(Arc::default()).await,
            qferry::config::Backend::Spanner(it) => it.table(Arc::default()).await,
            _ => panic!("{service:?} has no table"),
        };
        Self { table: table.unwrap(), clock: new_clock(), memory: None, database: Some(database) }
    }

    /// All replicas share one clock.
    pub async fn replica(&self) -> (Rig, Arc<Watched>) {
        let watched = Arc::new(Watched::new(Arc::clone(&self.table)));
        (Rig::on_table(Arc::clone(&watched) as _, Arc::clone(&self.clock)).await, watched)
    }
}
