//! A bounded set of threads for calls that block.

use crate::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};

/// Tokio's shared pool starts a thread whenever none is idle at that instant, so a stream of short
/// calls on a busy machine grows it to dozens, and each keeps memory of its own. A limit on that pool
/// would let slow name lookups hold up a store, so a store has one of these.
pub struct BlockingPool(Option<Runtime>);

impl BlockingPool {
    /// A thread starts when it is first needed, and ends once it has been idle for a while.
    pub fn new(name: &str, most_threads: usize) -> Result<Self> {
        let runtime = Builder::new_current_thread()
            .max_blocking_threads(most_threads)
            .thread_name(name)
            .build();
        Ok(Self(Some(runtime.map_err(failed)?)))
    }

    /// The work goes on if its caller stops waiting.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let runtime = self.0.as_ref().ok_or_else(|| failed("its threads have ended"))?;
        runtime.spawn_blocking(work).await.map_err(failed)
    }
}

/// A plain drop of a runtime waits for its threads, which Tokio forbids in asynchronous code.
impl Drop for BlockingPool {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, why)
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::future::try_join_all;
    use std::collections::HashSet;
    use std::sync::{Arc, Barrier};

    #[tokio::test]
    async fn calls_overlap_up_to_the_limit_and_use_no_more_threads() {
        let (pool, barrier) = (BlockingPool::new("test", 3).unwrap(), Arc::new(Barrier::new(3)));
        let calls = (0..300).map(|_| {
            let barrier = Arc::clone(&barrier);
            pool.run(move || {
                barrier.wait();
                std::thread::current().id()
            })
        });
        let threads: HashSet<_> = try_join_all(calls).await.unwrap().into_iter().collect();
        assert_eq!(threads.len(), 3);
    }
}
