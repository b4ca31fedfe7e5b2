//! A native queue's encryption. SQS gets messages as plain text, so only its own key protects them.

use crate::backend::{Attributes, Aws};
use crate::resource::Resource;
use qferry_contract::{Error, ErrorKind, Queue, Result};

const KEY: &str = "KmsMasterKeyId";
const KEY_REUSE: &str = "KmsDataKeyReusePeriodSeconds";
const MANAGED: &str = "SqsManagedSseEnabled";

fn key_in(attributes: &Attributes) -> Option<&String> {
    attributes.get(KEY).filter(|key| !key.is_empty())
}

/// The attributes that give a native queue the key of `queue`, if that has one.
pub fn key_attributes(queue: &Queue) -> Attributes {
    let named = [KEY, KEY_REUSE].into_iter().filter(|_| key_in(&queue.attributes).is_some());
    named.filter_map(|name| Some((name.into(), queue.attributes.get(name)?.clone()))).collect()
}

/// Refuses to begin on an adopted queue whose key is not the one that clients are shown.
pub fn check_adopted(resource: &Resource, queue: &Queue, current: &Attributes) -> Result<()> {
    match key_in(&queue.attributes) {
        Some(key) if queue.revision == 1 && key_in(current) != Some(key) => Err(Error::new(
            ErrorKind::Refused,
            format!("give the SQS queue {} the {KEY} {key} first", resource.name),
        )),
        _ => Ok(()),
    }
}

impl Aws {
    /// What an owned queue's encryption should be. A key that was not set through qferry is never
    /// taken away, so the key-value store records the last one that was.
    pub(crate) async fn encryption_for(
        &self,
        resource: &Resource<'_>,
        queue: &Queue,
        current: &Attributes,
    ) -> Result<Attributes> {
        let (wanted, present) = (key_in(&queue.attributes), key_in(current));
        let mut changes = key_attributes(queue);
        if wanted.is_some() || present.is_some() {
            let entry = format!("aws-key/{}", resource.placement);
            let key_values = &self.host.key_values;
            let ours = key_values.read(std::slice::from_ref(&entry)).await?.pop().flatten();
            match wanted {
                Some(key) if ours.as_ref() == Some(key) => return Ok(changes),
                Some(key) => {
                    return key_values.swap(&entry, ours.as_deref(), key).await.map(|_| changes);
                }
                None if ours.as_ref() == present => changes.insert(KEY.into(), String::new()),
                None => return Ok(changes),
            };
        }
        let is =
            |of: &Attributes, flag| of.get(MANAGED).is_some_and(|it| it.eq_ignore_ascii_case(flag));
        if is(&queue.attributes, "true") && is(current, "false") {
            changes.insert(MANAGED.into(), "true".into());
        }
        Ok(changes)
    }
}
