//! The actions on subscriptions.

use crate::call::Call;
use crate::publish::ask_to_confirm;
use crate::state::Sns;
use crate::topics::{listable, page};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use qferry_contract::seconds;
use qferry_control::records::{Confirmation, SubscriptionRecord, TopicRecord};
use qferry_delivery::notification::{SUBSCRIBED, UNSUBSCRIBED};
use qferry_delivery::{Kind, replay};
use qferry_engine::topics::{LiveSubscription, LiveTopic};
use qferry_rules::accounts::{Account, Accounts, FullName};
use qferry_rules::attributes::AttributeMap;
use qferry_rules::error::{ApiError, Code, Result, invalid, required};
use qferry_rules::params::Map;
use qferry_rules::sns::attributes::{self, flag, merge};
use qferry_rules::sns::topic::no_topic;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

const TOKEN_SECONDS: u32 = 2 * 86_400;

/// The parameters of all these actions.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Request {
    topic_arn: Option<String>,
    subscription_arn: Option<String>,
    protocol: Option<String>,
    endpoint: Option<String>,
    attributes: Map<String>,
    attribute_name: Option<String>,
    attribute_value: Option<String>,
    return_subscription_arn: Option<String>,
    token: Option<String>,
    authenticate_on_unsubscribe: Option<String>,
    next_token: Option<String>,
}

/// A subscription that is asked for.
pub struct Wanted {
    pub protocol: String,
    pub endpoint: String,
    pub attributes: AttributeMap,
    pub principal: String,
    pub base_url: String,
    pub is_declared: bool,
}

impl Wanted {
    /// One that no request made: it is declared, or imported.
    pub fn by_operator(
        sns: &Sns,
        owner: &Account,
        protocol: String,
        endpoint: String,
        attributes: AttributeMap,
    ) -> Self {
        let principal = owner.iam_arn("root");
        let base_url = sns.own_url.clone();
        Self { protocol, endpoint, attributes, principal, base_url, is_declared: false }
    }

    pub fn is(&self, accounts: &Accounts, record: &SubscriptionRecord) -> bool {
        record.delivers_to(accounts, &self.protocol, &self.endpoint)
    }
}

fn is_set(name: &str, given: Option<&str>) -> Result<bool> {
    given.map_or(Ok(false), |value| flag(name, value))
}

/// The queue that `arn` names, unless that is at home.
fn queue_elsewhere(sns: &Sns, arn: Option<&String>) -> Option<FullName> {
    sns.accounts().queue_in_arn(arn?).filter(|name| name.account_and_region().is_some())
}

fn no_subscription() -> ApiError {
    Code::SnsNotFound.because("Subscription does not exist")
}

fn new_confirmation(sns: &Sns) -> Confirmation {
    let expires_at = sns.context.clock.now() + seconds(TOKEN_SECONDS);
    Confirmation { token: hex::encode(rand::random::<[u8; 32]>()), expires_at }
}

impl Call<'_> {
    /// The topic's name, and the subscription's id.
    fn subscription_in(&self, arn: Option<&str>) -> Result<(FullName, Uuid)> {
        let parts = arn
            .and_then(|arn| arn.rsplit_once(':'))
            .and_then(|(topic, id)| Some((topic, id.parse().ok()?)));
        let (topic, id) =
            parts.ok_or_else(|| invalid("SubscriptionArn must be a subscription's ARN."))?;
        Ok((self.topic_name(Some(topic))?, id))
    }

    /// Edits the topic's latest record, if the caller may make this call on that subscription.
    async fn edit_subscription<T>(
        &self,
        name: &FullName,
        id: Uuid,
        edit: impl Fn(&LiveTopic, &mut TopicRecord) -> Result<T>,
    ) -> Result<T> {
        let change = |topic: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
            edit(
                self.admit_to_subscription(name, topic, id)?,
                record.as_mut().ok_or_else(no_topic)?,
            )
        };
        self.sns.change_topic(name, change).await
    }
}

