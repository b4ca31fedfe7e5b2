//! Runs one seed: sets the queues up, lets everybody work, drains, and judges.

use crate::clients::{consumer, operator, producer};
use crate::coverage::Coverage;
use crate::observer::Observer;
use crate::scenario::{Role, Scenario};
use crate::verdict::Judge;
use crate::world::World;
use crate::{injector, trace};
use anyhow::{Context, Result, ensure};
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, TryStreamExt};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Far more than a FIFO group can be held back for, or a topic waits before it tries again.
const DRAIN_LIMIT: Duration = Duration::from_secs(1200);

pub struct Outcome {
    pub seed: u64,
    /// Empty if the run passed.
    pub problems: Vec<String>,
    pub coverage: Coverage,
    pub simulated: Duration,
    /// Empty unless the run was traced.
    pub trace: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, problems, .. } = self;
        if problems.is_empty() {
            return write!(f, "seed {seed} passes");
        }
        writeln!(f, "seed {seed} fails: {}", problems.join("; "))?;
        write!(f, "  replay it with: cargo run -p qferry-sim -- --trace {seed}")
    }
}

pub fn run_seed(seed: u64) -> Outcome {
    run(seed, false)
}

/// The same run, with a trace.
pub fn trace_seed(seed: u64) -> Outcome {
    run(seed, true)
}

fn run(seed: u64, is_traced: bool) -> Outcome {
    qferry_contract::random::seed_this_thread(seed);
    let simulate = async {
        if is_traced {
            trace::begin();
        }
        let observer = Arc::new(Observer::starting_now());
        if let Err(error) = simulate(&observer).await {
            observer.problem(format!("{error:#}"));
        }
        (std::mem::take(&mut *observer.seen.lock()), observer.now())
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    match runtime.map(|runtime| (runtime.block_on(simulate), trace::end())) {
        Ok(((seen, time), trace)) => {
            let simulated = Duration::from_micros(time);
            Outcome { seed, problems: seen.problems, coverage: seen.coverage, simulated, trace }
        }
        Err(error) => {
            let (coverage, simulated, trace) = Default::default();
            Outcome { seed, problems: vec![error.to_string()], coverage, simulated, trace }
        }
    }
}

async fn simulate(observer: &Arc<Observer>) -> Result<()> {
    let scenario = Scenario::draw();
    tracing::info!("{scenario:#?}");
    let world = World::new(scenario, observer)?;
    let cluster = &world.cluster;
    let mut replicas: FuturesUnordered<_> =
        cluster.nodes.iter().map(|node| node.keep_running(&cluster.stores)).collect();
    let ended = tokio::select! {
        biased;
        _ = replicas.next() => Ok(()),
        ended = work(&world) => ended,
    };
    ended?;
    let (records, seen) = (&world.records.borrow(), &mut observer.seen.lock());
    Judge { scenario: &world.scenario, records, seen }.judge()
}

async fn work(world: &World) -> Result<()> {
    operator::set_up(world).await.context("setting up")?;
    let scenario = &world.scenario;
    let main = scenario.queue(Role::Main).context("there is no main queue")?;
    let load = FuturesUnordered::<LocalBoxFuture<Result<()>>>::new();
    load.push(operator::take_steps(world).boxed_local());
    load.push(injector::keep_injecting(world).map(Ok).boxed_local());
    (0..scenario.producers)
        .for_each(|it| load.push(producer::produce(world, main, it).boxed_local()));
    let consumed =
        scenario.queues.iter().skip(1).chain(std::iter::repeat_n(main, scenario.consumers));
    let consumers: FuturesUnordered<_> =
        consumed.map(|queue| consumer::consume(world, queue)).collect();
    let load_and_drain = async {
        load.try_collect::<()>().await?;
        drain(world).await
    };
    futures::future::try_join(load_and_drain, consumers.try_collect::<()>()).await.map(drop)
}

/// It looks into the backends, so a message that no consumer can reach fails the run.
async fn drain(world: &World) -> Result<()> {
    let began = Instant::now();
    loop {
        sleep(Duration::from_secs(1)).await;
        let left = world.cluster.stores.stored_messages();
        if left == 0 && world.observer.now() > world.observer.seen.lock().calm_from {
            world.drained.cancel();
            return Ok(());
        }
        ensure!(began.elapsed() < DRAIN_LIMIT, "{left} messages are left after {DRAIN_LIMIT:?}");
    }
}
