//! Filter policies: read once into a tree, and matched against JSON.
//!
//! One test takes time in proportion to the message, whatever its pattern or its list of values.

mod read;
mod subject;
#[cfg(test)]
mod tests;

pub use subject::{attributes_as_json, body_as_json};

use ipnet::IpNet;
use serde_json::Value;
use std::borrow::Cow;
use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::{Bound, RangeBounds};
use subject::values_at;

#[derive(Clone, Debug)]
pub struct Filter(Vec<Clause>);

#[derive(Clone, Debug)]
enum Clause {
    Leaf(String, Vec<Test>),
    Nested(String, Filter),
    AnyOf(Vec<Filter>),
}

#[derive(Clone, Debug)]
enum Test {
    /// Whether there is a value other than null and the empty text.
    Exists(bool),
    /// Whether there is any value.
    Present(bool),
    Any(Match),
    AnythingBut(Vec<Match>),
}

#[derive(Clone, Debug)]
enum Match {
    /// A text, a boolean or null.
    Exactly(Value),
    /// One of these texts, or of these numbers, which are sorted.
    Among(HashSet<String>, Vec<f64>),
    Prefix(String),
    Suffix(String),
    /// In lower case.
    IgnoringCase(String),
    /// The texts between the stars.
    Wildcard(Vec<String>),
    Within(Bound<f64>, Bound<f64>),
    Network(IpNet),
}

impl Filter {
    /// As on AWS, a message with no attributes, or a body that is no JSON object, matches no filter.
    pub fn admits(&self, subject: &Value) -> bool {
        subject.as_object().is_some_and(|members| !members.is_empty()) && self.holds(subject, "")
    }

    /// About how many times matching may go through the message.
    pub fn weight(&self) -> usize {
        self.count(&|test| if let Test::AnythingBut(all) = test { all.len() } else { 1 }, 1)
    }

    /// The sum of `of_test` over all tests, and of `of_key` over all keys.
    fn count(&self, of_test: &dyn Fn(&Test) -> usize, of_key: usize) -> usize {
        let of_clause = |clause: &Clause| match clause {
            Clause::Leaf(_, tests) => of_key + tests.iter().map(of_test).sum::<usize>(),
            Clause::Nested(_, filter) => of_key + filter.count(of_test, of_key),
            Clause::AnyOf(filters) => filters.iter().map(|it| it.count(of_test, of_key)).sum(),
        };
        self.0.iter().map(of_clause).sum()
    }

    /// `prefix` goes before each key. It is empty, or ends in a dot.
    fn holds(&self, object: &Value, prefix: &str) -> bool {
        let found = |key: &str, are_objects: bool| {
            let path =
                if prefix.is_empty() { Cow::Borrowed(key) } else { [prefix, key].concat().into() };
            let mut values = Vec::new();
            values_at(object, Some(&path), &mut values);
            values.retain(|value| value.is_object() == are_objects);
            values
        };
        self.0.iter().all(|clause| match clause {
            Clause::AnyOf(filters) => filters.iter().any(|filter| filter.holds(object, prefix)),
            Clause::Leaf(key, tests) => {
                let values = found(key, false);
                tests.iter().any(|test| test.holds(&values))
            }
            Clause::Nested(key, filter) => match &found(key, true)[..] {
                // The inner keys are looked up from this object, so that a member named "key.inner"
                // matches too.
                [] | [_] => filter.holds(object, &[prefix, key, "."].concat()),
                // One element of an array must meet all of the nested policy.
                several => several.iter().any(|one| filter.holds(one, "")),
            },
        })
    }
}

impl Test {
    fn holds(&self, values: &[&Value]) -> bool {
        match self {
            Self::Exists(wanted) => {
                values.iter().any(|value| !value.is_null() && *value != "") == *wanted
            }
            Self::Present(wanted) => values.is_empty() != *wanted,
            Self::Any(one) => values.iter().any(|value| one.holds(value)),
            Self::AnythingBut(all) => {
                values.iter().any(|value| !all.iter().any(|one| one.holds(value)))
            }
        }
    }
}

impl Match {
    fn holds(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Exactly(wanted), _) => wanted == value,
            (Self::Among(texts, _), Value::String(text)) => texts.contains(text),
            (Self::Among(_, numbers), _) => value.as_f64().is_some_and(|it| {
                numbers.get(numbers.partition_point(|listed| *listed < it)) == Some(&it)
            }),
            (Self::Prefix(start), Value::String(text)) => text.starts_with(start),
            (Self::Suffix(end), Value::String(text)) => text.ends_with(end),
            (Self::IgnoringCase(lower), Value::String(text)) => lowered(text).eq(lower.chars()),
            (Self::Wildcard(pieces), Value::String(text)) => has_in_order(text, pieces).is_some(),
            (Self::Network(range), Value::String(text)) => {
                text.parse().is_ok_and(|it: IpAddr| range.contains(&it))
            }
            (Self::Within(low, high), _) => {
                value.as_f64().is_some_and(|it| (*low, *high).contains(&it))
            }
            _ => false,
        }
    }
}

/// Greek's small sigma has a second form, for the end of a word.
fn lowered(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_lowercase).map(|it| if it == 'ς' { 'σ' } else { it })
}

/// Taking the first place where each piece occurs never spoils a match, so nothing is tried twice.
fn has_in_order(text: &str, pieces: &[String]) -> Option<()> {
    let [first, middle @ .., last] = pieces else {
        return (*pieces.first()? == text).then_some(());
    };
    let between = text.strip_prefix(first.as_str())?.strip_suffix(last.as_str())?;
    middle
        .iter()
        .try_fold(between, |rest, piece| Some(rest.split_once(piece.as_str())?.1))
        .map(drop)
}
