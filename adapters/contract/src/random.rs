//! The one source of random numbers and ids, so that a simulation can replay them.

use rand::RngExt;
use rand::rngs::StdRng;
use std::cell::RefCell;
use uuid::{Builder, Uuid};

thread_local! {
    /// A cryptographically strong generator, with a seed that comes from the operating system.
    static GENERATOR: RefCell<StdRng> = RefCell::new(rand::make_rng());
}

/// Lends this thread's generator to `draw`, which must not call into this module itself.
pub fn with<T>(draw: impl FnOnce(&mut StdRng) -> T) -> T {
    GENERATOR.with_borrow_mut(draw)
}

/// A version 4 UUID.
pub fn id() -> Uuid {
    Builder::from_random_bytes(with(|rng| rng.random::<u128>()).to_le_bytes()).into_uuid()
}

/// Makes everything that this thread draws from now on follow from `seed`.
#[cfg(any(test, feature = "simulation"))]
pub fn seed_this_thread(seed: u64) {
    GENERATOR.set(rand::SeedableRng::seed_from_u64(seed));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids_of_a_new_thread(seed: Option<u64>) -> [Uuid; 2] {
        let draw = move || {
            seed.into_iter().for_each(seed_this_thread);
            [id(), id()]
        };
        std::thread::spawn(draw).join().unwrap()
    }

    #[test]
    fn ids_repeat_only_under_the_same_seed() {
        let [first, second] = ids_of_a_new_thread(Some(1));
        assert_eq!(first.get_version_num(), 4);
        assert_ne!(first, second);
        assert_eq!(ids_of_a_new_thread(Some(1)), [first, second]);
        assert_ne!(ids_of_a_new_thread(Some(2)), [first, second]);
        assert_ne!(ids_of_a_new_thread(None), ids_of_a_new_thread(None));
    }
}
