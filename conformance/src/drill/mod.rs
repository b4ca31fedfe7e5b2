//! Runs producers and consumers while faults are injected, drains, and accounts for every message.

mod balancer;
mod caller;
mod consumer;
mod delayed;
mod fan_out;
mod faults;
mod injector;
mod moves;
mod options;
mod plan;
mod producer;
mod receipts;
mod recovery;
mod report;
mod shared;

pub use faults::{Failover, Fault, FaultKind, Hazard};
pub use moves::{Move, Phase, QueueMove};
pub use options::{DEFAULT_FAULTS, DEFAULT_MESSAGES, Hop, Options};
pub use qferry_checker::{Counts, Violations};
pub use receipts::AcrossRestart;
pub use report::{DrillReport, Findings};

use crate::fixture::{queue_attributes, queue_name};
use crate::lean::{Connection, Target};
use crate::process::{GatewayCommand, GatewayProcess};
use anyhow::{Context, Result, anyhow};
use balancer::Balancer;
use caller::Caller;
use consumer::Consumer;
use futures::future::try_join_all;
use injector::{Injector, all_alive};
use jiff::Timestamp;
use moves::Mover;
use producer::Producer;
use qferry_checker::dead_letters;
use qferry_checker::history::{History, Receive, Sent, Time};
use qferry_profiles::QueueType;
use qferry_profiles::card::ReceiptScope;
use qferry_servers::Machine;
use rand::SeedableRng;
use rand::rngs::StdRng;
use receipts::Probe;
use serde_json::{Value, json};
use shared::Shared;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

const PRODUCERS: usize = 16;
const CONSUMERS: usize = 24;

pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// Whatever goes wrong, such as a gateway that does not start, is a problem in the report.
pub async fn drill(options: &Options, progress: Progress<'_>) -> DrillReport {
    let started_at = Timestamp::now();
    let mut drill = Drill {
        options,
        progress,
        replicas: Vec::new(),
        machines: Vec::new(),
        balancer: Arc::default(),
        queue_urls: Vec::new(),
        topic_arn: None,
        findings: Findings::default(),
    };
    let ended = options.interrupt.run_until_cancelled(drill.run()).await;
    let ended = ended.unwrap_or_else(|| Err(anyhow!("the drill was interrupted")));
    let cleaned = drill.clean_up(ended.is_err()).await.context("its queues could not be removed");
    let mut problems = drill.findings.against(&options.promises());
    problems.extend([ended, cleaned].into_iter().filter_map(|it| Some(format!("{:#}", it.err()?))));
    DrillReport {
        profile: options.card.name.clone(),
        evidence: options.evidence.clone(),
        seed: options.seed,
        replicas: options.replicas,
        started_at,
        finished_at: Timestamp::now(),
        passed: problems.is_empty(),
        problems,
        findings: drill.findings,
    }
}

struct Drill<'a> {
    options: &'a Options,
    progress: Progress<'a>,
    replicas: Vec<GatewayProcess>,
    machines: Vec<Machine>,
    balancer: Arc<Balancer>,
    queue_urls: Vec<String>,
    topic_arn: Option<String>,
    findings: Findings,
}

/// What the clients of one load saw.
struct Observed {
    sent: Vec<Sent>,
    by_queue: Vec<Vec<Receive>>,
    /// The time that each fault took.
    faults: Vec<Range<Time>>,
}

