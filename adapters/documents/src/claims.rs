//! A claim, in rounds: it tries again while it loses races to other replicas.

use crate::batches::ROUNDS;
use crate::claim_state::ClaimState;
use crate::floors::Floors;
use crate::place::Place;
use crate::{classic, dead_letters, fifo};
use parking_lot::Mutex;
use qferry_contract::{Claim, Claimed, Fifo, Micros, Result, seconds};
use std::collections::HashMap;

/// How long after a lost race a replica expects others to be claiming from that queue.
const CONTENDED_FOR: Micros = seconds(5);

/// The queues on which this replica has lately lost a race, and until when that counts.
#[derive(Default)]
pub struct Contention(Mutex<HashMap<String, Micros>>);

pub async fn claim(
    place: &Place<'_>,
    fifo: Option<Fifo>,
    claim: &Claim,
    contention: &Contention,
    floors: &Floors,
) -> Result<Claimed> {
    let queue = place.documents.name;
    let is_contended = contention.0.lock().get(queue).is_some_and(|until| place.now() < *until);
    let mut state = ClaimState::new(place, claim, floors, is_contended);
    fifo::replay(&mut state).await?;
    for _ in 0..ROUNDS {
        if state.unserved().0.is_empty() {
            break;
        }
        (state.lost, state.cleared) = (false, false);
        let round = match fifo {
            Some(fifo) => fifo::claim_round(&mut state, fifo).await,
            None => classic::claim_round(&mut state).await,
        };
        let moved = dead_letters::move_overdue(&mut state).await;
        state.failure = state.failure.take().or(round.and(moved).err());
        if state.lost {
            let (mut queues, now) = (contention.0.lock(), place.now());
            queues.retain(|_, until| now < *until);
            queues.insert(queue.into(), now + CONTENDED_FOR);
            state.is_contended = true;
        }
        if state.failure.is_some() || !(state.lost || state.cleared) {
            break;
        }
    }
    state.finish()
}
