//! What every action knows about its request, and whether its caller may make it.

use crate::state::Sns;
use qferry_access::Grant;
use qferry_control::records::TopicRecord;
use qferry_engine::audit;
use qferry_engine::topics::LiveTopic;
use qferry_rules::accounts::{Account, FullName};
use qferry_rules::caller::Caller;
use qferry_rules::error::{Code, Result, invalid};
use qferry_rules::identity::split_principal;
use qferry_rules::names::Arn;
use qferry_rules::names::check_topic_name;
use qferry_rules::policy::{Request, Target};
use qferry_rules::sns::topic::no_topic;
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

    /// The account and the region of a call that names no topic.
    pub(crate) fn own_account(&self) -> Result<&Account> {
        Ok(self.caller.namespace(self.sns.accounts())?)
    }

    pub(crate) fn topic_name(&self, arn: Option<&str>) -> Result<FullName> {
        let arn = arn.and_then(|arn| Arn::of("sns", arn));
        let Arn { region, account, name } =
            arn.ok_or_else(|| invalid("TopicArn must be a topic's ARN."))?;
        check_topic_name(name)?;
        if let Some(signed) = self.caller.region.as_ref().filter(|signed| *signed != region) {
            return Err(invalid(format!(
                "TopicArn is in {region:?}, and the call is for {signed:?}."
            )));
        }
        let account = self.sns.accounts().find(account, Some(region)).map_err(|_| no_topic())?;
        account.topic(name).inspect(audit::note_topic)
    }

    pub(crate) fn authorize(
        &self,
        action: &str,
        name: &FullName,
        topic: Option<&LiveTopic>,
    ) -> Result<()> {
        audit::note_topic(name);
        let (account, policy) =
            (self.sns.accounts().of(name), topic.and_then(|it| it.settings.policy.as_ref()));
        self.sns.context.access.load().authorize(
            &self.caller,
            action,
            &account,
            name.short(),
            policy,
        )
    }

    /// Only a caller who could use the topic learns that it does not exist.
    pub(crate) fn admit_to<T: AsRef<LiveTopic>>(
        &self,
        name: &FullName,
        found: Option<T>,
    ) -> Result<T> {
        self.authorize(self.permission, name, found.as_ref().map(T::as_ref))?;
        found.ok_or_else(no_topic)
    }

    pub(crate) async fn topic_at(&self, arn: Option<&str>) -> Result<Arc<LiveTopic>> {
        let name = &self.topic_name(arn)?;
        self.admit_to(name, self.sns.context.topics.fresh(name).await?)
    }

    /// Edits the topic's latest record, if the caller may make this call on it.
    pub(crate) async fn edit_topic<T>(
        &self,
        name: &FullName,
        edit: impl Fn(&LiveTopic, &mut TopicRecord) -> Result<T>,
    ) -> Result<T> {
        let change = |topic: Option<&LiveTopic>, record: &mut Option<TopicRecord>| {
            edit(self.admit_to(name, topic)?, record.as_mut().ok_or_else(no_topic)?)
        };
        self.sns.change_topic(name, change).await
    }

    fn decide_on_topic(
        &self,
        name: &FullName,
        topic: Option<&LiveTopic>,
        subscriber: Option<(&str, &str)>,
        grant: Grant,
    ) -> Result<()> {
        let account = self.sns.accounts().of(name);
        let target = Target::topic(&account, name.short());
        let request = Request { caller: &self.caller, action: self.permission, target, subscriber };
        let policy = topic.and_then(|topic| topic.settings.policy.as_ref());
        self.sns.context.access.load().decide(&request, policy, grant)
    }

    pub(crate) fn authorize_subscriber(
        &self,
        name: &FullName,
        topic: Option<&LiveTopic>,
        protocol: &str,
        endpoint: &str,
    ) -> Result<()> {
        self.decide_on_topic(name, topic, Some((protocol, endpoint)), Grant::None)?;
        let permission = self.sns.destinations.kind(protocol).ok().and_then(|kind| kind.permission);
        let Some(action) = permission else { return Ok(()) };
        let access = self.sns.context.access.load();
        match self.sns.destinations.functions.with_arn(endpoint) {
            Some(declared) => declared.authorize_call(&access, &self.caller, endpoint),
            None => access.authorize_outside(&self.caller, action, endpoint),
        }
    }

    /// As on AWS, another account may act on the subscriptions that it made, and on no others.
    pub(crate) fn admit_to_subscription<'t>(
        &self,
        name: &FullName,
        topic: Option<&'t LiveTopic>,
        id: Uuid,
    ) -> Result<&'t LiveTopic> {
        let maker = topic.and_then(|topic| topic.subscription(id));
        let grant = match maker.map(|it| split_principal(&it.record.principal).0) {
            Some(maker) if self.caller.is_stranger_to(&self.sns.accounts().of(name)) => {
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
