//! Importing a policy. Nothing is imported with less protection than it had, unless the operator
//! allows that.

use super::{Import, Item, Result, Stop};
use qferry_rules::attributes::AttributeMap;
use qferry_rules::policy::{Policy, Target};
use serde_json::Value;

/// The protection that a queue or a topic would lose here.
#[must_use]
pub struct Unenforceable(Vec<String>);

/// Removes from `attributes` whatever would not have the same effect here as at the origin, and
/// lists it in `item`.
pub fn keep_enforceable(
    target: Target,
    attributes: &mut AttributeMap,
    item: &mut Item,
) -> Unenforceable {
    let mut lost = Vec::new();
    if attributes.remove("DataProtectionPolicy").is_some() {
        lost.push("attribute DataProtectionPolicy: this gateway cannot apply one".into());
    }
    let parse = if target.service == "sns" { Policy::parse_for_topic } else { Policy::parse };
    match attributes.remove("Policy").map(|text| (parse(&text), text)) {
        None => {}
        Some((Err(why), _)) => lost.push(format!("attribute Policy: {why}")),
        Some((Ok(policy), text)) => {
            let flaws = policy.flaws(target);
            for flaw in &flaws {
                let list = if flaw.denies { &mut lost } else { &mut item.not_carried };
                list.push(format!("attribute Policy: {}", flaw.description));
            }
            let positions: Vec<_> = flaws.iter().map(|flaw| flaw.position).collect();
            let kept = if positions.is_empty() { Some(text) } else { without(&text, &positions) };
            let policy = kept.as_deref().and_then(|text| parse(text).ok());
            let keys = policy.iter().flat_map(|policy| policy.unknown_keys(target.service));
            item.notes.extend(
                keys.map(|key| {
                    format!("its policy has the key {key}, which counts as absent here")
                }),
            );
            attributes.extend(kept.map(|text| ("Policy".into(), text)));
        }
    }
    item.not_carried.extend(lost.iter().cloned());
    Unenforceable(lost)
}

/// `None` if no statement is left.
fn without(policy: &str, positions: &[usize]) -> Option<String> {
    let mut policy: Value = serde_json::from_str(policy).ok()?;
    let statements = policy.get_mut("Statement")?.as_array_mut()?;
    let mut all = 0..;
    statements.retain(|_| all.next().is_some_and(|position| !positions.contains(&position)));
    let is_empty = statements.is_empty();
    (!is_empty).then(|| policy.to_string())
}

impl Import<'_> {
    pub(super) fn consent_to(&self, Unenforceable(lost): Unenforceable) -> Result<()> {
        if lost.is_empty() || self.request.omit_unenforceable {
            return Ok(());
        }
        let lost: Vec<_> = lost.iter().map(|it| it.trim_end_matches('.')).collect();
        Err(Stop::Skip(format!(
            "{}. --omit-unenforceable imports it without that",
            lost.join("; ")
        )))
    }
}
