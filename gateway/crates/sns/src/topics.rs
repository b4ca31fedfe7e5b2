//! The actions on topics.

use crate::call::Call;
use crate::state::Sns;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use qferry_control::records::TopicRecord;
use qferry_delivery::notification::timestamp;
use qferry_engine::topics::LiveTopic;
use qferry_rules::accounts::FullName;
use qferry_rules::attributes::AttributeMap;
use qferry_rules::error::{ApiError, Code, Result, invalid, required};
use qferry_rules::params::{List, Map};
use qferry_rules::policy::{Edit, Target};
use qferry_rules::sns::attributes::{self, merge};
use qferry_rules::sns::topic::TopicSettings;
use qferry_rules::tags;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

const PAGE: usize = 100;

/// What `AddPermission` can grant. The default policy lists the first eight.
const GRANTABLE: [&str; 12] = [
    "GetTopicAttributes",
    "SetTopicAttributes",
    "AddPermission",
    "RemovePermission",
    "DeleteTopic",
    "Subscribe",
    "ListSubscriptionsByTopic",
    "Publish",
    "GetDataProtectionPolicy",
    "ListTagsForResource",
    "PutDataProtectionPolicy",
    "Receive",
];

/// The parameters of all these actions.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Request {
    name: Option<String>,
    #[serde(alias = "ResourceArn")]
    topic_arn: Option<String>,
    attributes: Map<String>,
    attribute_name: Option<String>,
    attribute_value: Option<String>,
    data_protection_policy: Option<String>,
    tags: List<Tag>,
    tag_keys: List<String>,
    label: Option<String>,
    #[serde(rename = "AWSAccountId")]
    accounts: List<String>,
    action_name: List<String>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

fn tags_of(given: List<Tag>) -> Result<BTreeMap<String, String>> {
    let count = given.0.len();
    let tags: BTreeMap<_, _> = given.0.into_iter().map(|tag| (tag.key, tag.value)).collect();
    (tags.len() == count).then_some(tags).ok_or_else(|| invalid("Two tags have the same key."))
}

fn check_tags(all: &BTreeMap<String, String>) -> Result<()> {
    let code =
        if all.len() > tags::MAX_TAGS { Code::SnsTooManyTags } else { Code::InvalidParameter };
    tags::check(all).map_err(|error| ApiError { code, ..error })
}

pub async fn create_topic(call: &Call<'_>, request: Request) -> Result<Value> {
    let (account, sns) = (call.own_account()?, call.sns);
    let name = account.topic(&required("Name", request.name)?)?;
    if request.data_protection_policy.is_some_and(|policy| !policy.is_empty()) {
        return Err(invalid("This gateway cannot apply a DataProtectionPolicy."));
    }
    let (given, tags) = (request.attributes.0, tags_of(request.tags)?);
    let existing = sns.context.topics.fresh(&name).await?;
    call.authorize(call.permission, &name, existing.as_deref())?;
    if !tags.is_empty() {
        call.authorize("sns:TagResource", &name, existing.as_deref())?;
    }
    if let Some(what) = create(sns, &name, &given, &tags).await? {
        return Err(invalid(format!("Topic already exists with different {what}.")));
    }
    Ok(json!({ "TopicArn": account.topic_arn(name.short()) }))
}

/// Creates a topic unless it exists, with no check of the caller. Names what differs if it does.
pub async fn create(
    sns: &Sns,
    name: &FullName,
    given: &AttributeMap,
    tags: &BTreeMap<String, String>,
) -> Result<Option<&'static str>> {
    let settings = TopicSettings::parse(name.short(), given)?;
    check_tags(tags)?;
    let difference = |topic: &LiveTopic| {
        let current = attributes_of(sns, topic);
        attributes::differ(given, &current)
            .then_some("attributes")
            .or((!tags.is_empty() && *tags != topic.record.tags).then_some("tags"))
    };
    if let Some(existing) = sns.context.topics.fresh(name).await? {
        return Ok(difference(&existing));
    }
    settings
        .policy
        .iter()
        .try_for_each(|it| it.admit(Target::topic(&sns.accounts().of(name), name.short())))?;
    let mut new = TopicRecord {
        name: name.clone(),
        version: Default::default(),
        revision: 0,
        placement: sns.context.topics.place_beside(None).await?,
        attributes: AttributeMap::new(),
        tags: tags.clone(),
        declared: None,
        archived_since: settings.archive_days.map(|_| sns.context.clock.now()),
        subscriptions: Vec::new(),
        moving: None,
        remembers_until: None,
    };
    merge(&mut new.attributes, given);
    let change = |existing: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        record.get_or_insert_with(|| new.clone());
        Ok(existing.and_then(difference))
    };
    sns.change_topic(name, change).await
}

