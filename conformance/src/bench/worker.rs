//! The load itself.

use super::Workload;
use super::latency::Latencies;
use super::requests::{QueueUrl, Requests};
use crate::lean::{Connection, Failure, Target};
use anyhow::Result;
use parking_lot::Mutex;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use tokio::time::sleep;

/// What ended while the clock ran. Errors count whenever they happen.
#[derive(Clone)]
pub struct Counters {
    /// Messages deleted in each interval.
    pub completed: Vec<u64>,
    pub send: Latencies,
    pub receive: Latencies,
    pub delete: Latencies,
    pub empty_receives: u64,
    pub errors: u64,
    pub first_error: Option<String>,
}

impl Counters {
    fn new(intervals: usize) -> Result<Self> {
        Ok(Self {
            completed: vec![0; intervals],
            send: Latencies::new()?,
            receive: Latencies::new()?,
            delete: Latencies::new()?,
            empty_receives: 0,
            errors: 0,
            first_error: None,
        })
    }
}

pub async fn load(
    target: &Arc<Target>,
    requests: Arc<Requests>,
    workload: &Workload,
) -> Result<Counters> {
    let start = Instant::now() + Duration::from_secs(workload.warmup.into());
    let interval = workload.interval.unwrap_or(workload.seconds).max(1);
    // The workers share these, since histograms of their own would not fit the processor's cache.
    let counters = Counters::new(workload.seconds.div_ceil(interval) as usize)?;
    let counters = Arc::new(Mutex::new(counters));
    let mut workers = JoinSet::new();
    for _ in 0..workload.connections {
        let worker = Worker {
            connection: Connection::new(target),
            batch: workload.batch.into(),
            clock: start..start + Duration::from_secs(workload.seconds.into()),
            interval: interval.into(),
            counters: Arc::clone(&counters),
        };
        workers.spawn(worker.run(requests.clone()));
    }
    while let Some(ended) = workers.join_next().await {
        ended?;
    }
    Ok(counters.lock().clone())
}

struct Worker {
    connection: Connection,
    batch: usize,
    clock: Range<Instant>,
    interval: u64,
    counters: Arc<Mutex<Counters>>,
}

impl Worker {
    async fn run(mut self, requests: Arc<Requests>) {
        while Instant::now() < self.clock.end {
            if let Err(failure) = self.cycle(&requests).await {
                self.counters.lock().errors += 1;
                self.counters.lock().first_error.get_or_insert_with(|| failure.to_string());
                sleep(Duration::from_millis(10)).await;
            }
        }
    }

    /// Takes out as many messages as it puts in, so that the backlog stays as the scenario set it.
    async fn cycle(&mut self, requests: &Requests) -> Result<(), Failure> {
        let Some((queue, group)) = requests.next_turn() else { return Ok(()) };
        let Self { connection, clock, counters, .. } = self;
        let sent = requests.send(connection, queue, repeat_n(group, self.batch));
        timed(clock, |took| counters.lock().send.record(took), sent).await?;
        for queue in requests.reached(queue) {
            self.consume(queue).await?;
        }
        Ok(())
    }

    async fn consume(&mut self, queue: &QueueUrl) -> Result<(), Failure> {
        let Self { connection, clock, counters, .. } = self;
        let mut owed = self.batch;
        while owed > 0 {
            let held = timed(
                clock,
                |took| counters.lock().receive.record(took),
                queue.receive(connection, owed),
            )
            .await?;
            if held.is_empty() {
                counters.lock().empty_receives += 1;
                break;
            }
            owed = owed.saturating_sub(held.len());
            timed(
                clock,
                |took| counters.lock().delete.record(took),
                queue.delete(connection, &held),
            )
            .await?;
            let now = Instant::now();
            let interval = now.duration_since(clock.start).as_secs() / self.interval;
            if let Some(completed) = counters.lock().completed.get_mut(interval as usize)
                && clock.contains(&now)
            {
                *completed += held.len() as u64;
            }
        }
        Ok(())
    }
}

async fn timed<T>(
    clock: &Range<Instant>,
    record: impl FnOnce(Duration),
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let asked = Instant::now();
    let answer = call.await?;
    let answered = Instant::now();
    // A call that outlasts the clock counts too, or a stall at the end would go unseen.
    if answered >= clock.start && asked < clock.end {
        record(answered - asked);
    }
    Ok(answer)
}
