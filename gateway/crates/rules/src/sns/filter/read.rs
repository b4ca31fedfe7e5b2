//! Reading a filter policy, within AWS's limits.

use super::{Clause, Filter, Match, Test, lowered};
use serde_json::Value;
use std::collections::HashSet;
use std::ops::Bound;

const MAX_BYTES: usize = 256 << 10;
const MAX_KEYS: usize = 5;
const MAX_COMBINATIONS: usize = 150;

const MAX_WILDCARD_CHARS: usize = 256;

type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Attributes,
    Body,
    /// A pattern of Lambda's, which follows EventBridge.
    Event,
}

impl Filter {
    /// Reads one of Lambda's event patterns. Only its length limits those.
    pub(crate) fn of_event(pattern: &Value) -> Result<Self> {
        Self::read(pattern, Dialect::Event)
    }

    /// `None` for `{}`, which lets everything through. Only a policy on the body may be nested.
    pub fn parse(text: &str, on_body: bool) -> Result<Option<Self>> {
        if text.len() > MAX_BYTES {
            return Err(format!("it may have {MAX_BYTES} bytes, and has {}", text.len()));
        }
        let written: Value = serde_json::from_str(text).map_err(|why| why.to_string())?;
        if written.as_object().is_some_and(|members| members.is_empty()) {
            return Ok(None);
        }
        let filter =
            Self::read(&written, if on_body { Dialect::Body } else { Dialect::Attributes })?;
        match filter.size(1) {
            (keys, _) if keys > MAX_KEYS => {
                Err(format!("it may have {MAX_KEYS} keys, and has {keys}"))
            }
            (_, count) if count > MAX_COMBINATIONS => Err(format!(
                "it may have {MAX_COMBINATIONS} combinations of values, and has {count}"
            )),
            _ => Ok(Some(filter)),
        }
    }

    /// Limits the patterns in `anything-but` lists. A list counts as one combination, but each of
    /// its patterns costs time. A stored policy is not held to this.
    pub fn check_patterns(&self) -> Result<()> {
        match self.count(&|test| if let Test::AnythingBut(all) = test { all.len() } else { 0 }, 0) {
            ..=MAX_COMBINATIONS => Ok(()),
            count => Err(format!(
                "anything-but may have {MAX_COMBINATIONS} patterns in all, and has {count}"
            )),
        }
    }

