//! Opening a backend on a table.

use super::rows::{Row, RowChange, Table};
use super::store::TableStore;
use crate::{Commit, Documents, Home};
use qferry_contract::{Backend, Error, ErrorKind, Host, Result};
use std::sync::Arc;

pub fn default_sweep_seconds() -> u32 {
    60
}

pub async fn open(
    table: Arc<dyn Table>,
    host: &Host,
    prefix: &str,
    sweep_seconds: u32,
) -> Result<Box<dyn Backend>> {
    let home = Home::new(Arc::new(TableStore(table)), Arc::clone(&host.clock), prefix);
    Ok(Box::new(Documents::open(home, host.control_id, sweep_seconds).await?))
}

/// Tries a commit whose conditions cannot hold, and so changes nothing. That needs each permission
/// to write, and shows that the database checks conditions as all claims rely on.
pub async fn probe_commits(table: &dyn Table) -> Result<()> {
    let row = |name: &str| Row { name: name.into(), cells: Vec::new(), data: "{}".into() };
    let changes = vec![
        RowChange::Insert(row("probe.new")),
        RowChange::Replace(row("probe.replaced"), "none".into()),
        RowChange::Delete("probe.deleted".into(), Some("none".into())),
    ];
    let message = "the database applied a commit whose conditions did not hold";
    match table.commit(changes).await? {
        Commit::Lost => Ok(()),
        Commit::Applied => Err(Error::new(ErrorKind::Unusable, message)),
    }
}
