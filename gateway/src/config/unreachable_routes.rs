//! Routes that can never match. A route is reachable if some queue name matches it and no earlier
//! one, so this searches for such a name, a character at a time, through all the patterns at once.

use super::model::Config;
use qferry_profiles::input::{Fault, Key};
use qferry_profiles::{Library, QueueType};
use qferry_rules::accounts::Account;
use qferry_rules::names::{check_queue_name, is_plain_name};
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use wildmatch::WildMatch;

const FIFO_SUFFIX: &str = ".fifo";
/// The search can be exponential. After this many steps, the route is assumed to be reachable.
const MAX_STEPS: usize = 500_000;

pub fn unreachable_routes(config: &Config, library: &Library) -> Vec<Fault> {
    let accounts = config.accounts();
    let faults = config.routes.iter().enumerate().filter_map(|(index, route)| {
        let card = route.profile.as_deref().and_then(|name| library.get(name));
        let (pattern, only) = (&route.pattern, card.map(|card| card.queue_type));
        let why = match (search(pattern, &[], only), card) {
            (Search::Nothing, Some(card)) if search(pattern, &[], None) != Search::Nothing => format!(
                "profile `{}` serves {} queues, and only a FIFO queue's name ends in {FIFO_SUFFIX}",
                card.name, card.queue_type
            ),
            (Search::Nothing, _) => format!(
                "a queue's name is up to 80 letters, digits, - and _, \
                 with {FIFO_SUFFIX} at the end of a FIFO queue's"
            ),
            (Search::Found(name), _) => {
    // A route is unreachable only if that is so in every account and region that it applies in.
    let shadowed_in = |account: &Arc<Account>| {
        // An empty pattern matches no name, and keeps the other routes' numbers.
        let earlier = config.routes[..index].iter().map(|it| if it.applies_in(account) { it.pattern.as_str() } else { "" });
        shadowing(pattern, &name, &earlier.collect::<Vec<_>>(), only)
    };
    let reasons = accounts.iter().filter(|it| route.applies_in(it)).map(shadowed_in);
    reasons.collect::<Option<Vec<_>>>()?.into_iter().next()?
}
            (Search::GaveUp, _) => return None,
        };
        let key = Key::of("routes").join(index).join("match");
        Some(Fault::error(key, format!("{pattern:?} can never match: {why}")))
    });
    faults.collect()
}

/// Says which earlier route shadows this one, if any does. If no earlier route matches `sample`,
/// one of this route's names, the full search is skipped.
fn shadowing(own: &str, sample: &str, earlier: &[&str], only: Option<QueueType>) -> Option<String> {
    let (index, first) =
        earlier.iter().enumerate().find(|(_, p)| WildMatch::new(p).matches(sample))?;
    let why = "the first match wins, and earlier routes take every such name";
    (search(own, earlier, only) == Search::Nothing)
        .then(|| format!("{why}, starting with routes[{index}], {first:?}"))
}

#[derive(Debug, PartialEq)]
enum Search {
    Found(String),
    Nothing,
    GaveUp,
}

/// What is left of each pattern that can still match. True marks the route's own.
type Remainders<'a> = BTreeSet<(bool, &'a str)>;

/// Looks for a name of the given type that matches `own` and none of `earlier`.
fn search(own: &str, earlier: &[&str], only: Option<QueueType>) -> Search {
    let start: Remainders<'_> = earlier.iter().map(|p| (false, *p)).chain([(true, own)]).collect();
    let endings = [(QueueType::Classic, ""), (QueueType::Fifo, FIFO_SUFFIX)];
    let endings = endings.iter().filter(|(of, _)| only.is_none_or(|only| only == *of));
    let mut pending = VecDeque::from([(String::new(), start)]);
    let (mut seen, mut steps) = (HashSet::new(), 0);
    while let Some((stem, state)) = pending.pop_front() {
        for next in worth_trying(&state) {
            steps += state.len();
            if steps > MAX_STEPS {
                return Search::GaveUp;
            }
            let (stem, state) = (format!("{stem}{next}"), advance(&state, next));
            if !is_plain_name(&stem) || is_lost(&state) || !seen.insert(state.clone()) {
                continue;
            }
            for (_, ending) in endings.clone() {
                let end = ending.chars().fold(state.clone(), |state, next| advance(&state, next));
                let name = format!("{stem}{ending}");
                if only_own_matches(&end) && check_queue_name(&name).is_ok() {
                    return Search::Found(name);
                }
            }
            pending.push_back((stem, state));
        }
    }
    Search::Nothing
}

/// The characters to try next: each that some pattern names there, and one that none does, since
/// all of those act alike.
fn worth_trying(state: &Remainders<'_>) -> Vec<char> {
    let named: HashSet<char> =
        state.iter().filter_map(|(_, rest)| rest.trim_start_matches('*').chars().next()).collect();
    let alphabet = ('!'..='~').rev().filter(|c| is_plain_name(c.encode_utf8(&mut [0; 4])));
    let (named, others): (Vec<_>, Vec<_>) = alphabet.partition(|c| named.contains(c));
    others.into_iter().take(1).chain(named).collect()
}

fn advance<'a>(state: &Remainders<'a>, next: char) -> Remainders<'a> {
    let moves = state.iter().flat_map(|&(own, rest)| {
        let stays = rest.starts_with('*').then_some(rest);
        let consumed = rest.trim_start_matches('*').strip_prefix([next, '?']);
        stays.into_iter().chain(consumed).map(move |rest| (own, rest))
    });
    moves.collect()
}

/// The route's own pattern has failed, or an earlier one will match whatever follows.
fn is_lost(state: &Remainders<'_>) -> bool {
    !state.iter().any(|(own, _)| *own) || state.contains(&(false, "*"))
}

fn only_own_matches(state: &Remainders<'_>) -> bool {
    let mut matched = state.iter().filter(|(_, rest)| rest.chars().all(|c| c == '*')).peekable();
    matched.peek().is_some() && matched.all(|(own, _)| *own)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn short_names() -> Vec<String> {
        let longer = |stems: &Vec<String>| {
            Some(
                stems
                    .iter()
                    .flat_map(|stem| ["a", "b", "x"].map(|c| format!("{stem}{c}")))
                    .collect(),
            )
        };
        let stems = std::iter::successors(Some(vec![String::new()]), longer).skip(1).take(4);
        stems.flatten().flat_map(|stem| [format!("{stem}.fifo"), stem]).collect()
    }

    proptest! {
        #[test]
        fn the_search_agrees_with_the_matcher_that_routes_use(
            own in "[ab*?]{1,4}(\\.fifo)?",
            earlier in prop::collection::vec("[ab*?]{1,4}(\\.fifo)?", 0..4),
        ) {
            let matches = |pattern: &str, name: &str| WildMatch::new(pattern).matches(name);
            let reaches = |name: &str| matches(&own, name) && !earlier.iter().any(|p| matches(p, name));
            match search(&own, &earlier.iter().map(String::as_str).collect::<Vec<_>>(), None) {
                Search::Found(name) => prop_assert!(reaches(&name), "{name}"),
                Search::Nothing => prop_assert_eq!(short_names().into_iter().find(|n| reaches(n)), None),
                Search::GaveUp => prop_assert!(false, "gave up on a small case"),
            }
        }
    }
}
