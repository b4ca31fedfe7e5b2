//! One copy of the attributes for queues that have the same. Most of an estate's queues do, and a
//! copy takes about a kilobyte.

use parking_lot::Mutex;
use qferry_rules::attributes::AttributeMap;
use std::collections::VecDeque;
use std::sync::Arc;

const REMEMBERED: usize = 16;

/// The sets that were asked for most recently come first.
#[derive(Default)]
pub(super) struct SharedAttributes(Mutex<VecDeque<Arc<AttributeMap>>>);

impl SharedAttributes {
    pub fn share(&self, own: Arc<AttributeMap>) -> Arc<AttributeMap> {
        let mut recent = self.0.lock();
        let position = recent.iter().position(|other| *other == own);
        let shared = position.and_then(|at| recent.remove(at)).unwrap_or(own);
        recent.push_front(Arc::clone(&shared));
        recent.truncate(REMEMBERED);
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_set_stays_shared_among_many_rare_ones() {
        let all = SharedAttributes::default();
        let of = |delay: usize| all.share(Arc::new([("Delay".into(), delay.to_string())].into()));
        let common = of(0);
        for rare in 1..100 {
            assert_eq!(of(rare)["Delay"], rare.to_string());
            assert!(Arc::ptr_eq(&of(0), &common));
        }
        assert_eq!(all.0.lock().len(), REMEMBERED);
    }
}
