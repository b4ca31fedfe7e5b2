//! Keeping dead rows from piling up.
//!
//! Each message leaves up to three dead rows, and claims step over their index entries. Autovacuum comes
//! at most once a minute, by when a busy queue has slowed to half its rate.

use crate::database::{Database, quote};
use qferry_contract::Result;
use sqlx::AssertSqlSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(2);
const MIN_DEAD_ROWS: i64 = 5000;

/// The rest after a vacuum, as a multiple of its length, so a huge table is not vacuumed nonstop.
const REST_FACTOR: u32 = 15;

/// The first vacuum after a large load reads all of it, and says little about the next.
const MAX_REST: Duration = Duration::from_secs(30);

/// A vacuum that takes longer is given up to autovacuum.
const MAX_DURATION: Duration = Duration::from_secs(600);

pub async fn keep_clean(database: Arc<Database>) {
    // A connection of its own, so that a long vacuum takes none from the queues.
    let own = Database::new(&database.pool.server, &database.schema, 1);
    let mut oldest_snapshot = None;
    loop {
        let began = Instant::now();
        let work = vacuum(&own, &mut oldest_snapshot);
        if let Ok(Err(error)) = tokio::time::timeout(MAX_DURATION, work).await {
            tracing::debug!(%error, "vacuum failed");
            tokio::time::sleep(PERIOD).await;
            continue;
        }
        tokio::time::sleep((began.elapsed() * REST_FACTOR).clamp(PERIOD, MAX_REST)).await;
    }
}

/// A vacuum resets the count, and skips a table that another holds, so replicas do not repeat it.
/// While the oldest snapshot is the one that the last vacuum met, another could remove nothing.
async fn vacuum(database: &Database, last_met: &mut Option<String>) -> Result<()> {
    let bloated = "SELECT string_agg(format('%I', relname), ' '), (
                       SELECT backend_xmin::text FROM pg_stat_activity
                       WHERE backend_xmin IS NOT NULL AND usesysid IS NOT NULL
                         AND (datname = current_database()) IS NOT FALSE
                       ORDER BY age(backend_xmin) DESC LIMIT 1)
                   FROM pg_class
                   WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname::text = $1)
                     AND relname IN ('messages', 'small_envelopes', 'groups', 'markers', 'tallies')
                     AND pg_stat_get_dead_tuples(oid) >= $2";
    let mut loan = database.borrow().await?;
    let find = loan.fetch_one(sqlx::query(bloated).bind(&database.schema).bind(MIN_DEAD_ROWS));
    // A silent connection must not use up the time that is meant for a long vacuum.
    let Ok(found) = tokio::time::timeout(MAX_REST, find).await else { return Ok(()) };
    let found: Option<(Option<String>, Option<String>)> = loan.finish(found)?;
    let Some((Some(tables), oldest)) = found.filter(|(_, oldest)| oldest != last_met) else {
        return Ok(());
    };

    let schema = quote(&database.schema);
    let tables: Vec<String> = tables.split(' ').map(|table| format!("{schema}.{table}")).collect();
    // Truncating would take an exclusive lock, for space that is about to be used again.
    let vacuum =
        format!("VACUUM (SKIP_LOCKED, INDEX_CLEANUP, TRUNCATE false) {}", tables.join(", "));
    let mut loan = database.borrow().await?;
    let done = loan.execute_script(AssertSqlSafe(vacuum)).await;
    loan.finish(done).inspect(|()| *last_met = oldest)
}
