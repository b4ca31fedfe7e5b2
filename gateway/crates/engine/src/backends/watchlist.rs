//! The resources of one backend on which a receive is waiting.

use parking_lot::Mutex;
use qferry_contract::Hints;
use std::collections::BTreeMap;
use std::sync::Arc;

pub trait Wake: Send + Sync {
    /// Says that a message may be ready.
    fn wake(&self);
}

#[derive(Default)]
pub struct Watchlist(Mutex<BTreeMap<String, Vec<Arc<dyn Wake>>>>);

impl Watchlist {
    pub fn add(&self, resource: &str, watcher: &Arc<dyn Wake>) {
        self.0.lock().entry(resource.into()).or_default().push(Arc::clone(watcher));
    }

    /// Undoes one `add`. The next task on a placement may start before the last has ended.
    pub fn remove(&self, resource: &str, watcher: &Arc<dyn Wake>) {
        let mut watched = self.0.lock();
        let Some(watchers) = watched.get_mut(resource) else { return };
        if let Some(position) = watchers.iter().position(|one| Arc::ptr_eq(one, watcher)) {
            watchers.swap_remove(position);
        }
        if watchers.is_empty() {
            watched.remove(resource);
        }
    }
}

impl Hints for Watchlist {
    fn watched(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }

    fn is_watched(&self, resource: &str) -> bool {
        self.0.lock().contains_key(resource)
    }

    fn wake(&self, resource: &str) {
        self.0.lock().get(resource).into_iter().flatten().for_each(|watcher| watcher.wake());
    }
}
