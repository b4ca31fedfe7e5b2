//! What one record holds. It has no field that could take a body or a secret.

use qferry_contract::random;
use qferry_rules::caller::Caller;
use serde::Serialize;
use std::net::IpAddr;
use uuid::Uuid;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Service {
    #[serde(rename = "sqs.amazonaws.com")]
    Sqs,
    #[serde(rename = "sns.amazonaws.com")]
    Sns,
    #[serde(rename = "sts.amazonaws.com")]
    Sts,
    #[serde(rename = "lambda.amazonaws.com")]
    Lambda,
    #[serde(rename = "monitoring.amazonaws.com")]
    CloudWatch,

    /// The admin listener and the configuration.
    #[serde(rename = "qferry")]
    Gateway,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum Identity<'a> {
    #[serde(rename = "IAMUser")]
    Key {
        arn: &'a str,
        account_id: &'a str,
        access_key_id: &'a str,
    },
    AssumedRole {
        arn: &'a str,
        account_id: &'a str,
        principal_id: &'a str,
    },
    /// A caller who needed no signature: the gateway has no credentials, or they followed a link.
    Anonymous,
    /// A caller who failed to authenticate, with the configured key that they named, if any.
    Unknown {
        #[serde(skip_serializing_if = "Option::is_none")]
        access_key_id: Option<&'a str>,
    },
    Operator,
    /// An operator who gave `admin_read_token`.
    ReadOnlyOperator,
    /// The gateway itself, following its configuration or a redrive policy.
    Gateway,
}

impl<'a> Identity<'a> {
    pub fn of(caller: &'a Caller) -> Self {
        let (arn, account_id) = (&caller.principal, caller.account().unwrap_or_default());
        match (&caller.key_id, &caller.role) {
            _ if caller.is_operator => Self::Operator,
            (Some(principal_id), Some(_)) => Self::AssumedRole { arn, account_id, principal_id },
            (Some(access_key_id), None) => Self::Key { arn, account_id, access_key_id },
            (None, _) => Self::Anonymous,
        }
    }
}

pub struct Event<'a> {
    pub service: Service,
    pub name: &'a str,
    pub identity: Identity<'a>,
    pub address: Option<IpAddr>,
    pub request_id: Uuid,
    /// ARNs.
    pub resources: &'a [&'a str],
    pub error_code: Option<&'a str>,
    pub message_ids: &'a [Uuid],
    /// The names of what the configuration changed, without the values.
    pub changes: &'a [String],
    /// Clients can cause such events at any rate, so they are dropped first when the log is slow.
    pub is_frequent: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    event_time: jiff::Timestamp,
    event_source: Service,
    event_name: &'a str,
    user_identity: Identity<'a>,
    #[serde(rename = "sourceIPAddress")]
    address: Option<IpAddr>,
    #[serde(rename = "requestID")]
    request_id: Uuid,
    resources: Vec<Resource<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_code: Option<&'a str>,
    #[serde(skip_serializing_if = "Details::is_empty")]
    additional_event_data: Details<'a>,
}

#[derive(Serialize)]
struct Resource<'a> {
    r#type: &'static str,
    #[serde(rename = "ARN")]
    arn: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details<'a> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    message_ids: &'a [Uuid],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    changes: &'a [String],
}

impl Details<'_> {
    fn is_empty(&self) -> bool {
        self.message_ids.is_empty() && self.changes.is_empty()
    }
}

impl<'a> Event<'a> {
    /// An event that no call caused.
    pub fn by_gateway(service: Service, name: &'a str, resources: &'a [&'a str]) -> Self {
        Self {
            service,
            name,
            identity: Identity::Gateway,
            address: None,
            request_id: random::id(),
            resources,
            error_code: None,
            message_ids: &[],
            changes: &[],
            is_frequent: false,
        }
    }

    pub(super) fn line(&self) -> Vec<u8> {
        let resource = |arn: &&'a str| {
            let r#type = match arn.split(':').nth(2) {
                Some("sns") => "AWS::SNS::Topic",
                Some("lambda") => "AWS::Lambda::Function",
                _ => "AWS::SQS::Queue",
            };
            Resource { r#type, arn }
        };
        let record = Record {
            event_time: jiff::Timestamp::now(),
            event_source: self.service,
            event_name: self.name,
            user_identity: self.identity,
            address: self.address,
            request_id: self.request_id,
            resources: self.resources.iter().map(resource).collect(),
            error_code: self.error_code,
            additional_event_data: Details { message_ids: self.message_ids, changes: self.changes },
        };
        let mut line = Vec::with_capacity(1024);
        // Writing these types to memory cannot fail.
        let _ = serde_json::to_writer(&mut line, &record);
        line.push(b'\n');
        line
    }
}
