//! `ReceiveRequestAttemptId`: a repeated FIFO receive gets the same messages and receipts.

use crate::markers::{Attempt, AttemptClaim, attempt_key};
use crate::{Group, Marker, Row, Scope, Tables, groups};
use qferry_contract::lease::DEDUP_WINDOW;
use qferry_contract::{Receive, Result, Verdict};
use std::collections::{BTreeMap, BTreeSet};

/// For each receive, its earlier attempt's messages, hidden afresh, if all of them are unchanged.
pub async fn repeat(
    tables: &mut impl Tables,
    scope: Scope,
    receives: &[Receive],
) -> Result<Vec<Vec<Row>>> {
    let mut assignments = vec![Vec::new(); receives.len()];
    let keys: Vec<Option<String>> =
        receives.iter().map(|receive| receive.attempt_id.as_deref().map(attempt_key)).collect();
    let wanted: Vec<&str> = keys.iter().flatten().map(String::as_str).collect();
    if wanted.is_empty() {
        return Ok(assignments);
    }
    let found = tables.markers(scope, &wanted).await?.into_iter();
    let attempts: BTreeMap<String, Attempt> =
        found.filter_map(|found| Some((found.key, Attempt::from_value(&found.value)?))).collect();
    if attempts.is_empty() {
        return Ok(assignments);
    }

    let (held, rows) = lock(tables, scope, &attempts).await?;
    for ((receive, key), assignment) in receives.iter().zip(&keys).zip(&mut assignments) {
        let Some(attempt) = key.as_ref().and_then(|key| attempts.get(key)) else { continue };
        let again = |claim: &AttemptClaim| {
            let mut row = rows.iter().find(|row| AttemptClaim::of(row) == *claim)?.clone();
            let verdict = row.lease.hide_for(scope.now, receive.visibility_seconds);
            (verdict == Verdict::Done).then_some(row)
        };
        *assignment = attempt.claims.iter().map(again).collect::<Option<_>>().unwrap_or_default();
    }
    let repeated: Vec<&Row> = assignments.iter().flatten().collect();
    tables.save_leases(scope, &repeated).await?;
    groups::refresh(tables, scope, &held, &BTreeSet::new()).await?;
    Ok(assignments)
}

async fn lock(
    tables: &mut impl Tables,
    scope: Scope,
    attempts: &BTreeMap<String, Attempt>,
) -> Result<(Vec<Group>, Vec<Row>)> {
    let claims: Vec<&AttemptClaim> = attempts.values().flat_map(|one| &one.claims).collect();
    let names: Vec<&str> = claims.iter().map(|claim| claim.group.as_str()).collect();
    let held = groups::lock(tables, scope, &names).await?;
    let keys: Vec<_> = claims.iter().map(|claim| claim.key()).collect();
    Ok((held, tables.lock_messages(scope, &keys).await?))
}

/// Remembers what each receive with an attempt id was given.
pub async fn remember(
    tables: &mut impl Tables,
    scope: Scope,
    receives: &[Receive],
    assignments: &[Vec<Row>],
) -> Result<()> {
    let mut markers = BTreeMap::new();
    for (receive, assignment) in
        receives.iter().zip(assignments).filter(|(_, assignment)| !assignment.is_empty())
    {
        let Some(key) = receive.attempt_id.as_deref().map(attempt_key) else { continue };
        let (value, expires_at) = (Attempt::value_of(assignment), scope.now + DEDUP_WINDOW);
        markers.insert(key.clone(), Marker { key, value, expires_at });
    }
    if markers.is_empty() {
        return Ok(());
    }
    let markers: Vec<Marker> = markers.into_values().collect();
    tables.replace_markers(scope, &markers).await
}
