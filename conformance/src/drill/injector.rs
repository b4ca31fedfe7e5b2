//! Injects faults into the gateways and relays that the drill started.

use super::balancer::Balancer;
use super::faults::{Fault, FaultKind};
use super::plan::plan;
use super::shared::{Shared, pause};
use super::{Options, Progress, recovery};
use crate::process::GatewayProcess;
use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use qferry_checker::history::Time;
use qferry_servers::{Machine, Relay};
use rustix::process::{Pid, Signal, kill_process};
use std::ops::Range;
use std::process::Stdio;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const COMMAND_LIMIT: Duration = Duration::from_secs(120);

/// Longer than a call's deadline and a background task's lease.
const FREEZE: Duration = Duration::from_secs(12);

/// Each is longer than the queue's visibility timeout.
const OUTAGE: Duration = Duration::from_secs(6);
const FAULT_LENGTH: Duration = Duration::from_secs(5);

const SLOW_LINK: Duration = Duration::from_millis(20);
const LEAD_IN: Duration = Duration::from_millis(400);

pub struct Injector<'a> {
    pub options: &'a Options,
    pub shared: &'a Shared,
    pub balancer: &'a Balancer,
    pub replicas: &'a mut [GatewayProcess],
    /// One for each replica, if clocks are to be set.
    pub machines: &'a [Machine],
    /// Each fault is added once it is over.
    pub injected: &'a mut Vec<Fault>,
    /// The time that each took.
    pub spans: Vec<Range<Time>>,
}

