//! Removing the rows that nothing needs: expired markers, emptied groups, and discarded queues.

use crate::database::Database;
use crate::pace::Pace;
use crate::pool::Loan;
use parking_lot::Mutex;
use qferry_contract::{Micros, Result, seconds};
use qferry_sql::{SWEEP_ROWS, SWEEP_STEPS};

const LIMIT: i64 = SWEEP_ROWS as i64;

/// A group that is used again within this time finds its row still there.
const KEEP_EMPTIED: Micros = seconds(60);

/// Removes the first rows whose time is between `$2` and `$3`, and says how far it has come.
macro_rules! remove_old {
    ($table:literal, $time:literal, $condition:literal) => {
        concat!(
            "WITH gone AS (DELETE FROM ",
            $table,
            " WHERE ctid = ANY (ARRAY(SELECT ctid FROM ",
            $table,
            " WHERE ",
            $condition,
            " AND ",
            $time,
            " BETWEEN $2 AND $3 ORDER BY ",
            $time,
            " LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING ",
            $time,
            ")
             SELECT count(*) = $1, CASE WHEN count(*) = $1 THEN max(",
            $time,
            ") ELSE $3 END FROM gone"
        )
    };
}

/// Each statement, and how old its rows must be.
const OLD_ROWS: [(&str, Micros); 2] = [
    (remove_old!("markers", "expires_at", "true"), 0),
    (remove_old!("groups", "ready_at", "turn < 0"), KEEP_EMPTIED),
];

type Starts = [Micros; OLD_ROWS.len()];

#[derive(Default)]
pub struct Tidy {
    /// Where each search stopped. What it removed may stay in the index for long.
    starts: Mutex<Starts>,
    /// A search from the beginning finds the rows that were locked when one passed them.
    from_beginning: Pace,
}

impl Tidy {
    /// Says whether more is waiting. Finding expired messages is the costly part of the sweep, so
    /// this takes several steps for each such search.
    pub async fn run(&self, database: &Database, now: Micros) -> Result<bool> {
        let first = self.step(database, now, [Micros::MIN; OLD_ROWS.len()]);
        let mut more = self.from_beginning.run(first).await.transpose()?.unwrap_or(true);
        for _ in 1..SWEEP_STEPS {
            if !more {
                break;
            }
            let starts = *self.starts.lock();
            more = self.step(database, now, starts).await?;
        }
        Ok(more)
    }

    async fn step(&self, database: &Database, now: Micros, mut starts: Starts) -> Result<bool> {
        let mut loan = database.begin().await?;
        let work = async {
            let mut more = false;
            for ((remove, age), start) in OLD_ROWS.into_iter().zip(&mut starts) {
                let remove = sqlx::query(remove).bind(LIMIT).bind(*start).bind(now - age);
                let (is_full, reached): (bool, _) =
                    loan.fetch_one(remove).await?.unwrap_or_default();
                (more, *start) = (more || is_full, reached);
            }
            Ok(empty_trash(&mut loan).await? || more)
        };
        let work = work.await;
        let more = loan.commit(work).await?;
        *self.starts.lock() = starts;
        Ok(more)
    }
}

/// Removes some rows of a queue that was purged or deleted, and says whether there was one.
async fn empty_trash(loan: &mut Loan<'_>) -> Result<bool> {
    let next = sqlx::query("SELECT generation FROM trash LIMIT 1 FOR UPDATE SKIP LOCKED");
    let Some::<(i64,)>((generation,)) = loan.fetch_one(next).await? else {
        return Ok(false);
    };

    macro_rules! some_of {
        ($($table:literal),*) => {[$(concat!(
            "DELETE FROM ", $table, " WHERE ctid = ANY (ARRAY(SELECT ctid FROM ", $table,
            " WHERE generation = $1 LIMIT $2))"
        )),*]};
    }
    let mut most_removed = 0;
    for step in some_of!("messages", "groups", "markers", "tallies") {
        let removed = loan.execute(sqlx::query(step).bind(generation).bind(LIMIT)).await?;
        most_removed = most_removed.max(removed);
    }
    if most_removed == 0 {
        let done = sqlx::query("DELETE FROM trash WHERE generation = $1");
        loan.execute(done.bind(generation)).await?;
    }
    Ok(true)
}
