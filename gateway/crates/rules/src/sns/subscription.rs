//! A subscription's settable attributes. What depends on its protocol is checked by its destination.

use super::attributes::flag;
use super::delivery_policy::DeliveryPolicy;
use super::filter::Filter;
use crate::attributes::AttributeMap;
use crate::content::forbidden_character;
use crate::error::{Result, invalid};
use qferry_contract::Micros;
use serde::Deserialize;

pub const MAX_ENDPOINT_BYTES: usize = 2048;

/// An empty value removes these.
const REMOVABLE: [&str; 6] = [
    "DeliveryPolicy",
    "FilterPolicy",
    "FilterPolicyScope",
    "RedrivePolicy",
    "ReplayPolicy",
    "SubscriptionRoleArn",
];

#[derive(Clone, Debug, Default)]
pub struct SubscriptionSettings {
    pub raw: bool,
    pub filter: Option<Filter>,
    pub filters_body: bool,
    pub delivery: DeliveryPolicy,
    pub dead_letter_arn: Option<String>,
    /// From when, and until when.
    pub replay: Option<(Micros, Option<Micros>)>,
    pub has_role: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRedrive {
    #[serde(rename = "deadLetterTargetArn")]
    arn: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct WrittenReplay {
    point_type: String,
    starting_point: jiff::Timestamp,
    ending_point: Option<jiff::Timestamp>,
}

impl SubscriptionSettings {
    pub fn parse(attributes: &AttributeMap) -> Result<Self> {
        let filters_body =
            attributes.get("FilterPolicyScope").is_some_and(|it| it == "MessageBody");
        let mut settings = Self { filters_body, ..Self::default() };
        attributes.iter().try_for_each(|(name, value)| settings.set(name, value)).map(|()| settings)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let refuse = |why: &dyn std::fmt::Display| invalid(format!("{name}: {why}."));
        match name {
            _ if forbidden_character(value).is_some() => {
                return Err(refuse(&"it holds a control character"));
            }
            _ if value.is_empty() && REMOVABLE.contains(&name) => {}
            "RawMessageDelivery" => self.raw = flag(name, value)?,
            "FilterPolicy" => {
                self.filter = Filter::parse(value, self.filters_body).map_err(|why| refuse(&why))?
            }
            "FilterPolicyScope" if matches!(value, "MessageAttributes" | "MessageBody") => {}
            "FilterPolicyScope" => {
                return Err(refuse(&"it must be MessageAttributes or MessageBody"));
            }
            _ if value.len() > MAX_ENDPOINT_BYTES => return Err(refuse(&"it is too long")),
            "DeliveryPolicy" => self.delivery = DeliveryPolicy::parse(value)?,
            "RedrivePolicy" | "ReplayPolicy" if value.trim() == "{}" => {}
            "RedrivePolicy" => {
                let policy: WrittenRedrive =
                    serde_json::from_str(value).map_err(|why| refuse(&why))?;
                self.dead_letter_arn = Some(policy.arn);
            }
            "ReplayPolicy" => {
                let policy: WrittenReplay =
                    serde_json::from_str(value).map_err(|why| refuse(&why))?;
                let (from, until) = (policy.starting_point, policy.ending_point);
                if policy.point_type != "Timestamp" || until.is_some_and(|until| until < from) {
                    return Err(refuse(
                        &"PointType must be Timestamp, and StartingPoint come first",
                    ));
                }
                self.replay =
                    Some((from.as_microsecond(), until.map(jiff::Timestamp::as_microsecond)));
            }
            "SubscriptionRoleArn" => self.has_role = true,
            _ => {
                return Err(invalid(format!(
                    "A subscription has no attribute {name:?} that can be set."
                )));
            }
        }
        Ok(())
    }

    /// A replay with an end leaves the subscription paused.
    pub fn is_paused(&self) -> bool {
        matches!(self.replay, Some((_, Some(_))))
    }
}