pub async fn delete_topic(call: &Call<'_>, request: Request) -> Result<Value> {
    let name = &call.topic_name(request.topic_arn.as_deref())?;
    let change = |topic: Option<&LiveTopic>, record: &mut Option<TopicRecord>| match call
        .admit_to(name, topic)
    {
        Ok(topic) if topic.settings.archive_days.is_some() => Err(Code::SnsInvalidState
            .because("The topic has an archive: set its ArchivePolicy to {} first.")),
        Err(error) if error.code != Code::SnsNotFound => Err(error),
        _ => Ok(record.take().map(|_| Value::Null).unwrap_or_default()),
    };
    call.sns.change_topic(name, change).await
}

/// One page of `items`, which are sorted by their keys, and the token of the next.
pub(crate) fn page(
    token: Option<&str>,
    items: impl Iterator<Item = (String, Value)>,
) -> Result<(Vec<Value>, Option<String>)> {
    let after =
        BASE64.decode(token.unwrap_or_default()).ok().and_then(|it| String::from_utf8(it).ok());
    let after = after.ok_or_else(|| invalid("NextToken is not one that a listing gave."))?;
    let mut items = items.skip_while(|(key, _)| *key <= after);
    let (keys, page): (Vec<_>, Vec<_>) = items.by_ref().take(PAGE).unzip();
    Ok((page, items.next().and(keys.last()).map(|key| BASE64.encode(key))))
}

/// The topics that this caller's lists may show, in the order of their names.
pub(crate) async fn listable(call: &Call<'_>) -> Result<Vec<Arc<LiveTopic>>> {
    call.sns.context.topics.renew(true).await?;
    let account = call.own_account()?;
    let access = call.sns.context.access.load_full();
    let is_listable = access.listable(&call.caller, call.permission, account)?;
    let start = account.prefix("sns");
    let mut topics = call.sns.context.topics.in_memory();
    topics.retain(|topic| {
        topic.record.name.prefix() == start && is_listable(topic.record.name.short())
    });
    topics.sort_by(|a, b| a.record.name.cmp(&b.record.name));
    Ok(topics)
}

pub async fn list_topics(call: &Call<'_>, request: Request) -> Result<Value> {
    let topics = listable(call).await?.into_iter();
    let items =
        topics.map(|topic| (topic.record.name.short().into(), json!({ "TopicArn": topic.arn })));
    let (topics, next) = page(request.next_token.as_deref(), items)?;
    Ok(json!({ "Topics": topics, "NextToken": next }))
}

fn attributes_of(sns: &Sns, topic: &LiveTopic) -> AttributeMap {
    let (account, all) = (&topic.account.id, || topic.record.subscriptions.iter());
    let policy = json!({
        "Version": "2008-10-17",
        "Id": "__default_policy_ID",
        "Statement": [{
            "Sid": "__default_statement_ID",
            "Effect": "Allow",
            "Principal": { "AWS": "*" },
            "Action": GRANTABLE.iter().take(8).map(|action| format!("SNS:{action}")).collect::<Value>(),
            "Resource": topic.arn,
            "Condition": { "StringEquals": { "AWS:SourceOwner": account } },
        }],
    });
    let mut attributes = vec![
        ("TopicArn", topic.arn.clone()),
        ("Owner", account.clone()),
        ("Policy", policy.to_string()),
        ("DisplayName", String::new()),
        ("EffectiveDeliveryPolicy", topic.settings.delivery.describe(true)),
        ("SubscriptionsConfirmed", all().filter(|it| it.confirmed).count().to_string()),
        ("SubscriptionsPending", all().filter(|it| !it.confirmed && !it.left).count().to_string()),
        ("SubscriptionsDeleted", all().filter(|it| it.left).count().to_string()),
    ];
    attributes
        .extend(topic.settings.is_fifo().then(|| ("ContentBasedDeduplication", "false".into())));
    let oldest = sns.context.clock.now() - qferry_contract::seconds(topic.native.retention_seconds);
    let archived = topic.record.archived_since.map(|since| timestamp(since.max(oldest)));
    attributes.extend(archived.map(|since| ("BeginningArchiveTime", since)));
    let fixed = attributes.into_iter().map(|(name, value)| (name.to_owned(), value));
    fixed.chain(attributes::shown(&topic.record.attributes)).collect()
}

