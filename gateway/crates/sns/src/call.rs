//! What every action knows about its request, and whether its caller may make it.

use crate::state::Sns;
use qferry_access::Grant;
use qferry_control::records::TopicRecord;
use qferry_engine::topics::LiveTopic;
use qferry_rules::caller::Caller;
use qferry_rules::error::{Code, Result, invalid};
use qferry_rules::identity::split_principal;
use qferry_rules::names::split_arn_of;
use qferry_rules::policy::{Request, Target};
use qferry_rules::sns::topic::{check_topic_name, no_topic};
use std::sync::Arc;
use uuid::Uuid;

pub struct Call<'a> {
    pub sns: &'a Sns,
    pub caller: Caller,
    /// The action's name in rules and policies. A batch action has the name of its single form.
    pub permission: &'static str,
    /// What the links that are sent to a new subscriber start with.
    pub base_url: &'a str,
    /// The request's `X-Amzn-Trace-Id`.
    pub trace_header: Option<&'a str>,
}

impl Call<'_> {
    /// A call that came through the admin listener.
    pub fn by_operator<'a>(sns: &'a Sns, permission: &'static str) -> Call<'a> {
        Call {
            sns,
            caller: Caller::operator(),
            permission,
            base_url: &sns.own_url,
            trace_header: None,
        }
    }

    pub(crate) fn topic_name<'a>(&self, arn: Option<&'a str>) -> Result<&'a str> {
        let parts = arn.and_then(|arn| split_arn_of("sns", arn));
        let (account, name) = parts.ok_or_else(|| invalid("TopicArn must be a topic's ARN."))?;
        check_topic_name(name)?;
        self.sns.account().is_known_as(account).then_some(name).ok_or_else(no_topic)
    }

    /// Only a caller who could use the topic learns that it does not exist.
    pub(crate) fn admit_to<T: AsRef<LiveTopic>>(&self, name: &str, found: Option<T>) -> Result<T> {
        let policy = found.as_ref().and_then(|topic| topic.as_ref().settings.policy.as_ref());
        self.sns.context.access.authorize(&self.caller, self.permission, name, policy)?;
        found.ok_or_else(no_topic)
    }

    pub(crate) async fn topic_at(&self, arn: Option<&str>) -> Result<Arc<LiveTopic>> {
        let name = self.topic_name(arn)?;
        self.admit_to(name, self.sns.context.topics.fresh(name).await?)
    }

    /// Edits the topic's latest record, if the caller may make this call on it.
    pub(crate) async fn edit_topic<T>(
        &self,
        name: &str,
        edit: impl Fn(&LiveTopic, &mut TopicRecord) -> Result<T>,
    ) -> Result<T> {
        let change = |topic: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
            edit(self.admit_to(name, topic)?, record.as_mut().ok_or_else(no_topic)?)
        };
        self.sns.change_topic(name, change).await
    }

    fn decide_on_topic(
        &self,
        name: &str,
        topic: Option<&LiveTopic>,
        subscriber: Option<(&str, &str)>,
        grant: Grant,
    ) -> Result<()> {
        let target = Target::topic(self.sns.account(), name);
        let request = Request { caller: &self.caller, action: self.permission, target, subscriber };
        let policy = topic.and_then(|topic| topic.settings.policy.as_ref());
        self.sns.context.access.decide(&request, policy, grant)
    }

    pub(crate) fn authorize_subscriber(
        &self,
        name: &str,
        topic: Option<&LiveTopic>,
        protocol: &str,
        endpoint: &str,
    ) -> Result<()> {
        self.decide_on_topic(name, topic, Some((protocol, endpoint)), Grant::None)?;
        let permission = self.sns.destinations.kind(protocol).ok().and_then(|kind| kind.permission);
        let Some(action) = permission else { return Ok(()) };
        self.sns.context.access.authorize_outside(&self.caller, action, endpoint)
    }

    /// As on AWS, another account may act on the subscriptions that it made, and on no others.
    pub(crate) fn admit_to_subscription<'t>(
        &self,
        name: &str,
        topic: Option<&'t LiveTopic>,
        id: Uuid,
    ) -> Result<&'t LiveTopic> {
        let maker = topic.and_then(|topic| topic.subscription(id));
        let grant = match maker.map(|it| split_principal(&it.record.principal).0) {
            Some(maker) if self.caller.is_stranger_to(self.sns.account()) => {
                if Some(maker) != self.caller.account() {
                    return Err(Code::AccessDenied.because(format!(
                        "{} is not authorized to perform {} on another account's subscription.",
                        self.caller.principal, self.permission
                    )));
                }
                Grant::Implied
            }
            _ => Grant::None,
        };
        self.decide_on_topic(name, topic, None, grant)?;
        topic.ok_or_else(no_topic)
    }
}
