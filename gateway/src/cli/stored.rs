//! What `validate --online` finds in the control store: keys that would not open, and flawed policies.

use crate::config::Inspection;
use crate::control;
use qferry_engine::keys::Vault;
use qferry_profiles::input::{Fault, Key};
use qferry_rules::accounts::Accounts;
use qferry_rules::names::Arn;
use qferry_rules::policy::{Policy, Target};

pub async fn faults(inspection: &Inspection, store: Key) -> anyhow::Result<Vec<Fault>> {
    let (config, mut faults) = (&inspection.config, Vec::new());
    let Some(stored) = control::preview(config).await? else { return Ok(faults) };
    let encryption = Key::of("encryption");
    let opened =
        Vault::check(config.encryption.as_ref(), &stored.entries_with_prefix(Vault::PREFIX).await?);
    if let Some(error) = opened.err().filter(|_| inspection.is_sound(&encryption)) {
        faults.push(Fault::error(encryption, error.message));
    }
    let accounts = config.accounts();
    let policies =
        [("queue", stored.queue_policies().await?), ("topic", stored.topic_policies().await?)];
    for (noun, policies) in policies {
        for (name, text) in policies {
            // A topic's limits are the wider ones.
            let Ok(policy) = Policy::parse_for_topic(&text) else { continue };
            let target = if noun == "queue" { Target::queue } else { Target::topic };
            let account = accounts.of(&name);
            if let Some(arn) = unserved_arn(&accounts, &text) {
                let message = format!(
                    "the stored policy of {noun} {name} names {arn}, which matches nothing: [[accounts]] has regions compared, and that one is not served"
                );
                faults.push(Fault::warning(store.clone(), message));
            }
            for flaw in policy.flaws(target(&account, name.short())) {
                let effect = if flaw.denies { "denies what it may mean" } else { "grants nothing" };
                let message = format!(
                    "the stored policy of {noun} {name} has a flawed part, which {effect}: {}",
                    flaw.description
                );
                faults.push(Fault::warning(store.clone(), message));
            }
        }
    }
    Ok(faults)
}

/// An ARN in `policy` whose account is served, but not in the ARN's region.
fn unserved_arn<'a>(accounts: &Accounts, policy: &'a str) -> Option<&'a str> {
    policy.split('"').find(|text| {
        Arn::of("sqs", text).or(Arn::of("sns", text)).is_some_and(
            |Arn { region, account, .. }| {
                let is_served = |region| accounts.find(account, region).is_ok();
                !region.contains(['*', '?']) && is_served(None) && !is_served(Some(region))
            },
        )
    })
}
