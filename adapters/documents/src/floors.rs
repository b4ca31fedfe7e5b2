//! Where a claim's search can start.
//!
//! Firestore and Spanner keep deleted index entries for a while, and a search steps over each. The
//! front of a busy queue is nothing but those, so Google advises starting behind them.

use parking_lot::Mutex;
use qferry_contract::{Micros, seconds};
use std::collections::HashMap;

/// A write is due no earlier than it was made, less its way to the store and the difference
/// between two replicas' clocks. A search starts this much early.
const MARGIN: Micros = seconds(5);

/// How often a search starts at the very front, and so finds whatever the margin missed.
const WHOLE_SEARCH_PERIOD: Micros = seconds(10);

#[derive(Clone, Copy)]
struct Floor {
    due_above: Micros,
    searched_whole_at: Micros,
}

impl Floor {
    fn holds_at(self, now: Micros) -> bool {
        (0..WHOLE_SEARCH_PERIOD).contains(&(now - self.searched_whole_at))
    }
}

#[derive(Default)]
pub struct Floors(Mutex<HashMap<String, Floor>>);

impl Floors {
    /// Nothing in the queue is due at this time or earlier. `None` asks for a whole search.
    pub fn of(&self, queue: &str, now: Micros) -> Option<Micros> {
        self.0.lock().get(queue).filter(|floor| floor.holds_at(now)).map(|floor| floor.due_above)
    }

    /// Records a search that began at `began` and at the floor `from`, and what it found first.
    pub fn raise(&self, queue: &str, from: Option<Micros>, began: Micros, first: Option<Micros>) {
        let due_above = first.unwrap_or(began).min(began) - MARGIN;
        let mut floors = self.0.lock();
        if from.is_none() {
            floors.retain(|_, floor| floor.holds_at(began));
            floors.insert(queue.into(), Floor { due_above, searched_whole_at: began });
        } else if let Some(floor) = floors.get_mut(queue) {
            floor.due_above = due_above;
        }
    }
}
