//! Small calls on different queues share a statement, and so a commit.
//!
//! The gateway coalesces the calls on one queue. Without this, a load that is spread over many
//! queues would pay for a statement and a sync with each message.

use crate::database::Database;
use parking_lot::Mutex;
use qferry_contract::batching::BatchWait;
use qferry_contract::{Error, ErrorKind, Result};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;

/// A call of this weight is worth a statement of its own, and would hold up the others.
const HEAVY: usize = 32;
const MOST_WEIGHT: usize = 512;
const TURNS: usize = 16;

/// The gateway has given up on the callers by then.
const PATIENCE: Duration = Duration::from_secs(10);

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

type Waiting<C> = VecDeque<(C, oneshot::Sender<Result<<C as Shared>::Outcome>>)>;

pub struct Together<C: Shared> {
    database: Arc<Database>,
    /// `None` while no statement is out. The gateway has few calls out for each queue.
    waiting: Mutex<Option<Waiting<C>>>,
    linger: BatchWait,
}

fn unanswered() -> Error {
    Error::new(ErrorKind::Unavailable, "the database did not answer").with_unknown_effect()
}

impl<C: Shared> Together<C> {
    pub fn on(database: &Arc<Database>) -> Arc<Self> {
        let (database, linger) = (Arc::clone(database), BatchWait::up_to(TURNS));
        Arc::new(Self { database, waiting: Mutex::new(None), linger })
    }

    pub async fn call(self: &Arc<Self>, call: C) -> Result<C::Outcome> {
        if call.weight() >= HEAVY {
            return C::run(&self.database, &[call]).await?.pop().ok_or_else(unanswered);
        }
        let (reply, answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            if waiting.is_none() {
                tokio::spawn(Arc::clone(self).work());
            }
            waiting.get_or_insert_default().push_back((call, reply));
        }
        answer.await.unwrap_or_else(|_| Err(unanswered()))
    }

    async fn work(self: Arc<Self>) {
        loop {
            self.linger.wait(|| self.waiting.lock().as_ref().map_or(0, VecDeque::len)).await;
            let Some(batch) = self.next_batch() else { return };
            self.linger.record_batch(batch.len());
            let (calls, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let outcomes = tokio::time::timeout(PATIENCE, C::run(&self.database, &calls)).await;
            let mut outcomes = outcomes.unwrap_or_else(|_| Err(unanswered())).map(Vec::into_iter);
            for reply in replies {
                let own = outcomes.as_mut().map_err(|error| error.clone());
                let _ = reply.send(own.and_then(|all| all.next().ok_or_else(unanswered)));
            }
        }
    }

    fn next_batch(&self) -> Option<Waiting<C>> {
        let mut slot = self.waiting.lock();
        let mut waiting = slot.take()?;
        waiting.retain(|(_, reply)| !reply.is_closed());
        waiting.front()?;
        let mut weight = 0;
        let fits = |(call, _): &&(C, _)| {
            weight += call.weight();
            weight <= MOST_WEIGHT
        };
        let count = waiting.iter().take_while(fits).count();
        *slot = Some(waiting.split_off(count));
        Some(waiting)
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
        let together = Together::on(&database);
        let burst = tokio::spawn(async move {
            let call = |_| {
                let together = Arc::clone(&together);
                async move { together.call(Counted).await.unwrap() }
            };
            (0..5).map(call).collect::<tokio::task::JoinSet<_>>().join_all().await
        });
        assert_eq!(burst.await.unwrap(), [5; 5]);
    }
}