pub async fn subscribe(call: &Call<'_>, request: Request) -> Result<Value> {
    let name = &call.topic_name(request.topic_arn.as_deref())?;
    let wanted = Wanted {
        protocol: required("Protocol", request.protocol)?,
        endpoint: required("Endpoint", request.endpoint)?,
        attributes: request.attributes.0,
        principal: call.caller.principal.clone(),
        base_url: call.base_url.into(),
        is_declared: false,
    };
    let topic = call.sns.context.topics.fresh(name).await?;
    call.authorize_subscriber(name, topic.as_deref(), &wanted.protocol, &wanted.endpoint)?;
    let topic = topic.ok_or_else(no_topic)?;
    let gives_arn = is_set("ReturnSubscriptionArn", request.return_subscription_arn.as_deref())?;
    let subscription = add(call.sns, &topic, &wanted).await?;
    let arn = format!("{}:{}", topic.arn, subscription.outbox.id);
    Ok(
        json!({ "SubscriptionArn": if gives_arn || subscription.confirmed { &arn } else { "pending confirmation" } }),
    )
}

/// Subscribes unless that was done, with no check of the caller. An unconfirmed one is asked again.
pub async fn add(sns: &Sns, topic: &LiveTopic, wanted: &Wanted) -> Result<SubscriptionRecord> {
    let Wanted { protocol, endpoint, attributes, .. } = wanted;
    let settings = sns.check_subscription(&topic.settings, protocol, endpoint, attributes)?;
    let is_same = |it: &SubscriptionRecord| wanted.is(sns.accounts(), it);
    let (confirmation, asks) =
        (new_confirmation(sns), sns.destinations.kind(protocol)?.needs_confirmation);
    let mut new = SubscriptionRecord {
        outbox: match topic.record.subscriptions.iter().find(|it| is_same(it)) {
            Some(existing) => existing.outbox.clone(),
            None => sns.context.topics.place_beside(Some(topic)).await?,
        },
        protocol: wanted.protocol.clone(),
        endpoint: wanted.endpoint.clone(),
        attributes: AttributeMap::new(),
        queue: queue_elsewhere(sns, Some(endpoint)),
        dead_letter_queue: queue_elsewhere(sns, settings.dead_letter_arn.as_ref()),
        principal: wanted.principal.clone(),
        base_url: wanted.base_url.clone(),
        confirmation: asks.then(|| confirmation.clone()),
        confirmed: !asks,
        authenticated: !asks,
        left: false,
        replay: replay::begin(&sns.context, topic, &settings)?,
        declared: wanted.is_declared.then(|| attributes.clone()),
        draining_since: None,
    };
    merge(&mut new.attributes, &wanted.attributes);
    let was_there = topic.subscription(new.outbox.id).is_some();
    let change = |_: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        let record = record.as_mut().filter(|it| it.placement.id == topic.record.placement.id);
        let all = &mut record.ok_or_else(no_topic)?.subscriptions;
        let Some(existing) = all.iter_mut().find(|it| is_same(it)) else {
            // The subscription was removed meanwhile, along with its outbox, so its record cannot
            // just be added again.
            if was_there {
                return Err(
                    Code::Unavailable.because("The subscription has just ended. Try again.")
                );
            }
            all.push(new.clone());
            return Ok(new.clone());
        };
        // A client who subscribes again takes over one whose declaration was removed.
        if existing.draining_since.take().is_some() {
            existing.declared = new.declared.clone();
        }
        if existing.left {
            *existing = SubscriptionRecord { outbox: existing.outbox.clone(), ..new.clone() };
        } else if differs(existing, &wanted.attributes) {
            return Err(invalid("Subscription already exists with different attributes."));
        } else if let Some(pending) = existing.confirmation.as_mut().filter(|_| !existing.confirmed)
        {
            pending.expires_at = confirmation.expires_at;
        }
        Ok(existing.clone())
    };
    let subscription = sns.change_topic(&topic.record.name, change).await?;
    if !subscription.confirmed {
        ask_to_confirm(sns, &topic.record.name, subscription.outbox.id, SUBSCRIBED).await?;
    }
    Ok(subscription)
}

