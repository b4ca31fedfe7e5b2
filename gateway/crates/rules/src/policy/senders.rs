//! Who a statement lets send to its queue.

use super::actions;
use super::principal::Principal;
use super::statement::{Effect, Statement};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sender {
    /// An AWS service, by the ARN that it sends for if the statement has one, and else by its name.
    Service(String),
    /// An account or someone in one, or `*` for whoever meets the statement's conditions.
    Principal(String),
}

pub(super) fn of(statement: &Statement) -> Vec<Sender> {
    let sends = statement.actions.covers(|pattern| actions::matches(pattern, "sqs:SendMessage"));
    if statement.effect != Effect::Allow || !sends {
        return Vec::new();
    }
    let values_of = |key| statement.conditions.iter().find_map(|it| it.values_of(key));
    let services = |name: &str| match values_of("aws:SourceArn") {
        Some(arns) => arns.iter().cloned().map(Sender::Service).collect(),
        None => vec![Sender::Service(name.into())],
    };
    // Only a service's calls have these keys. Other conditions, such as on a network, are for people.
    let is_open_to_services = statement.conditions.is_empty()
        || ["aws:SourceArn", "aws:SourceAccount", "aws:SourceOwner"]
            .into_iter()
            .any(|key| values_of(key).is_some());
    let named = |principal: &Principal| match principal {
        Principal::Service(name) => services(name),
        Principal::Everyone if is_open_to_services => services("*"),
        Principal::Everyone => vec![Sender::Principal("*".into())],
        Principal::Aws(arn) => vec![Sender::Principal(arn.clone())],
        Principal::Other | Principal::Malformed { .. } => Vec::new(),
    };
    match statement.principals.negated {
        true => named(&Principal::Everyone),
        false => statement.principals.listed.iter().flat_map(named).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn senders(principal: Value, action: &str, condition: Value) -> Vec<Sender> {
        let statement = json!({ "Effect": "Allow", "Principal": principal, "Action": action, "Condition": condition });
        of(&Statement::read(statement).unwrap())
    }

    #[test]
    fn a_service_is_told_from_a_person() {
        let (service, s3) =
            (|name: &str| [Sender::Service(name.into())], json!({ "Service": "s3.amazonaws.com" }));
        let from_bucket = json!({ "ArnLike": { "AWS:SourceArn": "arn:aws:s3:::b" } });
        assert_eq!(senders(s3.clone(), "sqs:*", json!({})), service("s3.amazonaws.com"));
        assert_eq!(senders(s3, "sqs:ReceiveMessage", json!({})), []);
        assert_eq!(senders(json!("*"), "SQS:SendMessage", from_bucket), service("arn:aws:s3:::b"));
        assert_eq!(senders(json!("*"), "*", json!({})), service("*"));
        let in_network = json!({ "StringEquals": { "aws:SourceVpce": "vpce-1" } });
        assert_eq!(senders(json!("*"), "*", in_network), [Sender::Principal("*".into())]);
    }
}
