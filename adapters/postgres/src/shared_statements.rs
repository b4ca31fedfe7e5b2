//! Small calls on different queues share a statement, and so a commit.
//!
//! The gateway batches the calls on one queue. Without this, a load that is spread over many
//! queues would pay for a statement and a sync with each message.

use crate::database::Database;
use qferry_contract::batching::{Batcher, Pacing};
use qferry_contract::timing::CALL_LIMIT;
use qferry_contract::{Error, ErrorKind, Result};
use qferry_profiles::Batching;
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::sync::oneshot;

/// A call of this weight is worth a statement of its own, and would hold up the others.
const HEAVY: usize = 32;
const MOST_WEIGHT: usize = 512;

/// One statement is in progress at a time, and it waits for no fixed number of calls.
const BATCHING: Batching =
    Batching { calls: 1, calls_when_slow: 1, enough_requests: u32::MAX, yields: 16 };

/// The gateway has only a few calls in progress for each queue, so this is far above any real load.
const MOST_WAITING: usize = 1 << 20;

/// One queue's call.
pub trait Shared: Sized + Send + Sync + 'static {
    type Outcome: Send;

    /// About how many small messages it is worth.
    fn weight(&self) -> usize;

    /// An outcome for each call.
    fn run(
        database: &Database,
        calls: &[Self],
    ) -> impl Future<Output = Result<Vec<Self::Outcome>>> + Send;
}

type Reply<C> = oneshot::Sender<Result<<C as Shared>::Outcome>>;
type Batch<C> = (Vec<C>, Vec<Reply<C>>);

pub struct SharedStatements<C: Shared> {
    database: Arc<Database>,
    batcher: Batcher<(C, Reply<C>)>,
    pacing: Pacing,
}

fn unanswered() -> Error {
    Error::new(ErrorKind::Unavailable, "the database did not answer").with_unknown_effect()
}

impl<C: Shared> SharedStatements<C> {
    pub fn on(database: &Arc<Database>) -> Arc<Self> {
        let (batcher, pacing) = (Batcher::new(MOST_WAITING), Pacing::of(BATCHING));
        Arc::new(Self { database: Arc::clone(database), batcher, pacing })
    }

    pub async fn call(self: &Arc<Self>, call: C) -> Result<C::Outcome> {
        if call.weight() >= HEAVY {
            return C::run(&self.database, &[call]).await?.pop().ok_or_else(unanswered);
        }
        let (reply, answer) = oneshot::channel();
        let overloaded = || Error::new(ErrorKind::Unavailable, "too many calls are waiting");
        let task = || Arc::clone(self).work();
        self.batcher.push(&self.pacing, (call, reply), task).ok_or_else(overloaded)?;
        answer.await.unwrap_or_else(|_| Err(unanswered()))
    }

    async fn work(self: Arc<Self>) {
        self.batcher.run(&self.pacing, Self::take_batch, |batch| self.run_statement(batch)).await;
    }

    fn take_batch(waiting: &mut VecDeque<(C, Reply<C>)>) -> Option<Batch<C>> {
        waiting.retain(|(_, reply)| !reply.is_closed());
        let mut weight = 0;
        let fits = |(call, _): &&(C, _)| {
            weight += call.weight();
            weight <= MOST_WEIGHT
        };
        let count = waiting.iter().take_while(fits).count();
        (count > 0).then(|| waiting.drain(..count).unzip())
    }

    async fn run_statement(&self, (calls, replies): Batch<C>) {
        // The gateway has given up on the callers by then.
        let outcomes = tokio::time::timeout(CALL_LIMIT, C::run(&self.database, &calls)).await;
        let mut outcomes = outcomes.unwrap_or_else(|_| Err(unanswered())).map(Vec::into_iter);
        for reply in replies {
            let own = outcomes.as_mut().map_err(|error| error.clone());
            let _ = reply.send(own.and_then(|all| all.next().ok_or_else(unanswered)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::Server;
    use qferry_contract::Secret;

    /// Its outcome is the number of calls in its statement.
    struct Counted;

    impl Shared for Counted {
        type Outcome = usize;

        fn weight(&self) -> usize {
            1
        }

        async fn run(_: &Database, calls: &[Self]) -> Result<Vec<usize>> {
            Ok(vec![calls.len(); calls.len()])
        }
    }

    /// A worker runs the task that was spawned last before those that were ready earlier.
    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn the_first_caller_does_not_leave_without_those_that_are_ready() {
        let database = Arc::new(Database::new(&Server::at(&Secret::new("unused")), "unused", 1));
        let shared_statements = SharedStatements::on(&database);
        let burst = tokio::spawn(async move {
            let call = |_| {
                let shared_statements = Arc::clone(&shared_statements);
                async move { shared_statements.call(Counted).await.unwrap() }
            };
            (0..5).map(call).collect::<tokio::task::JoinSet<_>>().join_all().await
        });
        assert_eq!(burst.await.unwrap(), [5; 5]);
    }
}
