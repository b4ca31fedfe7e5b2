//! The changes that `AddPermission` and `RemovePermission` make to a policy.

use crate::error::{Result, invalid, missing};
use crate::names::{is_account_id, is_plain_name};
use serde_json::{Value, json};

/// A change to a policy's statements, by their label. Topics have the same.
pub enum Edit {
    Grant(Value),
    Revoke(String),
}

impl Edit {
    /// `service` is the prefix of the actions, and `grantable` lists those that can be granted.
    pub fn grant(
        label: String,
        accounts: &[String],
        actions: &[String],
        (service, grantable): (&str, &[&str]),
        arn: &str,
    ) -> Result<Self> {
        check(&label, accounts, actions, grantable)?;
        let partition = arn.split(':').nth(1).unwrap_or("aws");
        let principals = accounts.iter().map(|id| format!("arn:{partition}:iam::{id}:root"));
        Ok(Self::Grant(json!({
            "Sid": label,
            "Effect": "Allow",
            "Principal": { "AWS": one_or_many(principals) },
            "Action": one_or_many(actions.iter().map(|action| format!("{service}:{action}"))),
            "Resource": arn,
        })))
    }

    /// The new policy, or an empty text for none. One that is made here gets the id `id`.
    pub fn applied_to(&self, stored: Option<&String>, id: &str) -> Result<String> {
        let stored = stored.and_then(|text| serde_json::from_str(text).ok());
        let mut policy: serde_json::Map<String, Value> = stored.unwrap_or_else(|| {
            [("Version".into(), json!("2008-10-17")), ("Id".into(), json!(id))]
                .into_iter()
                .collect()
        });
        let mut statements = match policy.remove("Statement") {
            Some(Value::Array(statements)) => statements,
            single => single.into_iter().collect(),
        };
        match self {
            Self::Grant(new) if statements.iter().any(|one| one["Sid"] == new["Sid"]) => {
                return Err(invalid(format!("The policy already has the Label {}.", new["Sid"])));
            }
            Self::Grant(new) => statements.push(new.clone()),
            Self::Revoke(label) => {
                let position = statements.iter().position(|one| one["Sid"] == *label);
                let unknown = || invalid(format!("The policy has no Label {label:?}."));
                statements.remove(position.ok_or_else(unknown)?);
            }
        }
        if statements.is_empty() {
            return Ok(String::new());
        }
        policy.insert("Statement".into(), statements.into());
        Ok(Value::Object(policy).to_string())
    }
}

fn check(label: &str, accounts: &[String], actions: &[String], grantable: &[&str]) -> Result<()> {
    if !is_plain_name(label) {
        let rule = "1 to 80 letters, digits, hyphens or underscores";
        Err(invalid(format!("Label must be {rule}; got {label:?}.")))
    } else if accounts.is_empty() || actions.is_empty() {
        Err(missing(if accounts.is_empty() { "AWSAccountIds" } else { "Actions" }))
    } else if let Some(account) = accounts.iter().find(|id| !is_account_id(id)) {
        Err(invalid(format!("An account id is 12 digits; got {account:?}.")))
    } else if let Some(action) = actions.iter().find(|one| !grantable.contains(&one.as_str())) {
        Err(invalid(format!("Actions must be among {}; got {action:?}.", grantable.join(", "))))
    } else {
        Ok(())
    }
}

fn one_or_many(texts: impl Iterator<Item = String>) -> Value {
    let texts: Vec<String> = texts.collect();
    if let [only] = &texts[..] { json!(only) } else { json!(texts) }
}
