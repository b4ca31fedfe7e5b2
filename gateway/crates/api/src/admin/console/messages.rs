//! Looking at messages without claiming them.

use super::{Console, bad_request, parameter};
use crate::admin::{Answer, Json};
use axum::extract::{Path, State};
use http::Uri;
use qferry_contract::{Message, Micros};
use qferry_engine::audit;
use qferry_rules::content::AttributeValue;
use serde_json::{Map, Value, json};
use uuid::Uuid;

const PAGE_SIZE: usize = 20;

pub async fn list(
    State(console): State<Console>,
    Path(name): Path<String>,
    uri: Uri,
) -> Answer<Value> {
    let after = parameter(&uri, "after").map_or(Some((0, Uuid::nil())), |text| cursor(&text));
    let after = after.ok_or_else(|| bad_request("after must be the `next` of an earlier page."))?;
    let queue = console.queue(&name).await?;
    let backend = &queue.client.backend;
    let found = backend.call(true, |to| to.browse(&queue.native, after, PAGE_SIZE)).await?;
    tracing::info!(queue = name, count = found.len(), "the console showed messages");
    audit::note_messages(found.iter().map(|message| message.id));
    let mut messages = Vec::new();
    for message in &found {
        messages.push(show(&console, message).await);
    }
    let mut next = None;
    if let Some(last) = found.last() {
        let after = (last.sent_at, last.id);
        let further = backend.call(true, |to| to.browse(&queue.native, after, 1)).await?;
        next = further.first().map(|_| format!("{}_{}", last.sent_at, last.id));
    }
    Ok(Json(json!({ "messages": messages, "next": next })))
}

fn cursor(text: &str) -> Option<(Micros, Uuid)> {
    let (sent_at, id) = text.split_once('_')?;
    Some((sent_at.parse().ok()?, id.parse().ok()?))
}

async fn show(console: &Console, message: &Message) -> Value {
    let content = console.replica.secrets.keyring.open(&message.envelope).await;
    let unreadable = content.as_ref().err().map(ToString::to_string);
    let content = content.unwrap_or_default();
    let attributes: Map<_, _> = (content.attributes.into_iter())
        .map(|attribute| (attribute.name.clone(), json!(AttributeValue::from(attribute))))
        .collect();
    json!({
        "id": message.id,
        "sent_ms": message.sent_at / 1000,
        "receives": message.receives,
        "group": message.group,
        "dead_letter_source": message.dead_letter_source,
        "sender": content.sender_id,
        "body": content.body,
        "attributes": attributes,
        "unreadable": unreadable,
    })
}
