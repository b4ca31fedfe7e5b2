//! Repeats a batch call until each entry has been confirmed or rejected.

use crate::cluster::{Action, Failure};
use crate::draw::millis;
use crate::observer::span;
use crate::world::World;
use anyhow::{Result, ensure};
use qferry_checker::history::Outcome;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::sleep;

/// Even a last try that a paused replica makes late is within FIFO's five minutes of deduplication.
const RETRY_LIMIT: Duration = Duration::from_secs(200);

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub confirmed: bool,
    pub rejection: Option<String>,
    /// Tries that may have had their effect without saying so.
    pub uncertain_tries: u32,
}

impl Entry {
    pub fn outcome(&self) -> Outcome {
        match (self.confirmed, self.uncertain_tries) {
            (true, _) => Outcome::Confirmed,
            (false, 0) => Outcome::Rejected,
            (false, _) => Outcome::Uncertain,
        }
    }

    fn is_open(&self) -> bool {
        !self.confirmed && self.rejection.is_none()
    }

    fn note(&mut self, outcome: Result<(), Failure>) {
        match outcome {
            Ok(()) => self.confirmed = true,
            Err(Failure::NotSent) => {}
            Err(Failure::Uncertain(_)) => self.uncertain_tries += 1,
            Err(Failure::Rejected(why) | Failure::NoSuchQueue(why)) => self.rejection = Some(why),
        }
    }
}

pub fn outcomes(entries: &[Entry]) -> Vec<Outcome> {
    entries.iter().map(Entry::outcome).collect()
}

/// `request` puts the entries that are still open into a call.
pub async fn call(
    world: &World,
    action: Action,
    entries: Vec<Value>,
    request: impl Fn(Vec<Value>) -> Value,
) -> Result<Vec<Entry>> {
    let give_up = world.observer.now() + span(RETRY_LIMIT);
    let mut all: Vec<_> = entries.into_iter().map(|fields| (fields, Entry::default())).collect();
    loop {
        let mut open: Vec<_> = all.iter_mut().filter(|(_, entry)| entry.is_open()).collect();
        open.iter_mut().enumerate().for_each(|(at, it)| it.0["Id"] = json!(at.to_string()));
        let fields = open.iter().map(|(fields, _)| fields.clone()).collect();
        let answer = world.call(action, request(fields), Duration::ZERO).await;
        if let Err(failure) = &answer {
            tracing::info!("a client's {action:?} fails: {failure}");
        }
        for (fields, entry) in open {
            entry.note(
                answer.as_ref().map_err(Failure::clone).and_then(|it| find(it, &fields["Id"])),
            );
        }
        if all.iter().all(|(_, entry)| !entry.is_open()) {
            return Ok(all.into_iter().map(|(_, entry)| entry).collect());
        }
        ensure!(
            world.observer.now() < give_up,
            "{action:?} failed for {RETRY_LIMIT:?}: {answer:?}"
        );
        sleep(millis(50..=2_000)).await;
    }
}

/// What the answer says of one entry.
fn find(answer: &Value, id: &Value) -> Result<(), Failure> {
    let among = |list: &str| answer[list].as_array()?.iter().find(|entry| entry["Id"] == *id);
    match (among("Successful"), among("Failed")) {
        (Some(_), _) => Ok(()),
        (None, Some(failed)) if failed["SenderFault"] == true => {
            Err(Failure::Rejected(failed.to_string()))
        }
        (None, failed) => Err(Failure::Uncertain(json!(failed).to_string())),
    }
}
