//! Which queues move together.

use crate::rejection::{Rejection, Result};
use crate::state::Moves;
use parking_lot::Mutex;
use qferry_engine::queue::LiveQueue;
use qferry_profiles::card::DeadLetterMode;
use qferry_rules::accounts::FullName;
use std::collections::{HashMap, HashSet};

const LARGEST_FAMILY: usize = 100;

/// Finds the families of queues that are to move to one backend. It reads each queue's links once.
pub(crate) struct Families<'a> {
    moves: &'a Moves,
    to: &'a str,
    dead_letter_queues: HashSet<FullName>,
    links: Mutex<HashMap<FullName, Vec<FullName>>>,
}

impl<'a> Families<'a> {
    pub async fn new(moves: &'a Moves, to: &'a str) -> Result<Self> {
        let dead_letter_queues =
            moves.catalog.store.dead_letter_queue_names().await?.into_iter().collect();
        Ok(Self { moves, to, dead_letter_queues, links: Mutex::default() })
    }

    /// The queue, its dead-letter queues, and the queues that a broker dead-letters into any of those.
    pub async fn of(&self, name: &FullName) -> Result<Vec<FullName>> {
        let (mut family, mut next) = (vec![name.clone()], 0);
        while let Some(member) = family.get(next) {
            for related in self.links_of(member).await? {
                if family.len() > LARGEST_FAMILY {
                    break;
                } else if !family.contains(&related) {
                    family.push(related);
                }
            }
            if family.len() > LARGEST_FAMILY {
                return Err(Rejection::Refused(format!(
                    "More than {LARGEST_FAMILY} queues share dead-letter queues with {name}, and would \
                     have to move with it."
                )));
            }
            next += 1;
        }
        Ok(family)
    }

    async fn links_of(&self, member: &FullName) -> Result<Vec<FullName>> {
        if let Some(known) = self.links.lock().get(member) {
            return Ok(known.clone());
        }
        let (catalog, mut related) = (&self.moves.catalog, Vec::new());
        if let Some(target) = &self.moves.find(member).await?.record.dead_letter_queue {
            related.extend(catalog.fresh(target).await?.map(|_| target.clone()));
        }
        let sources = match self.dead_letter_queues.contains(member) {
            true => catalog.store.source_names(member, "", u32::MAX).await?,
            false => Vec::new(),
        };
        for source in sources {
            let is_native =
                |side: &LiveQueue| side.card.dead_letters.mode == DeadLetterMode::Native;
            let found = catalog.fresh(&source).await?;
            let must_follow = found
                .is_some_and(|it| it.placement.backend != self.to && it.sides().any(is_native));
            related.extend(must_follow.then_some(source));
            if related.len() > LARGEST_FAMILY {
                break;
            }
        }
        self.links.lock().insert(member.clone(), related.clone());
        Ok(related)
    }
}
