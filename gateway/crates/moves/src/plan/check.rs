//! Holding a plan against the estate as it is now, before anything is changed.

use super::file::{Entry, PlanFile};
use crate::decision::Action;
use crate::decision::{check_answers, decide};
use crate::estate::Estate;
use crate::rejection::{Rejection, Result, or_refusal};
use crate::request::Asked;
use crate::request::Wanted;
use crate::state::{AT_ONCE, MOST_MOVES, Moves};
use futures::{StreamExt, stream};
use qferry_rules::accounts::FullName;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Something in a plan that does not hold.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mismatch {
    /// The steps of its key in the file, such as `waves`, `0`, `queues`, `3`.
    pub key: Vec<String>,
    pub why: String,
}

impl Mismatch {
    fn of_entry((wave, position): (usize, usize), why: String) -> Self {
        Self {
            key: vec!["waves".into(), wave.to_string(), "queues".into(), position.to_string()],
            why,
        }
    }
}

/// A plan whose queues have been named as the gateway names them.
pub struct Resolved<'a> {
    file: &'a PlanFile,
    /// Each queue's wave and position in it.
    entries: BTreeMap<FullName, ((usize, usize), &'a Entry)>,
}

impl<'a> Resolved<'a> {
    pub fn new(moves: &Moves, file: &'a PlanFile) -> std::result::Result<Self, Vec<Mismatch>> {
        let (mut entries, mut mismatches) = (BTreeMap::new(), Vec::new());
        if let Err(why) = moves.catalog.router().backend(&file.to) {
            mismatches.push(Mismatch { key: vec!["to".into()], why });
        }
        for (wave, queues) in file.waves.iter().map(|it| &it.queues).enumerate() {
            if queues.len() > MOST_MOVES {
                let why = format!(
                    "at most {MOST_MOVES} queues move at once, and this wave has {}",
                    queues.len()
                );
                mismatches.push(Mismatch { key: vec!["waves".into(), wave.to_string()], why });
            }
            for (position, entry) in queues.iter().enumerate() {
                let at = (wave, position);
                let why = match moves.catalog.accounts.queue(&entry.queue) {
                    Err(error) => Some(error.message),
                    Ok(name) => entries.insert(name, (at, entry)).map(|((earlier, _), _)| {
                        format!("{} is in wave {} already", entry.queue, earlier + 1)
                    }),
                };
                mismatches.extend(why.map(|why| Mismatch::of_entry(at, why)));
            }
        }
        if mismatches.is_empty() { Ok(Self { file, entries }) } else { Err(mismatches) }
    }

    pub fn to(&self) -> &str {
        &self.file.to
    }

    pub fn names(&self) -> Vec<FullName> {
        self.entries.keys().cloned().collect()
    }

    pub(super) fn waves(&self) -> Vec<Wanted> {
        let mut waves = vec![Wanted::new(); self.file.waves.len()];
        for (name, ((wave, _), entry)) in &self.entries {
            let asked =
                Asked { profile: entry.profile.clone(), leave_triggers: entry.leave_triggers };
            waves.get_mut(*wave).map(|wave| wave.insert(name.clone(), asked));
        }
        waves
    }

    /// `progress` is told how many queues have been checked, and of how many.
    pub async fn mismatches(
        &self,
        moves: &Moves,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Vec<Mismatch>> {
        check_answers(moves, &self.file.to).await?;
        let estate = &Estate::new(moves, &self.file.to).await?;
        let check = |(name, (at, entry)): (&'_ FullName, &'_ ((usize, usize), &'a Entry))| {
            let (name, at, entry) = (name.clone(), *at, *entry);
            async move {
                let checked = or_refusal(self.check(moves, estate, &name, at.0, entry).await);
                checked.map(|it| it.err().map(|why| Mismatch::of_entry(at, why)))
            }
        };
        let checks: Vec<_> = self.entries.iter().map(check).collect();
        let (mut checks, mut mismatches) =
            (stream::iter(checks).buffered(AT_ONCE).enumerate(), Vec::new());
        while let Some((done, mismatch)) = checks.next().await {
            mismatches.extend(mismatch?);
            progress(done + 1, self.entries.len());
        }
        Ok(mismatches)
    }

    async fn check(
        &self,
        moves: &Moves,
        Estate { families, consumers, origins }: &Estate<'_>,
        name: &FullName,
        wave: usize,
        entry: &Entry,
    ) -> Result<()> {
        let (queue, to, from) = (moves.find(name).await?, &self.file.to, &entry.from);
        let refuse = |why: String| Err(Rejection::Refused(why));
        let backend = &queue.placement.backend;
        if backend != from && backend != to {
            return refuse(format!(
                "{name} is on {backend}, and the plan says {from}. Make the plan again"
            ));
        }
        let objection = match or_refusal(decide(moves, &queue, to, entry.profile.as_deref()).await)?
        {
            Ok(Action::Begin(target)) => {
                let at_aws =
                    if entry.leave_triggers { None } else { origins.dependants(&queue).await };
                consumers.objections(&queue, &target.card, at_aws.as_ref()).pop()
            }
            decided => decided.err(),
        };
        if let Some(why) = objection {
            return refuse(format!("{name} cannot move: {}", why.trim().replace("\n  ", "; ")));
        }
        for member in families.of(name).await? {
            let is_due =
                self.entries.get(&member).is_some_and(|((its_wave, _), _)| *its_wave <= wave);
            if !is_due && moves.find(&member).await?.placement.backend != *to {
                return refuse(format!(
                    "{member} has to move with {name}, so it must be in this wave or an earlier one"
                ));
            }
        }
        Ok(())
    }
}