    fn read(written: &Value, dialect: Dialect) -> Result<Self> {
        let members = written.as_object().filter(|members| !members.is_empty());
        let clause = |(key, value): (&String, &Value)| match value {
            Value::Array(items)
                if key == "$or" && items.len() > 1 && items.iter().all(is_branch) =>
            {
                items
                    .iter()
                    .map(|item| Self::read(item, dialect))
                    .collect::<Result<_>>()
                    .map(Clause::AnyOf)
            }
            Value::Array(items) if !items.is_empty() => {
                let tests = items.iter().map(|item| test(item, dialect)).collect::<Result<_>>();
                Ok(Clause::Leaf(key.clone(), tests.map_err(|why| format!("{key:?}: {why}"))?))
            }
            Value::Object(_) if dialect != Dialect::Attributes => {
                Ok(Clause::Nested(key.clone(), Self::read(value, dialect)?))
            }
            Value::Object(_) => {
                Err(format!("{key:?} is nested, which needs FilterPolicyScope=MessageBody"))
            }
            _ => Err(format!("{key:?} needs a list that is not empty")),
        };
        members
            .ok_or("it needs an object that is not empty")?
            .iter()
            .map(clause)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The most keys that one alternative has, and the combinations of all of them.
    fn size(&self, depth: usize) -> (usize, usize) {
        let sizes = self.0.iter().map(|clause| match clause {
            Clause::Leaf(_, tests) => (1, tests.len() * depth),
            Clause::Nested(_, filter) => filter.size(depth + 1),
            Clause::AnyOf(filters) => (filters.iter().map(|filter| filter.size(depth)))
                .fold((0, 0_usize), |sum, one| (sum.0.max(one.0), sum.1.saturating_add(one.1))),
        });
        sizes.fold((0, 1), |all, one| (all.0 + one.0, all.1.saturating_mul(one.1)))
    }
}

/// `$or` is an ordinary key if its list holds operators.
fn is_branch(item: &Value) -> bool {
    const OPERATORS: [&str; 8] = [
        "anything-but",
        "cidr",
        "equals-ignore-case",
        "exists",
        "numeric",
        "prefix",
        "suffix",
        "wildcard",
    ];
    item.as_object()
        .is_some_and(|members| !members.keys().any(|key| OPERATORS.contains(&key.as_str())))
}

fn operator(written: &Value) -> Result<(&str, &Value)> {
    let members = written.as_object().filter(|members| members.len() == 1);
    let only = members.and_then(|members| members.iter().next());
    only.map(|(name, operand)| (name.as_str(), operand))
        .ok_or("a test is a value, or an object with one operator".into())
}

fn test(written: &Value, dialect: Dialect) -> Result<Test> {
    if !written.is_object() && !written.is_array() {
        return exactly(written, dialect).map(Test::Any);
    }
    match operator(written)? {
        ("exists", operand) => {
            let test = if dialect == Dialect::Event { Test::Present } else { Test::Exists };
            operand.as_bool().map(test).ok_or("exists takes true or false".into())
        }
        ("anything-but", operand) => exclusions(operand, dialect).map(Test::AnythingBut),
        ("numeric", operand) => range(operand, dialect).map(Test::Any),
        ("cidr", operand) => {
            let range = operand.as_str().and_then(|text| text.parse().ok());
            range
                .map(|range| Test::Any(Match::Network(range)))
                .ok_or("cidr takes a range such as 10.0.0.0/24".into())
        }
        (name, operand) => on_text(name, operand).map(Test::Any),
    }
}

fn exactly(value: &Value, dialect: Dialect) -> Result<Match> {
    if !value.is_number() {
        return Ok(Match::Exactly(value.clone()));
    }
    number(value, dialect).map(|it| Match::Within(Bound::Included(it), Bound::Included(it)))
}

fn number(value: &Value, dialect: Dialect) -> Result<f64> {
    // Beyond 2^53, two whole numbers can be the same `f64`.
    let most = if dialect == Dialect::Event { 2_f64.powi(53) } else { 1e9 };
    let in_range = value.as_f64().filter(|number| number.abs() <= most);
    in_range.ok_or(format!("a number must be from -{most} to {most}"))
}

fn on_text(name: &str, operand: &Value) -> Result<Match> {
    let text = || operand.as_str().ok_or(format!("{name} takes a text"));
    Ok(match name {
        "prefix" => Match::Prefix(text()?.into()),
        "suffix" => Match::Suffix(text()?.into()),
        "equals-ignore-case" => Match::IgnoringCase(lowered(text()?).collect()),
        "wildcard" if text()?.len() <= MAX_WILDCARD_CHARS => {
            Match::Wildcard(text()?.split('*').map(Into::into).collect())
        }
        "wildcard" => return Err(format!("a wildcard may have {MAX_WILDCARD_CHARS} bytes")),
        _ => return Err(format!("there is no operator {name:?}")),
    })
}

fn exclusions(operand: &Value, dialect: Dialect) -> Result<Vec<Match>> {
    let (name, listed) = if operand.is_object() { operator(operand)? } else { ("", operand) };
    let listed = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
    if listed.is_empty() {
        return Err("anything-but takes a list that is not empty".into());
    } else if matches!(name, "prefix" | "suffix") && listed.iter().any(|value| value == "") {
        return Err(format!("anything-but with an empty {name} would let no text through"));
    } else if !name.is_empty() {
        return listed.iter().map(|value| on_text(name, value)).collect();
    }
    let (mut texts, mut numbers) = (HashSet::new(), Vec::new());
    for value in listed {
        match value {
            Value::String(text) => drop(texts.insert(text.clone())),
            Value::Number(_) => numbers.push(number(value, dialect)?),
            _ => return Err("anything-but takes texts or numbers".into()),
        }
    }
    numbers.sort_by(f64::total_cmp);
    Ok(vec![Match::Among(texts, numbers)])
}

fn range(operand: &Value, dialect: Dialect) -> Result<Match> {
    let bound = |sign: &Value, value: &Value| {
        let (sign, value) = (sign.as_str().unwrap_or_default().to_owned(), number(value, dialect)?);
        let bound =
            if sign.ends_with('=') { Bound::Included(value) } else { Bound::Excluded(value) };
        Result::Ok((sign, bound, value))
    };
    let words = operand.as_array().map_or(&[][..], Vec::as_slice);
    let bounds =
        words.chunks_exact(2).map(|pair| bound(&pair[0], &pair[1])).collect::<Result<Vec<_>>>()?;
    let bounds: Vec<_> =
        bounds.iter().map(|(sign, bound, value)| (sign.as_str(), *bound, *value)).collect();
    match (words.len(), &bounds[..]) {
        (2, [("=", only, _)]) => Ok(Match::Within(*only, *only)),
        (2, [(">" | ">=", low, _)]) => Ok(Match::Within(*low, Bound::Unbounded)),
        (2, [("<" | "<=", high, _)]) => Ok(Match::Within(Bound::Unbounded, *high)),
        (4, [(">" | ">=", low, least), ("<" | "<=", high, most)]) if least < most => {
            Ok(Match::Within(*low, *high))
        }
        _ => {
            Err("numeric takes one comparison, or a lower bound and then a greater upper one"
                .into())
        }
    }
}
