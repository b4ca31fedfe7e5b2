//! What `validate --online` finds in the control store: keys that would not open, flawed policies,
//! and settings that do not suit what is stored.

use crate::config::{Config, Inspection};
use crate::control;
use qferry_control::Preview;
use qferry_engine::keys::Vault;
use qferry_profiles::input::{Fault, Key};
use qferry_rules::accounts::Accounts;
use qferry_rules::names::Arn;
use qferry_rules::policy::{Policy, Target};

pub async fn faults(inspection: &Inspection, store: Key) -> anyhow::Result<Vec<Fault>> {
    let (config, mut faults) = (&inspection.config, Vec::new());
    let stored = control::preview(config).await?;
    faults.extend(unshared_topic_backend(config, stored.as_ref()).await?);
    let Some(stored) = stored else { return Ok(faults) };
    if config.control.is_none()
        && let Err(error) = control::check_is_current(config).await
    {
        faults.push(Fault::error(store.clone(), format!("{error:#}")));
    }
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

/// It is only a warning while there are no topics, since the gateway may not be meant to serve SNS.
async fn unshared_topic_backend(
    config: &Config,
    stored: Option<&Preview>,
) -> anyhow::Result<Option<Fault>> {
    let (name, backends) = (&config.sns.backend, config.all_backends());
    let is_embedded = backends.get(name).is_some_and(|it| it.settings().data_folder().is_some());
    if config.control.is_none() || !is_embedded {
        return Ok(None);
    }
    let has_topics = match stored {
        Some(stored) => stored.topic_count().await? > 0,
        None => false,
    };
    let message = format!(
        "with [control] set, no topic can be created on {name}, which is SQLite. Name a postgres backend"
    );
    let key = Key::of("sns").join("backend");
    Ok(Some(if has_topics { Fault::error(key, message) } else { Fault::warning(key, message) }))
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