/// Anyone may call this, since the token is the proof.
pub async fn confirm_subscription(call: &Call<'_>, request: Request) -> Result<Value> {
    let (name, token) =
        (&call.topic_name(request.topic_arn.as_deref())?, required("Token", request.token)?);
    let authenticated =
        is_set("AuthenticateOnUnsubscribe", request.authenticate_on_unsubscribe.as_deref())?;
    if authenticated && call.caller.is_following_a_link() {
        return Err(Code::AccessDenied.because("AuthenticateOnUnsubscribe needs a signed call."));
    }
    let is_valid = |it: &Confirmation| {
        verify_slices_are_equal(it.token.as_bytes(), token.as_bytes()).is_ok()
            && call.sns.context.clock.now() < it.expires_at
    };
    let change = |topic: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        let mut all = record.iter_mut().flat_map(|record| &mut record.subscriptions);
        let found = all.find(|it| it.confirmation.as_ref().is_some_and(is_valid));
        let (found, topic) =
            found.zip(topic).ok_or_else(|| invalid("Token is not valid, or has expired."))?;
        (found.confirmed, found.left) = (true, false);
        found.authenticated |= authenticated;
        Ok(json!({ "SubscriptionArn": format!("{}:{}", topic.arn, found.outbox.id) }))
    };
    call.sns.change_topic(name, change).await
}

pub async fn unsubscribe(call: &Call<'_>, request: Request) -> Result<Value> {
    let (ref name, id) = call.subscription_in(request.subscription_arn.as_deref())?;
    if call.caller.is_following_a_link() {
        return leave(call.sns, name, id).await.map(|()| Value::Null);
    }
    let remove = |_: &LiveTopic, record: &mut TopicRecord| {
        record.subscriptions.retain(|it| it.outbox.id != id);
        Ok(())
    };
    match call.edit_subscription(name, id, remove).await {
        Err(error) if error.code != Code::SnsNotFound => Err(error),
        _ => Ok(Value::Null),
    }
}

/// Handles an unsubscribe link. Anyone who saw a message can follow it, so the subscriber is told
/// and can undo it.
async fn leave(sns: &Sns, topic: &FullName, id: Uuid) -> Result<()> {
    let change = |_: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
        let mut all = record.iter_mut().flat_map(|record| &mut record.subscriptions);
        let Some(found) = all.find(|it| it.outbox.id == id && it.confirmed) else {
            return Ok(false);
        };
        if found.authenticated {
            return Err(Code::AccessDenied.because("Only a signed call can end this subscription."));
        }
        (found.confirmed, found.left, found.confirmation) =
            (false, true, Some(new_confirmation(sns)));
        Ok(true)
    };
    if sns.change_topic(topic, change).await? {
        ask_to_confirm(sns, topic, id, UNSUBSCRIBED).await?;
    }
    Ok(())
}

/// A password in a URL is not shown again.
fn shown_endpoint(record: &SubscriptionRecord) -> String {
    match url::Url::parse(&record.endpoint) {
        Ok(mut url) if url.password().is_some() => {
            url.set_password(Some("****")).map(|()| url.into()).unwrap_or_default()
        }
        _ => record.endpoint.clone(),
    }
}

fn listed(token: Option<&str>, topics: &[std::sync::Arc<LiveTopic>]) -> Result<Value> {
    let all = topics.iter().flat_map(|topic| topic.subscriptions.iter().map(move |it| (topic, it)));
    let items = all.filter(|(_, it)| !it.record.left).map(|(topic, it)| {
        let item = json!({
            "SubscriptionArn": if it.record.confirmed { &it.arn } else { "PendingConfirmation" },
            "Owner": topic.account.id, "TopicArn": topic.arn,
            "Protocol": it.record.protocol, "Endpoint": shown_endpoint(&it.record),
        });
        // A space sorts before every character of a name.
        (format!("{} {}", topic.record.name.short(), it.record.outbox.id), item)
    });
    page(token, items).map(|(items, next)| json!({ "Subscriptions": items, "NextToken": next }))
}

