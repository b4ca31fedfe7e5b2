//! The `Condition` element of a policy.

use super::context::{Key, Request, unknown_variable};
use crate::identity::{Identity, is_principal, split_principal};
use ipnet::IpNet;
use serde_json::Value;
use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::net::IpAddr;
use wildmatch::WildMatch;

/// One operator applied to one key.
#[derive(Clone, Debug)]
pub struct Condition {
    operator: String,
    key: String,
    known: Option<Key>,
    test: Test,
    negated: bool,
    /// The result for a request that does not have the key.
    pub when_absent: bool,
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Test {
    Equals,
    EqualsIgnoringCase,
    Like,
    Bool,
    InNetwork,
    Null,
    /// How the request's value may compare with the policy's.
    Number(&'static [Ordering]),
    Date(&'static [Ordering]),
    /// No key that we know holds bytes.
    Bytes,
}

impl Condition {
    /// The values, if the condition asks that `key` be one of them.
    pub fn values_of(&self, key: &str) -> Option<&[String]> {
        let asks = self.key.eq_ignore_ascii_case(key) && !self.negated && self.test != Test::Null;
        asks.then_some(&self.values)
    }

    pub fn read(operator: &str, key: String, values: Vec<Value>) -> Result<Self, String> {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let values: Vec<String> = values.into_iter().map(text).collect();
        let (quantifier, base) = operator.split_once(':').unwrap_or(("", operator));
        let if_exists = base.ends_with("IfExists");
        let base = base.trim_end_matches("IfExists");
        let unknown = || format!("there is no condition operator {operator:?}");
        let test = test_of(base).ok_or_else(unknown)?;
        let negated = base.contains("Not");
        let when_absent = match quantifier {
            "" if test == Test::Null => values.iter().any(|one| one.eq_ignore_ascii_case("true")),
            "" => if_exists || negated,
            "ForAllValues" => true,
            "ForAnyValue" => if_exists,
            _ => return Err(unknown()),
        };
        if let Some(bad) = values.iter().find(|v| test == Test::InNetwork && network(v).is_none()) {
            return Err(format!("{operator} needs addresses or CIDR ranges; got {bad:?}"));
        }
        let (operator, known) = (operator.into(), Key::named(&key));
        Ok(Self { operator, key, known, test, negated, when_absent, values })
    }

    /// The condition's key, if no call on this service has that key here.
    pub fn unknown_key(&self, service: &str) -> Option<&str> {
        self.known.is_none_or(|key| !key.occurs_in(service)).then_some(&self.key)
    }

    /// Why the comparison can never succeed, whatever value the key has.
    pub fn flaw(&self) -> Option<String> {
        let Self { operator, key, values, .. } = self;
        let is_flag = |text: &str| text.to_ascii_lowercase().parse::<bool>().is_ok();
        let fits = |value: &str| match (self.test, self.known) {
            (Test::Null, _) => is_flag(value),
            (_, None) => true,
            (
                Test::Bool,
                Some(Key::PrincipalIsService | Key::SecureTransport | Key::ViaService),
            ) => is_flag(value),
            (Test::Date(_), Some(Key::CurrentTime | Key::EpochTime)) => date(value).is_some(),
            (
                Test::Number(_),
                Some(
                    Key::EpochTime
                    | Key::PrincipalAccount
                    | Key::ResourceAccount
                    | Key::SourceAccount,
                ),
            ) => number(value).is_some(),
            (Test::InNetwork, Some(Key::SourceIp)) => true,
            (test, _) => matches!(test, Test::Equals | Test::EqualsIgnoringCase | Test::Like),
        };
        if values.is_empty() {
            return Some(format!("its condition on {key} has no value"));
        } else if let Some(name) = values.iter().find_map(|value| unknown_variable(value)) {
            return Some(format!("the variable ${{{name}}} has no value here"));
        }
        let misfit = values.iter().find(|value| !fits(value))?;
        Some(format!("{operator} cannot compare {key} with {misfit:?}"))
    }

    pub fn holds(&self, request: &Request) -> bool {
        let present = self.known.and_then(|key| Some((key, request.value_of(key)?)));
        let Some((key, actual)) = present else { return self.when_absent };
        let mut wanted = self.values.iter().filter_map(|value| request.expand(value));
        let matches = wanted.any(|it| {
            self.compare(&actual, &it) || self.is_other_spelling(request, key, &actual, &it)
        });
        matches != self.negated
    }

    fn compare(&self, actual: &str, wanted: &str) -> bool {
        match self.test {
            Test::Equals => wanted == actual,
            Test::EqualsIgnoringCase | Test::Bool => wanted.eq_ignore_ascii_case(actual),
            Test::Like => WildMatch::new(wanted).matches(actual),
            Test::InNetwork => (network(wanted).zip(actual.parse::<IpAddr>().ok()))
                .is_some_and(|(network, address)| network.contains(&address)),
            Test::Null => wanted.eq_ignore_ascii_case("false"),
            Test::Number(allowed) => (number(actual).zip(number(wanted)))
                .is_some_and(|(actual, wanted)| allowed.contains(&actual.total_cmp(&wanted))),
            Test::Date(allowed) => (date(actual).zip(date(wanted)))
                .is_some_and(|(actual, wanted)| allowed.contains(&actual.cmp(&wanted))),
            Test::Bytes => false,
        }
    }

    /// Whether `wanted` names the same thing as `actual` in another way. A policy from AWS has that
    /// account's id, region, partition and paths.
    fn is_other_spelling(&self, request: &Request, key: Key, actual: &str, wanted: &str) -> bool {
        let account = request.target.account;
        if !matches!(self.test, Test::Equals | Test::EqualsIgnoringCase | Test::Like) {
            return false;
        } else if let Some(target) = request.named_by(key) {
            let is_literal = self.test != Test::Like && wanted.contains(['*', '?']);
            return !is_literal && target.matches_arn(wanted);
        }

        match key {
            Key::PrincipalAccount | Key::ResourceAccount | Key::SourceAccount => {
                account.ids_of(actual).any(|id| self.compare(id, wanted))
            }
            Key::PrincipalArn if is_principal(wanted) && wanted.starts_with("arn:") => {
                account.are_one(split_principal(actual).0, split_principal(wanted).0)
                    && Identity::of(actual) == Identity::of(wanted)
            }
            Key::PrincipalArn => {
                let ((id, rest), partition) = (split_principal(actual), wanted.split(':').nth(1));
                let partition = partition.filter(|it| it.starts_with("aws")).unwrap_or("aws");
                let spelled = |id: &str| format!("arn:{partition}:iam::{id}:{rest}");
                account.ids_of(id).any(|id| self.compare(&spelled(id), wanted))
            }
            _ => false,
        }
    }
}

fn test_of(operator: &str) -> Option<Test> {
    let orderings = |comparison: &str| -> Option<&'static [Ordering]> {
        Some(match comparison {
            "Equals" | "NotEquals" => &[Equal],
            "LessThan" => &[Less],
            "LessThanEquals" => &[Less, Equal],
            "GreaterThan" => &[Greater],
            "GreaterThanEquals" => &[Greater, Equal],
            _ => return None,
        })
    };
    match operator {
        "StringEquals" | "StringNotEquals" => Some(Test::Equals),
        "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" => Some(Test::EqualsIgnoringCase),
        "StringLike" | "StringNotLike" | "ArnEquals" | "ArnNotEquals" | "ArnLike"
        | "ArnNotLike" => Some(Test::Like),
        "Bool" => Some(Test::Bool),
        "IpAddress" | "NotIpAddress" => Some(Test::InNetwork),
        "Null" => Some(Test::Null),
        "BinaryEquals" => Some(Test::Bytes),
        _ => match operator.strip_prefix("Numeric") {
            Some(comparison) => orderings(comparison).map(Test::Number),
            None => orderings(operator.strip_prefix("Date")?).map(Test::Date),
        },
    }
}

fn network(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Seconds since 1970, or ISO 8601 down to the month. With no offset, it is in UTC.
fn date(text: &str) -> Option<jiff::Timestamp> {
    let in_utc = |text: &str| jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    match text.parse() {
        Ok(seconds) => jiff::Timestamp::from_second(seconds).ok(),
        Err(_) => {
            text.parse().ok().or_else(|| in_utc(text)).or_else(|| in_utc(&format!("{text}-01")))
        }
    }
}