pub async fn get_topic_attributes(call: &Call<'_>, request: Request) -> Result<Value> {
    let topic = call.topic_at(request.topic_arn.as_deref()).await?;
    Ok(json!({ "Attributes": attributes_of(call.sns, &topic) }))
}

async fn set(
    call: &Call<'_>,
    topic: &FullName,
    name: &str,
    value: impl Fn(&LiveTopic) -> Result<String>,
) -> Result<Value> {
    let edit = |topic: &LiveTopic, record: &mut TopicRecord| {
        apply(call.sns, record, &[(name.into(), value(topic)?)].into()).map(|()| Value::Null)
    };
    call.edit_topic(topic, edit).await
}

/// Sets attributes, each of which has been checked by itself.
pub fn apply(sns: &Sns, record: &mut TopicRecord, changes: &AttributeMap) -> Result<()> {
    merge(&mut record.attributes, changes);
    let archive = TopicSettings::parse(record.name.short(), &record.attributes)?.archive_days;
    record.archived_since =
        archive.map(|_| record.archived_since.unwrap_or(sns.context.clock.now()));
    Ok(())
}

pub async fn set_topic_attributes(call: &Call<'_>, request: Request) -> Result<Value> {
    let name = required("AttributeName", request.attribute_name)?;
    let value = request.attribute_value.unwrap_or_default();
    let checked = |topic: &LiveTopic| {
        topic.settings.check_change(topic.target(), &name, &value).map(|()| value.clone())
    };
    set(call, &call.topic_name(request.topic_arn.as_deref())?, &name, checked).await
}

pub async fn remove_policy(call: &Call<'_>, topic: &FullName) -> Result<()> {
    set(call, topic, "Policy", |_| Ok(String::new())).await.map(drop)
}

async fn edit_policy(call: &Call<'_>, arn: Option<&str>, edit: Edit) -> Result<Value> {
    let policy =
        |topic: &LiveTopic| edit.applied_to(attributes_of(call.sns, topic).get("Policy"), "");
    set(call, &call.topic_name(arn)?, "Policy", policy).await
}

pub async fn add_permission(call: &Call<'_>, request: Request) -> Result<Value> {
    let (arn, label) =
        (required("TopicArn", request.topic_arn)?, required("Label", request.label)?);
    let grant =
        Edit::grant(label, &request.accounts.0, &request.action_name.0, ("SNS", &GRANTABLE), &arn)?;
    edit_policy(call, Some(&arn), grant).await
}

pub async fn remove_permission(call: &Call<'_>, request: Request) -> Result<Value> {
    edit_policy(call, request.topic_arn.as_deref(), Edit::Revoke(required("Label", request.label)?))
        .await
}

/// The actions on tags have another code for a topic that is missing.
fn as_resource(error: ApiError) -> ApiError {
    let code = if error.code == Code::SnsNotFound { Code::SnsResourceNotFound } else { error.code };
    ApiError { code, ..error }
}

async fn edit_tags(
    call: &Call<'_>,
    arn: Option<&str>,
    edit: impl Fn(&mut BTreeMap<String, String>),
) -> Result<Value> {
    let edit = |_: &LiveTopic, record: &mut TopicRecord| {
        edit(&mut record.tags);
        check_tags(&record.tags).map(|()| json!({}))
    };
    call.edit_topic(&call.topic_name(arn).map_err(as_resource)?, edit).await.map_err(as_resource)
}

pub async fn tag_resource(call: &Call<'_>, request: Request) -> Result<Value> {
    let added = tags_of(request.tags)?;
    edit_tags(call, request.topic_arn.as_deref(), |tags| tags.extend(added.clone())).await
}

pub async fn untag_resource(call: &Call<'_>, request: Request) -> Result<Value> {
    let removed = request.tag_keys.0;
    edit_tags(call, request.topic_arn.as_deref(), |tags| {
        tags.retain(|key, _| !removed.contains(key))
    })
    .await
}

pub async fn list_tags_for_resource(call: &Call<'_>, request: Request) -> Result<Value> {
    let topic = call.topic_at(request.topic_arn.as_deref()).await.map_err(as_resource)?;
    let tags = topic.record.tags.iter().map(|(key, value)| json!({ "Key": key, "Value": value }));
    Ok(json!({ "Tags": tags.collect::<Value>() }))
}
