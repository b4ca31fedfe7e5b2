//! Removing messages that have outlived their queue's retention.

use crate::{Row, Scope, Tables, groups};
use qferry_contract::{Maintained, Micros, Queue, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

/// The most rows of a table that one step of housekeeping removes.
pub const SWEEP_ROWS: usize = 1000;

/// The most steps of one kind in a call to `maintain`.
pub const SWEEP_STEPS: usize = 50;

/// Removes the oldest of those that had expired by `time`, and counts them.
pub async fn expire(tables: &mut impl Tables, queue: &Queue, time: Micros) -> Result<usize> {
    let Some(scope) = tables.enter(queue).await? else { return Ok(0) };
    let then = Scope { cutoff: scope.cutoff - (scope.now - time).max(0), ..scope };
    let names = tables.expired_groups(then, SWEEP_ROWS).await?;
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let held = groups::lock(tables, scope, &names).await?;
    let rows = tables.lock_expired(then, &held, SWEEP_ROWS).await?;
    let rows: Vec<&Row> = rows.iter().collect();
    tables.delete(scope, &rows).await?;
    groups::refresh(tables, scope, &held, &BTreeSet::new()).await?;
    Ok(rows.len())
}

/// What the sweep has expired in each resource, kept until a call of `maintain` succeeds and reports it.
#[derive(Default)]
pub struct Expiries(Mutex<BTreeMap<String, u64>>);

impl Expiries {
    /// Notes what [`expire`] removed, and says whether there may be more.
    pub fn note(&self, resource: &str, removed: usize) -> bool {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *counts.entry(resource.into()).or_default() += removed as u64;
        removed == SWEEP_ROWS
    }

    /// The result of a call of `maintain`, with everything that was noted since the last.
    pub fn report(&self, more: bool) -> Maintained {
        let expired = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        Maintained { more, expired: expired.into_iter().collect() }
    }
}
