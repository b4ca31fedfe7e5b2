//! The seeds that every change must pass.

use qferry_sim::{run_seed, run_seeds, trace_seed};

#[test]
fn five_hundred_seeds_pass_and_meet_every_fault_and_feature() {
    let summary = run_seeds(0..500, |_| ());
    println!("{summary}");
    assert!(summary.failures.is_empty(), "some seeds failed");
    assert_eq!(summary.coverage.missing(), [""; 0], "these never occurred");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..30 {
        let first = trace_seed(seed);
        // A new thread has other hash keys, and none of this one's earlier runs behind it.
        let second = std::thread::spawn(move || trace_seed(seed)).join().unwrap();
        assert!(first.trace.contains("OPERATOR"), "seed {seed} has no trace");
        let difference = first.trace.lines().zip(second.trace.lines()).find(|(a, b)| a != b);
        assert_eq!(difference, None, "seed {seed}");
        assert_eq!(first.trace.len(), second.trace.len(), "seed {seed}");
        let untraced = run_seed(seed);
        assert_eq!((untraced.coverage, untraced.simulated), (first.coverage, first.simulated));
    }
}