pub async fn list_subscriptions(call: &Call<'_>, request: Request) -> Result<Value> {
    listed(request.next_token.as_deref(), &listable(call).await?)
}

pub async fn list_subscriptions_by_topic(call: &Call<'_>, request: Request) -> Result<Value> {
    listed(request.next_token.as_deref(), &[call.topic_at(request.topic_arn.as_deref()).await?])
}

/// Only the attributes that were given are compared.
pub fn differs(record: &SubscriptionRecord, given: &AttributeMap) -> bool {
    attributes::differ(given, &record.attributes)
}

fn find(topic: &LiveTopic, id: Uuid) -> Result<&LiveSubscription> {
    topic.subscription(id).map(|it| &**it).filter(|it| !it.record.left).ok_or_else(no_subscription)
}

pub async fn get_subscription_attributes(call: &Call<'_>, request: Request) -> Result<Value> {
    let (ref name, id) = call.subscription_in(request.subscription_arn.as_deref())?;
    let topic = call.sns.context.topics.fresh(name).await?;
    let topic = call.admit_to_subscription(name, topic.as_deref(), id)?;
    let found @ LiveSubscription { record, arn, settings, .. } = find(topic, id)?;
    let has_policy =
        call.sns.destinations.kind(&record.protocol).is_ok_and(Kind::follows_delivery_policy);
    let delivery =
        has_policy.then(|| topic.settings.delivery.with(&settings.delivery).describe(false));
    let fixed = [
        ("SubscriptionArn", Some(arn.clone())),
        ("TopicArn", Some(topic.arn.clone())),
        ("Owner", Some(topic.account.id.clone())),
        ("Protocol", Some(record.protocol.clone())),
        ("Endpoint", Some(shown_endpoint(record))),
        ("SubscriptionPrincipal", Some(record.principal.clone())),
        ("PendingConfirmation", Some((!record.confirmed).to_string())),
        ("ConfirmationWasAuthenticated", Some(record.authenticated.to_string())),
        ("EffectiveDeliveryPolicy", delivery),
        ("ReplayStatus", replay::status(&call.sns.context, found).await?.map(String::from)),
    ];
    let mut attributes = attributes::shown(&record.attributes);
    attributes.entry("RawMessageDelivery".into()).or_insert("false".into());
    attributes.extend(fixed.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
    Ok(json!({ "Attributes": attributes }))
}

pub async fn set_subscription_attributes(call: &Call<'_>, request: Request) -> Result<Value> {
    let (ref topic, id) = call.subscription_in(request.subscription_arn.as_deref())?;
    let name = required("AttributeName", request.attribute_name)?;
    let changes: AttributeMap = [(name, request.attribute_value.unwrap_or_default())].into();
    let edit = |topic: &LiveTopic, record: &mut TopicRecord| {
        let mut all = record.subscriptions.iter_mut();
        let record = all.find(|it| it.outbox.id == id && !it.left).ok_or_else(no_subscription)?;
        apply(call.sns, topic, record, &changes).map(|()| Value::Null)
    };
    call.edit_subscription(topic, id, edit).await
}

/// Sets attributes, with no check of the caller.
pub fn apply(
    sns: &Sns,
    topic: &LiveTopic,
    record: &mut SubscriptionRecord,
    changes: &AttributeMap,
) -> Result<()> {
    record.attributes.extend(changes.clone());
    let SubscriptionRecord { protocol, endpoint, attributes, .. } = record;
    let settings = sns.check_subscription(&topic.settings, protocol, endpoint, attributes)?;
    merge(attributes, changes);
    if changes.contains_key("RedrivePolicy") {
        record.dead_letter_queue = queue_elsewhere(sns, settings.dead_letter_arn.as_ref());
    }
    if changes.contains_key("ReplayPolicy") {
        record.replay = replay::begin(&sns.context, topic, &settings)?;
    }
    Ok(())
}
