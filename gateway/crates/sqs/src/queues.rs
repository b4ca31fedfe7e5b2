//! Creating, finding, listing and deleting queues.

use crate::call::Call;
use crate::settings;
use crate::state::Sqs;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use qferry_engine::catalog::Creation;
use qferry_engine::queue::LiveQueue;
use qferry_rules::accounts::FullName;
use qferry_rules::attributes::{AttributeMap, QueueAttributes};
use qferry_rules::encryption::{MANAGED, ManagedSse};
use qferry_rules::error::{Code, Result, invalid, required};
use qferry_rules::names::check_queue_name;
use qferry_rules::params::{Done, Int, Map, OnlyQueue, in_range};
use qferry_rules::tags;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_PAGE: u32 = 1000;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct CreateQueue {
    queue_name: Option<String>,
    attributes: Map<String>,
    #[serde(alias = "tags")]
    tags: Map<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct QueueUrl {
    queue_url: String,
}

pub async fn create_queue(call: &Call<'_>, request: CreateQueue) -> Result<QueueUrl> {
    let name = call.own_account()?.queue(&required("QueueName", request.queue_name)?)?;
    let (given, tags) = (request.attributes.0, request.tags.0);
    let existing = call.sqs.catalog.fresh(&name).await?;
    call.authorize(call.permission, &name, existing.as_deref())?;
    if !tags.is_empty() {
        call.authorize("TagQueue", &name, existing.as_deref())?;
    }
    let creation = match existing {
        Some(queue) => Creation::Existed(queue),
        None => {
            settings::authorize_redrive(call, &name, &given).await?;
            create(call.sqs, &name, &given, &tags).await?
        }
    };
    if let Creation::Existed(queue) = creation
        && let Some(attribute) = reconcile(call.sqs, &queue, &given).await?
    {
        let message = format!("{} exists, with another value of {attribute}.", name.short());
        return Err(Code::QueueNameExists.because(message));
    }
    Ok(QueueUrl { queue_url: call.url_of(&name) })
}

/// Creates a queue unless it exists, with no check of the caller.
pub async fn create(
    sqs: &Sqs,
    name: &FullName,
    given: &AttributeMap,
    tags: &BTreeMap<String, String>,
) -> Result<Creation> {
    let attributes = QueueAttributes::requested(name.short(), given)?;
    tags::check(tags)?;
    settings::check_references(sqs, name, &attributes, given).await?;
    sqs.catalog.create(name, &attributes, tags).await
}

/// For a create of a queue that exists: the first attribute that differs, if any. AWS encrypts by
/// default, so a request for encryption is no difference. It makes the queue sealed from now on.
pub async fn reconcile(
    sqs: &Sqs,
    queue: &LiveQueue,
    given: &AttributeMap,
) -> Result<Option<String>> {
    let mut given = given.clone();
    let is_open_question = queue.attributes.managed_sse == ManagedSse::ByDefault
        && !sqs.keys.has_managed_encryption(queue);
    let answer =
        AttributeMap::from_iter(is_open_question.then(|| given.remove_entry(MANAGED)).flatten());
    let asks_to_seal = queue.attributes.changed(&answer)?.managed_sse == ManagedSse::Asked;
    let difference = first_difference(&queue.attributes, &given)?;
    if is_open_question && asks_to_seal && difference.is_none() {
        sqs.catalog
            .update(queue, |current, record, _| settings::apply(current, record, &answer))
            .await?;
    }
    Ok(difference)
}

/// Only the attributes that were given are compared.
pub fn first_difference(current: &QueueAttributes, given: &AttributeMap) -> Result<Option<String>> {
    let mut given = given.clone();
    if let Some(fifo) = given.remove("FifoQueue")
        && !fifo.eq_ignore_ascii_case(&current.fifo.to_string())
    {
        return Err(invalid("A queue has FifoQueue=true exactly when its name ends in .fifo."));
    }
    let wanted = current.changed(&given)?;
    Ok(given.into_keys().find(|name| !wanted.agrees_with(current, name)))
}

#[derive(Deserialize)]
pub struct GetQueueUrl {
    #[serde(rename = "QueueName")]
    name: Option<String>,
    #[serde(rename = "QueueOwnerAWSAccountId")]
    owner: Option<String>,
}

pub async fn get_queue_url(call: &Call<'_>, request: GetQueueUrl) -> Result<QueueUrl> {
    let owner = request.owner.filter(|id| !id.is_empty());
    let name = call.name_in(owner.as_deref(), &required("QueueName", request.name)?)?;
    call.queue_named(&name).await?;
    Ok(QueueUrl { queue_url: call.url_of(&name) })
}

pub async fn delete_queue(call: &Call<'_>, request: OnlyQueue) -> Result<Done> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    call.sqs.catalog.delete(&queue).await.map(|()| Done {})
}

/// The request of both listing actions.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listing {
    queue_url: Option<String>,
    queue_name_prefix: Option<String>,
    max_results: Option<Int>,
    next_token: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct QueuePage {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    queue_urls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

/// AWS's model requires this list, empty or not, and spells it in lower case.
#[derive(Serialize)]
pub struct SourcePage {
    #[serde(rename = "queueUrls")]
    queue_urls: Vec<String>,
    #[serde(rename = "NextToken", skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

pub async fn list_queues(call: &Call<'_>, request: Listing) -> Result<QueuePage> {
    let account = call.own_account()?;
    let access = call.sqs.access.load_full();
    let is_listable = access.listable(&call.caller, call.permission, account)?;
    let (size, mut after) = request.page()?;
    let prefix = request.queue_name_prefix.as_deref().unwrap_or_default();
    let mut names = Vec::new();
    while names.len() <= size as usize && prefix.bytes().all(|byte| byte.is_ascii_graphic()) {
        let found =
            call.sqs.catalog.store.queue_names(account, prefix, &after, MAX_PAGE + 1).await?;
        let Some(last) = found.last() else { break };
        after = last.short().into();
        names.extend(found.into_iter().filter(|name| is_listable(name.short())));
    }
    Ok(request.fill(call, names, size))
}

pub async fn list_dead_letter_source_queues(
    call: &Call<'_>,
    request: Listing,
) -> Result<SourcePage> {
    let queue = call.queue_at(request.queue_url.as_deref()).await?;
    let (size, after) = request.page()?;
    let names = call.sqs.catalog.store.source_names(&queue.record.name, &after, size + 1).await?;
    let QueuePage { queue_urls, next_token } = request.fill(call, names, size);
    Ok(SourcePage { queue_urls, next_token })
}

impl Listing {
    /// The page's size, and the name that it follows.
    fn page(&self) -> Result<(u32, String)> {
        let size = in_range("MaxResults", self.max_results, 1..=MAX_PAGE)?.unwrap_or(MAX_PAGE);
        let Some(token) = self.next_token.as_deref().filter(|token| !token.is_empty()) else {
            return Ok((size, String::new()));
        };
        let name = BASE64.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let name = name.filter(|name| check_queue_name(name).is_ok());
        Ok((size, name.ok_or_else(|| invalid("NextToken is not one that a listing gave."))?))
    }

    /// As on AWS, only a caller who gave `MaxResults` is told that there is more.
    fn fill(&self, call: &Call, mut names: Vec<FullName>, size: u32) -> QueuePage {
        let more = names.len() > size as usize && self.max_results.is_some();
        names.truncate(size as usize);
        QueuePage {
            next_token: names.last().filter(|_| more).map(|name| BASE64.encode(name.short())),
            queue_urls: names.iter().map(|name| call.url_of(name)).collect(),
        }
    }
}
