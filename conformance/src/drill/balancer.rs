//! Which replicas take calls, as a load balancer would know it.

use crate::lean::{Connection, Target};
use parking_lot::Mutex;
use std::sync::Arc;

#[derive(Default)]
pub struct Balancer {
    targets: Vec<Arc<Target>>,
    /// New calls avoid a frozen replica, so that the others have work while it holds its locks.
    frozen: Mutex<Vec<bool>>,
}

impl Balancer {
    pub fn new(targets: Vec<Arc<Target>>) -> Self {
        Self { frozen: Mutex::new(vec![false; targets.len()]), targets }
    }

    /// One for each replica.
    pub fn connections(&self) -> impl Iterator<Item = Connection> {
        self.targets.iter().map(Connection::new)
    }

    pub fn set_frozen(&self, replica: usize, frozen: bool) {
        if let Some(state) = self.frozen.lock().get_mut(replica) {
            *state = frozen;
        }
    }

    /// The next replica in turn, passing over a frozen one unless it is the only one.
    pub fn after(&self, last: usize) -> usize {
        let frozen = self.frozen.lock();
        let round = frozen.iter().enumerate().cycle().skip(last + 1).take(frozen.len());
        round.min_by_key(|(_, frozen)| **frozen).map_or(0, |(replica, _)| replica)
    }
}