impl Drill<'_> {
    async fn run(&mut self) -> Result<()> {
        let Options { card, replicas, messages, sns, moves, dead_letters, .. } = self.options;
        self.options.check()?;
        self.start_replicas().await?;
        if *sns || *dead_letters || !moves.is_empty() {
            let queues = match self.options.sns {
                true => self.subscribe_queues().await?,
                false => self.queue_and_dead_letters().await?,
            };
            self.account_for(&queues).await?;
            return all_alive(&mut self.replicas);
        }
        let url = self.create_queue(receipts::visibility(card, *replicas)).await?;
        let probe = Probe::begin(card, &mut self.connect()?, &url, &mut self.replicas).await;
        let probe = probe.context("receipts across a restart")?;

        let url = self.create_queue(shared::visibility(card)).await?;
        self.account_for(&[Shared::new(card.clone(), url, *messages)]).await?;

        let receipts = probe.finish(&mut self.connect()?).await;
        self.findings.receipts_across_restart =
            Some(receipts.context("receipts across a restart")?);
        all_alive(&mut self.replicas)
    }

    async fn start_replicas(&mut self) -> Result<()> {
        let Options { gateway, replicas, hazards, credentials, .. } = self.options;
        let mut commands = vec![gateway.clone(); *replicas];
        for command in commands.iter_mut().filter(|_| hazards.contains(&Hazard::Clock)) {
            let machine = Machine::new().context("setting a gateway's clock needs a C compiler")?;
            for (name, value) in machine.env() {
                *command = command.clone().env(name, value);
            }
            self.machines.push(machine);
        }
        self.replicas = try_join_all(commands.into_iter().map(GatewayCommand::start)).await?;
        let target = |one: &GatewayProcess| Target::new(one.endpoint(), credentials.clone());
        let targets = self.replicas.iter().map(target).collect::<Result<_>>()?;
        self.balancer = Arc::new(Balancer::new(targets));
        Ok(())
    }

    /// Makes a topic, and a queue for each subscriber.
    async fn subscribe_queues(&mut self) -> Result<Vec<Shared>> {
        let Options { card, queue_prefix, messages, .. } = self.options;
        let arn = self.connect()?.create_topic(queue_prefix, card.queue_type, &[]).await?;
        self.topic_arn = Some(arn.clone());
        let mut queues: Vec<Shared> = Vec::new();
        for subscriber in &fan_out::SUBSCRIBERS {
            let url = self.create_queue(shared::visibility(card)).await?;
            let mut attributes = vec![("RawMessageDelivery", "true")];
            attributes.extend(subscriber.filter.map(|filter| ("FilterPolicy", filter)));
            self.connect()?.subscribe(&arn, &url, &attributes).await?;
            let mut queue = match queues.first() {
                Some(first) => first.for_queue(url),
                None => Shared::new(card.clone(), url, *messages),
            };
            queue.topic_arn = Some(arn.clone());
            queues.push(queue);
        }
        Ok(queues)
    }

    /// Makes the queue that is sent to, and after it in the list its dead-letter queue, if any.
    async fn queue_and_dead_letters(&mut self) -> Result<Vec<Shared>> {
        let card = self.options.promises();
        let url = self.create_queue(shared::visibility(&card)).await?;
        let mut queue = Shared::new(card.clone(), url.clone(), self.options.messages);
        if !self.options.dead_letters {
            return Ok(vec![queue]);
        }
        let dead = queue.for_queue(self.create_queue(shared::visibility(&card)).await?);
        let request = json!({ "QueueUrl": dead.queue_url, "AttributeNames": ["QueueArn"] });
        let answer: Value =
            self.connect()?.call_with_retries("GetQueueAttributes", &request).await?;
        let (arn, receives) = (&answer["Attributes"]["QueueArn"], card.dead_letters.min_receives);
        let policy = json!({ "deadLetterTargetArn": arn, "maxReceiveCount": receives });
        let request =
            json!({ "QueueUrl": url, "Attributes": { "RedrivePolicy": policy.to_string() } });
        self.connect()?.call_with_retries::<Value>("SetQueueAttributes", &request).await?;
        // About a fifth of the messages are released so often that they become dead letters.
        queue.releases = (100.0 * 0.2_f64.powf(1.0 / f64::from(receives.max(1)))) as u32;
        Ok(vec![queue, dead])
    }

    async fn account_for(&mut self, queues: &[Shared]) -> Result<()> {
        let Observed { sent, by_queue, faults } = self.load(queues).await?;
        let card = self.options.promises();
        let lost = queues.first().map_or(0, |queue| queue.receives_lost.load(SeqCst));
        let (mut dead, mut too_soon) = Default::default();
        if let [source, dead_letter_queue] = &by_queue[..]
            && self.options.dead_letters
        {
            dead = dead_letters::ids_in(dead_letter_queue);
            too_soon = dead_letters::too_soon(source, &dead, card.dead_letters.min_receives, lost);
        }
        let mut history = match self.options.sns {
            true => fan_out::history(&sent, by_queue),
            false => History { sent, receives: by_queue.into_iter().flatten().collect() },
        };
        if card.receipts.receipt_scope == ReceiptScope::Process {
            history.end_holds_at(&faults);
        }
        let (counts, violations) =
            qferry_checker::check(&history, card.queue_type == QueueType::Fifo);
        let counts = Counts { receives_lost: lost, dead_letters: dead.len() as u64, ..counts };
        let violations = Violations { dead_too_soon: too_soon, ..violations };
        (self.findings.counts, self.findings.violations) = (Some(counts), Some(violations));
        Ok(())
    }

    /// Runs producers, consumers and faults side by side, until the queues are drained.
    async fn load(&mut self, queues: &[Shared]) -> Result<Observed> {
        let (shared, sns) = (queues.first().context("there is no queue")?, self.options.sns);
        let mut seeds = StdRng::seed_from_u64(!self.options.seed);
        let balancer = Arc::clone(&self.balancer);
        let mut client = |number| (Caller::new(&balancer, number), StdRng::from_rng(&mut seeds));
        let producers = try_join_all((0..PRODUCERS).map(|number| {
            let (caller, rng) = client(number);
            Producer::new(number, caller, rng).run(shared)
        }));
        let pools = queues.iter().map(|_| {
            let consumer = |(caller, rng)| Consumer { caller, rng };
            (0..CONSUMERS / queues.len()).map(&mut client).map(consumer).collect::<Vec<_>>()
        });
        let mut pools: Vec<_> = (pools.zip(queues))
            .map(|(pool, queue)| try_join_all(pool.into_iter().map(|one| one.run(queue))))
            .collect();
        // Dead letters are left to pile up, and are drained once no more can come.
        let last = pools.pop_if(|_| self.options.dead_letters).zip(queues.last());
        let consumers = async {
            let mut receives = try_join_all(pools).await?;
            if let Some((pool, dead)) = last {
                dead.begin_draining();
                receives.push(pool.await?);
            }
            Ok(receives)
        };
        let Self { options, progress, replicas, machines, findings, .. } = self;
        let (options, progress, (caller, rng)) = (*options, *progress, client(0));
        let Findings { faults: injected, moves, .. } = findings;
        let faults = async {
            let (balancer, spans) = (&*balancer, Vec::new());
            let injector =
                &mut Injector { options, shared, balancer, replicas, machines, injected, spans };
            let mut received = Vec::new();
            if options.moves.is_empty() {
                injector.follow_plan(progress).await?;
            } else {
                let mover =
                    Mover { options, shared, injector, moves, progress, caller, rng, received };
                received = mover.run().await?;
            }
            Ok((std::mem::take(&mut injector.spans), received))
        };
        let sending = async {
            let (sent, (faults, held)) = tokio::try_join!(producers, faults)?;
            progress("draining");
            if sns {
                fan_out::settle(queues, faults.last().map(|fault| fault.end)).await;
            }
            delayed::wait_out(&mut Caller::new(&balancer, 0), shared).await?;
            queues.iter().for_each(Shared::begin_draining);
            anyhow::Ok((sent.concat(), faults, held))
        };
        let ((sent, faults, held), receives) = tokio::try_join!(sending, consumers)?;
        let mut by_queue: Vec<Vec<Receive>> =
            receives.into_iter().map(|pool| pool.into_iter().flatten().collect()).collect();
        by_queue.iter_mut().zip([held]).for_each(|(first, held)| first.extend(held));
        Ok(Observed { sent, by_queue, faults })
    }

    fn connect(&self) -> Result<Connection> {
        self.balancer.connections().next().context("there is no replica")
    }

    async fn create_queue(&mut self, visibility: u32) -> Result<String> {
        let (card, queue_prefix) = (&self.options.promises(), &self.options.queue_prefix);
        let (name, attributes) =
            (queue_name(queue_prefix, card.queue_type), queue_attributes(card, visibility));
        let url = self.connect()?.create_queue(&name, &attributes).await?;
        self.queue_urls.push(url.clone());
        Ok(url)
    }

    async fn clean_up(&mut self, broke_off: bool) -> Result<()> {
        let Some(first) = self.replicas.first_mut() else { return Ok(()) };
        // It may be dead, or be stopping for the same Ctrl-C.
        if broke_off {
            first.restart().await?;
        }
        if let Some(arn) = &self.topic_arn {
            self.connect()?.delete_topic(arn).await.with_context(|| arn.clone())?;
        }
        for url in &self.queue_urls {
            self.connect()?.delete_queue(url).await.with_context(|| url.clone())?;
        }
        try_join_all(self.replicas.iter_mut().map(GatewayProcess::terminate)).await?;
        Ok(())
    }
}
