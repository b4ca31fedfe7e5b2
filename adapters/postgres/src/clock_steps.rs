//! Limiting the harm when the database's clock is set wrong, and then put right.

use crate::pool::{Loan, Query};
use crate::queues::take_whole;
use qferry_contract::{Micros, Queue, Result, seconds};
use qferry_sql::{SWEEP_ROWS, Tables};

/// A smaller difference between the database's clock and ours may only be a slow answer.
const LEAST_JUMP: Micros = seconds(15);

/// A clock that has stayed ahead for this long is taken to be right.
const TRUST_AFTER: Micros = seconds(3600);

/// How far the database's clock has jumped ahead, as seen against this replica's monotonic one.
#[derive(Default)]
pub struct Jumps {
    /// The database's time less ours, when they were last compared.
    difference: Option<Micros>,
    ahead_by: Micros,
    doubted_until: Micros,
}

impl Jumps {
    /// The database's time without its recent jumps ahead. The sweep uses it, so that a jump
    /// expires no message.
    pub fn without_jumps(&mut self, now: Micros, elapsed: Micros) -> Micros {
        let jump = self.difference.replace(now - elapsed).map_or(0, |then| now - elapsed - then);
        if jump.abs() >= LEAST_JUMP {
            tracing::warn!(seconds = jump / seconds(1), "the database's clock has jumped");
            self.ahead_by = (self.ahead_by + jump).max(0);
            self.doubted_until = elapsed + TRUST_AFTER;
        } else if elapsed >= self.doubted_until {
            self.ahead_by = 0;
        }
        now - self.ahead_by
    }
}

/// A message that no receive has had, sent more than its own delay and two seconds ahead of `now`.
/// One that has been retimed is due before it was sent, and so is not found again.
macro_rules! sent_too_early {
    () => {
        "m.sent_at > now + 2000000 AND m.claimed_at = 0
         AND m.visible_at - m.sent_at BETWEEN 0 AND m.sent_at - now - 2000000"
    };
}

pub fn queues_to_retime() -> Query {
    sqlx::query(concat!(
        "SELECT resource, epoch FROM queues q, now_micros() now,
         LATERAL (SELECT FROM messages m WHERE m.generation = q.generation AND ",
        sent_too_early!(),
        " ORDER BY m.sent_at LIMIT 1) found"
    ))
}

/// Starts the delay again for messages that were sent before the clock was set back, which would
/// otherwise stay hidden until it had caught up. Says whether there may be more.
pub async fn retime(loan: &mut Loan<'_>, queue: &Queue) -> Result<bool> {
    take_whole(loan, queue).await?;
    let Some(scope) = loan.enter(queue).await? else { return Ok(false) };
    let retime = concat!(
        "UPDATE messages SET visible_at = $2 + visible_at - sent_at WHERE ctid = ANY (ARRAY(
             SELECT m.ctid FROM messages m, (SELECT $2::bigint AS now) clock
             WHERE m.generation = $1 AND ",
        sent_too_early!(),
        " ORDER BY m.sent_at LIMIT $3))"
    );
    let retime = sqlx::query(retime).bind(scope.generation).bind(scope.now);
    let retimed = loan.execute(retime.bind(SWEEP_ROWS as i64)).await?;
    // This may mark a group as ready too early, which the next claim corrects.
    let ready =
        "UPDATE groups SET ready_at = $2 WHERE generation = $1 AND turn >= 0 AND ready_at > $2";
    loan.execute(sqlx::query(ready).bind(scope.generation).bind(scope.now)).await?;
    Ok(retimed == SWEEP_ROWS as u64)
}
