//! What `validate --online` finds in the control store: keys that would not open, and flawed policies.

use crate::config::Inspection;
use crate::control;
use qferry_engine::keys::Vault;
use qferry_profiles::input::{Fault, Key};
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
    let account = config.account();
    let policies =
        [("queue", stored.queue_policies().await?), ("topic", stored.topic_policies().await?)];
    for (noun, policies) in policies {
        for (name, text) in policies {
            // A topic's limits are the wider ones.
            let Ok(policy) = Policy::parse_for_topic(&text) else { continue };
            let target = if noun == "queue" { Target::queue } else { Target::topic };
            for flaw in policy.flaws(target(&account, &name)) {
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