impl Injector<'_> {
    /// Carries the plan out under load.
    pub async fn follow_plan(&mut self, progress: Progress<'_>) -> Result<()> {
        let (plan, messages, shared) = (plan(self.options), self.options.messages, self.shared);
        for (number, fault) in plan.iter().enumerate() {
            // Producers may send past this fault's position, so that it finds calls in flight.
            let send_limit = plan.get(number + 2).map_or(messages, |later| later.after_messages);
            shared.send_limit.store(send_limit, SeqCst);
            // A long fault leaves them waiting at the limit, so wait until they send again.
            let sent = shared.acknowledged.load(SeqCst);
            let under_way = sent + u64::from(send_limit).saturating_sub(sent) / 4;
            while shared.acknowledged.load(SeqCst) < under_way.max(fault.after_messages.into()) {
                pause().await;
            }
            self.inject(*fault).await?;
            let (count, Fault { after_messages: after, kind, .. }) = (plan.len(), fault);
            progress(&format!("fault {} of {count}, after {after} messages: {kind:?}", number + 1));
        }
        shared.send_limit.store(messages, SeqCst);
        Ok(())
    }

    pub async fn inject(&mut self, mut fault: Fault) -> Result<()> {
        all_alive(self.replicas)?;
        let began = self.shared.now();
        self.apply(fault.kind).await?;
        // Recovery is not timed after a kill, since the restart has been waited for, nor after the
        // user's command, which may return before the backend is back.
        if !matches!(fault.kind, FaultKind::Kill { .. } | FaultKind::Backend) {
            let took = recovery::of(self.balancer.connections().enumerate(), self.shared).await;
            let took = took.with_context(|| format!("after the fault {:?}", fault.kind))?;
            fault.recovery_ms = Some(took.as_millis() as u64);
        }
        self.spans.push(began..self.shared.now());
        self.injected.push(fault);
        Ok(())
    }

    async fn apply(&mut self, kind: FaultKind) -> Result<()> {
        match kind {
            FaultKind::Kill { replica, down_ms } => {
                let process = self.replicas.get_mut(replica).context("there is no such replica")?;
                process.kill().await?;
                sleep(Duration::from_millis(down_ms)).await;
                process.restart().await?;
            }
            FaultKind::Freeze { replica } => self.freeze(replica).await?,
            FaultKind::Clock { replica, seconds } => {
                let machine = self.machines.get(replica).context("there is no such replica")?;
                machine.set_clock_off_by(seconds)?;
                sleep(FAULT_LENGTH).await;
                machine.set_clock_off_by(0)?;
            }
            FaultKind::Latency { relay, round_trip_ms } => {
                self.relay(relay)?.set_latency(Duration::from_millis(round_trip_ms));
                sleep(FAULT_LENGTH).await;
                self.relay(relay)?.set_latency(Duration::ZERO);
            }
            FaultKind::Silence { relay } => {
                let relay = self.relay(relay)?;
                self.during_writes(relay, || relay.silence()).await;
            }
            FaultKind::Outage { relay } => {
                self.relay(relay)?.cut_off();
                sleep(OUTAGE).await;
                self.relay(relay)?.restore();
            }
            FaultKind::Failover => self.fail_over().await?,
            FaultKind::Backend => {
                let command = self.options.backend_fault.as_deref().context("no backend fault")?;
                run_command(command)
                    .await
                    .with_context(|| format!("the backend fault `{command}`"))?;
            }
        }
        Ok(())
    }

    fn relay(&self, number: usize) -> Result<&Relay> {
        self.options.relays.get(number).map(|relay| &**relay).context("there is no such relay")
    }

    /// The load seldom writes to the control store, and an idle connection is the easy case. So
    /// each replica is kept writing there, over a slow link, until the fault has begun.
    async fn during_writes(&self, relay: &Relay, fault: impl FnOnce()) {
        let write = async |mut connection| loop {
            if recovery::write_a_tag(&mut connection, &self.shared.queue_url).await.is_err() {
                pause().await;
            }
        };
        relay.set_latency(SLOW_LINK);
        tokio::select! {
            _ = join_all(self.balancer.connections().map(write)) => {}
            () = async { sleep(LEAD_IN).await; fault() } => {}
        }
        relay.set_latency(Duration::ZERO);
    }

    async fn freeze(&self, replica: usize) -> Result<()> {
        let frozen = Frozen::new(self.replicas.get(replica).context("there is no such replica")?)?;
        self.balancer.set_frozen(replica, true);
        sleep(FREEZE).await;
        let others = self.balancer.connections().enumerate().filter(|(other, _)| *other != replica);
        let served = recovery::of(others, self.shared).await;
        served.with_context(|| format!("while replica {replica} was frozen"))?;
        drop(frozen);
        self.balancer.set_frozen(replica, false);
        Ok(())
    }

    /// As when a machine dies: nobody closes its connections, and the address moves to the standby
    /// before that has been promoted.
    async fn fail_over(&self) -> Result<()> {
        let failover = self.options.failover.as_ref().context("there is no standby")?;
        let relay = self.relay(0)?;
        self.during_writes(relay, || {
            relay.redirect(failover.standby_port);
            relay.silence();
        })
        .await;
        let command = &failover.command;
        run_command(command).await.with_context(|| format!("the failover `{command}`"))
    }
}

/// The process goes on when this is dropped, so that a drill which breaks off can stop it.
struct Frozen(Pid);

impl Frozen {
    fn new(replica: &GatewayProcess) -> Result<Self> {
        let pid = replica.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let pid = pid.context("the replica has ended")?;
        Ok(kill_process(pid, Signal::STOP).map(|()| Self(pid))?)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}

async fn run_command(command: &str) -> Result<()> {
    // Its stdout is not ours to print, and a server that it starts would keep a pipe open.
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::null()).kill_on_drop(true);
    let status = timeout(COMMAND_LIMIT, shell.status()).await??;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

/// A replica that dies without being killed is a finding.
pub fn all_alive(replicas: &mut [GatewayProcess]) -> Result<()> {
    for (number, replica) in replicas.iter_mut().enumerate() {
        if let Some(status) = replica.exit_status()? {
            bail!(
                "replica {number} ended by itself ({status}): see {}",
                replica.log_path().display()
            );
        }
    }
    Ok(())
}
