//! A client of every replica, which carries on through kills and outages.

use super::balancer::Balancer;
use crate::lean::{BatchAnswer, Connection, Failure, Request};
use anyhow::{Context, Result, ensure};
use qferry_checker::history::Outcome;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// Even a retry that starts at the end of this is within the five minutes of FIFO deduplication.
const LONGEST_OUTAGE: Duration = Duration::from_secs(180);

pub struct Caller {
    balancer: Arc<Balancer>,
    connections: Vec<Connection>,
    turn: usize,
    failing_since: Option<Instant>,
}

/// How one entry of a batch ended.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub confirmed: bool,
    pub rejection: Option<String>,
    /// Tries that may have had their effect without saying so.
    pub uncertain_tries: u32,
}

impl Entry {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self { confirmed: true, .. } => Outcome::Confirmed,
            Self { uncertain_tries: 0, .. } => Outcome::Rejected,
            Self { .. } => Outcome::Uncertain,
        }
    }

    fn is_open(&self) -> bool {
        !self.confirmed && self.rejection.is_none()
    }
}

pub struct Batch {
    pub entries: Vec<Entry>,
    /// An answer failed some entries, so those may have taken effect after later ones.
    pub split: bool,
}

impl Caller {
    pub fn new(balancer: &Arc<Balancer>, first_turn: usize) -> Self {
        let connections = balancer.connections().collect();
        Self { balancer: Arc::clone(balancer), connections, turn: first_turn, failing_since: None }
    }

    /// Each call goes to the next replica, so a handle is used elsewhere than it was issued.
    /// The outer error is an outage that did not end.
    pub async fn call<T: DeserializeOwned>(
        &mut self,
        action: &'static str,
        request: &impl Request,
    ) -> Result<Result<T, Failure>> {
        self.turn = self.balancer.after(self.turn);
        let connection = self.connections.get_mut(self.turn).context("there is no replica")?;
        let answer = connection.call(action, request).await;
        match &answer {
            Ok(_) | Err(Failure::Rejected(..)) => self.failing_since = None,
            Err(failure) => {
                let since = *self.failing_since.get_or_insert_with(Instant::now);
                back_off(since).await.with_context(|| failure.to_string())?;
            }
        }
        Ok(answer)
    }

    /// Repeats a batch until each entry is confirmed or rejected. `request` is given the positions
    /// that are still open, and numbers its entries from 0.
    pub async fn batch<R: Request>(
        &mut self,
        action: &'static str,
        size: usize,
        request: impl Fn(&[usize]) -> R,
    ) -> Result<Batch> {
        let (mut entries, mut split) = (vec![Entry::default(); size], false);
        let began = Instant::now();
        loop {
            let open = entries.iter_mut().enumerate().filter(|(_, entry)| entry.is_open());
            let (positions, open): (Vec<usize>, Vec<&mut Entry>) = open.unzip();
            if open.is_empty() {
                return Ok(Batch { entries, split });
            }
            let answer = self.call::<BatchAnswer>(action, &request(&positions)).await?;
            for (number, entry) in open.into_iter().enumerate() {
                note(entry, number, &answer);
            }
            if answer.is_ok_and(|answer| answer.failed.iter().any(|entry| !entry.sender_fault)) {
                split = true;
                back_off(began).await.with_context(|| format!("entries of {action} fail"))?;
            }
        }
    }
}

fn note(entry: &mut Entry, number: usize, answer: &Result<BatchAnswer, Failure>) {
    match answer {
        Ok(answer) => match answer.failed.iter().find(|failed| failed.id.parse() == Ok(number)) {
            None => entry.confirmed = true,
            Some(failed) if failed.sender_fault => entry.rejection = Some(failed.code.clone()),
            Some(_) => entry.uncertain_tries += 1,
        },
        Err(Failure::NotSent(..)) => {}
        Err(Failure::Rejected(_, why)) => entry.rejection = Some(why.clone()),
        Err(Failure::Uncertain(..)) => entry.uncertain_tries += 1,
    }
}

async fn back_off(failing_since: Instant) -> Result<()> {
    let outage = failing_since.elapsed();
    ensure!(outage < LONGEST_OUTAGE, "the endpoint did not recover in {LONGEST_OUTAGE:?}");
    sleep((outage / 4).clamp(Duration::from_millis(5), Duration::from_millis(250))).await;
    Ok(())
}
