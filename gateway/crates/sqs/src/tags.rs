//! `TagQueue`, `UntagQueue` and `ListQueueTags`.

use crate::call::Call;
use qferry_control::records::QueueRecord;
use qferry_engine::queue::LiveQueue;
use qferry_rules::error::{Result, missing};
use qferry_rules::params::{Done, List, Map, OnlyQueue};
use qferry_rules::tags;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct ChangeTags {
    queue_url: Option<String>,
    tags: Map<String>,
    tag_keys: List<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Tags {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<String, String>,
}

pub async fn tag_queue(call: &Call<'_>, request: ChangeTags) -> Result<Done> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    if request.tags.0.is_empty() {
        return Err(missing("Tags"));
    }
    let add = |_: &LiveQueue, record: &mut QueueRecord, _| {
        record.tags.extend(request.tags.0.clone());
        tags::check(&record.tags)
    };
    call.sqs.catalog.update(&queue, add).await.map(|()| Done {})
}

pub async fn untag_queue(call: &Call<'_>, request: ChangeTags) -> Result<Done> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    if request.tag_keys.0.is_empty() {
        return Err(missing("TagKeys"));
    }
    let remove = |_: &LiveQueue, record: &mut QueueRecord, _| {
        record.tags.retain(|key, _| !request.tag_keys.0.contains(key));
        Ok(())
    };
    call.sqs.catalog.update(&queue, remove).await.map(|()| Done {})
}

pub async fn list_queue_tags(call: &Call<'_>, request: OnlyQueue) -> Result<Tags> {
    Ok(Tags { tags: call.queue_at(request.queue_url.as_deref()).await?.record.tags.clone() })
}
