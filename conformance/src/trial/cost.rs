//! Roughly what one profile's trial costs, by the list prices on its card.

use qferry_profiles::Card;
use qferry_profiles::plan::{Charge, Plan};

// Generous figures for a run's cases. Their messages include those at each limit of size.
const CASE_MESSAGES: f64 = 1_000.0;
const LARGEST_MESSAGES: f64 = 30.0;
const USUAL_BYTES: f64 = 1_024.0;

/// A drill repeats some sends, and receives some messages several times.
const DRILL_FACTOR: f64 = 2.0;

/// Seconds in which a receive waits on an empty queue, over all queues and replicas.
const IDLE_SECONDS: f64 = 3_000.0;
const COUNT_POLLS: f64 = 500.0;

/// In US dollars, on the card's dearest plan and with no free allowance. What is paid by the month
/// whether or not a trial runs, such as a server, is left out.
pub fn usd(card: &Card, drill_messages: u32) -> f64 {
    let of_plan = |plan: &Plan| -> f64 {
        let of_charge = |it: &Charge| it.usd_for(it.allowance() + units(card, it, drill_messages));
        plan.charges.iter().map(of_charge).sum()
    };
    card.plans.iter().map(of_plan).fold(0.0, f64::max)
}

fn units(card: &Card, Charge { usage, .. }: &Charge, drill_messages: u32) -> f64 {
    let of_message = |bytes: f64| {
        let chunks = (bytes.max(usage.min_bytes as f64) / usage.chunk_bytes.max(1) as f64).ceil();
        usage.per_message + usage.per_chunk * chunks
    };
    (CASE_MESSAGES + DRILL_FACTOR * f64::from(drill_messages)) * of_message(USUAL_BYTES)
        + LARGEST_MESSAGES * of_message(card.size.encoded(card.size.max_message_bytes) as f64)
        + IDLE_SECONDS * usage.per_idle_second
        + COUNT_POLLS * usage.per_count_poll
}

#[cfg(test)]
mod tests {
    use super::*;
    use qferry_profiles::Library;

    #[test]
    fn calls_are_priced_and_what_is_paid_anyway_is_not() {
        let library = Library::built_in();
        let usd = |profile, messages| usd(library.find(profile).unwrap(), messages);
        // 3,030 messages of 15 reads, 7 writes and 5 deletes, and 8,000 further reads.
        let expected = (53_450.0 * 0.03 + 21_210.0 * 0.09 + 15_150.0 * 0.01) / 100_000.0;
        assert!((usd("firestore-fifo", 1_000) - expected).abs() < 1e-9);
        assert!(usd("aws-classic", 1_000) > 0.0, "the free allowance may have been spent");
        assert_eq!([usd("spanner-fifo", 1_000), usd("postgres-fifo", 1_000)], [0.0; 2]);
    }
}
