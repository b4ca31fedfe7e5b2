//! The backends on a table: Firestore and Spanner on Google's emulators, and the table in memory.

mod bench;
mod calls;
mod costs;
mod faults;
mod interleavings;
mod watched;

use crate::trial::trial;
use bench::Bench;
use libtest_mimic::Trial;
use qferry_servers::Gcloud;

const KINDS: [(&str, Option<Gcloud>); 3] = [
    ("memory-table", None),
    ("firestore", Some(Gcloud::Firestore)),
    ("spanner", Some(Gcloud::Spanner)),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (kind, service) in KINDS {
        macro_rules! tests {
            ($($module:ident::$test:ident if $applies:expr,)*) => {$(
                if $applies {
                    let name = format!("{kind}::{}", stringify!($test));
                    let is_skipped = service.is_some_and(|it| it.skips(&name));
                    let test = async move || $module::$test(Bench::on(service).await).await;
                    trials.push(trial(name, test).with_ignored_flag(is_skipped));
                }
            )*};
        }
        let (in_memory, is_spanner) = (service.is_none(), service == Some(Gcloud::Spanner));
        tests! {
            interleavings::two_calls_end_as_if_one_had_come_first if true,
            costs::a_message_costs_what_its_card_says_whatever_the_backlog if true,
            calls::browsing_shows_each_message_once_and_claims_none if true,
            calls::a_change_of_scope_forgets_no_send_and_a_move_gets_them_all if in_memory,
            calls::the_largest_messages_are_dead_lettered_and_set_aside_whole if true,
            calls::the_sweep_leaves_nothing_of_a_queue if in_memory,
            calls::a_new_delay_reaches_more_messages_than_one_step_takes if in_memory,
            calls::a_message_that_is_stored_behind_the_search_is_still_found if in_memory,
            faults::a_commit_that_is_aborted_is_repeated if !in_memory,
            faults::a_commit_of_unknown_outcome_is_looked_up_and_never_doubled if !in_memory,
            faults::expired_sessions_and_precommit_tokens_lose_nothing if is_spanner,
        }
    }
    trials
}
