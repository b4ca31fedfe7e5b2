//! How often, how fast and as what a message is offered to its subscriber.

use crate::error::{Result, invalid};
use serde::{Deserialize, Serialize};

const MAX_RETRIES: u32 = 100;
const MAX_SECONDS_IN_ALL: u32 = 3600;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Retries {
    min_delay_target: u32,
    max_delay_target: u32,
    num_retries: u32,
    #[serde(deserialize_with = "or_default")]
    num_max_delay_retries: u32,
    #[serde(deserialize_with = "or_default")]
    num_no_delay_retries: u32,
    #[serde(deserialize_with = "or_default")]
    num_min_delay_retries: u32,
    #[serde(deserialize_with = "or_default")]
    backoff_function: Backoff,
}

/// AWS's own documents have nulls, and Terraform sends them back.
fn or_default<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> std::result::Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// The CDK writes these in capitals.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Backoff {
    #[default]
    #[serde(alias = "LINEAR")]
    Linear,
    #[serde(alias = "ARITHMETIC")]
    Arithmetic,
    #[serde(alias = "GEOMETRIC")]
    Geometric,
    #[serde(alias = "EXPONENTIAL")]
    Exponential,
}

impl Default for Retries {
    fn default() -> Self {
        Self { backoff_function: Backoff::Linear, ..Self::phases([0, 0, 3, 0], 20, 20) }
    }
}

impl Retries {
    /// To a queue, Lambda or Firehose: 23 days.
    pub const TO_SERVICES: Self = Self::phases([3, 2, 10, 100_000], 1, 20);

    /// By email, SMS or push: 6 hours.
    pub const TO_PEOPLE: Self = Self::phases([0, 2, 10, 38], 10, 600);

    const fn phases([at_once, soon, growing, late]: [u32; 4], least: u32, most: u32) -> Self {
        Self {
            min_delay_target: least,
            max_delay_target: most,
            num_retries: at_once + soon + growing + late,
            num_max_delay_retries: late,
            num_no_delay_retries: at_once,
            num_min_delay_retries: soon,
            backoff_function: Backoff::Exponential,
        }
    }

    /// The seconds to wait after this many attempts have failed, or `None` to give up.
    pub fn after(&self, attempts: u32) -> Option<u32> {
        let first_growing = self.num_no_delay_retries + self.num_min_delay_retries + 1;
        let last_growing = self.num_retries - self.num_max_delay_retries;
        let (least, most) = (f64::from(self.min_delay_target), f64::from(self.max_delay_target));
        Some(match attempts {
            retry if retry > self.num_retries => return None,
            retry if retry <= self.num_no_delay_retries => 0,
            retry if retry > last_growing => self.max_delay_target,
            retry if retry <= first_growing => self.min_delay_target,
            retry => {
                // AWS draws these curves, and gives no formulas.
                let (step, steps) =
                    (f64::from(retry - first_growing), f64::from(last_growing - first_growing));
                let share = match self.backoff_function {
                    Backoff::Linear => step / steps,
                    Backoff::Arithmetic => (step / steps).powi(2),
                    Backoff::Geometric => {
                        ((most / least).powf(step / steps) - 1.0) * least / (most - least).max(1.0)
                    }
                    Backoff::Exponential => (step.exp2() - 1.0) / (steps.exp2() - 1.0),
                };
                (least + share * (most - least)).round() as u32
            }
        })
    }

    fn check(&self) -> std::result::Result<(), String> {
        let phased =
            [self.num_no_delay_retries, self.num_min_delay_retries, self.num_max_delay_retries];
        if self.num_retries > MAX_RETRIES
            || phased.map(u64::from).iter().sum::<u64>() > self.num_retries.into()
        {
            return Err(format!(
                "numRetries is at most {MAX_RETRIES}, and no less than its phases' together"
            ));
        }
        if !(1..=self.max_delay_target).contains(&self.min_delay_target)
            || self.max_delay_target > MAX_SECONDS_IN_ALL
        {
            return Err(format!(
                "the delays must rise from at least 1 s to at most {MAX_SECONDS_IN_ALL} s"
            ));
        }
        match (1..).map_while(|attempts| self.after(attempts)).sum::<u32>() {
            ..=MAX_SECONDS_IN_ALL => Ok(()),
            total => Err(format!(
                "its retries may take {MAX_SECONDS_IN_ALL} s in all, and take {total} s"
            )),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Throttle {
    pub max_receives_per_second: Option<std::num::NonZeroU32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    pub header_content_type: Option<String>,
}

/// A subscription's `DeliveryPolicy`. A topic's has the same parts under other names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DeliveryPolicy {
    #[serde(alias = "defaultHealthyRetryPolicy")]
    pub healthy_retry_policy: Option<Retries>,
    #[serde(alias = "defaultThrottlePolicy")]
    pub throttle_policy: Option<Throttle>,
    #[serde(alias = "defaultRequestPolicy")]
    pub request_policy: Option<Request>,
    disable_subscription_overrides: bool,
}

impl DeliveryPolicy {
    pub fn parse(text: &str) -> Result<Self> {
        Self::checked(serde_json::from_str(text))
    }

    pub fn parse_for_topic(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct ByProtocol {
            #[serde(default)]
            http: DeliveryPolicy,
        }
        Self::checked(serde_json::from_str(text).map(|it: ByProtocol| it.http))
    }

    fn checked(read: serde_json::Result<Self>) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| invalid(format!("DeliveryPolicy: {why}."));
        let policy = read.map_err(|why| refuse(&why))?;
        policy
            .healthy_retry_policy
            .iter()
            .try_for_each(Retries::check)
            .map_err(|why| refuse(&why))?;
        if http::HeaderValue::from_str(policy.content_type()).is_err() {
            return Err(refuse(&"headerContentType is not a content type"));
        }
        Ok(policy)
    }

    /// This topic's policy, with the parts that a subscription's `own` replaces if overrides are
    /// allowed.
    pub fn with(&self, own: &Self) -> Self {
        let own = if self.disable_subscription_overrides { self } else { own };
        Self {
            healthy_retry_policy: own.healthy_retry_policy.or(self.healthy_retry_policy),
            throttle_policy: own.throttle_policy.or(self.throttle_policy),
            request_policy: own.request_policy.clone().or(self.request_policy.clone()),
            disable_subscription_overrides: self.disable_subscription_overrides,
        }
    }

    pub fn content_type(&self) -> &str {
        let given = self.request_policy.as_ref().and_then(|it| it.header_content_type.as_deref());
        given.unwrap_or("text/plain; charset=UTF-8")
    }

    pub fn per_second(&self) -> Option<u32> {
        Some(self.throttle_policy?.max_receives_per_second?.get())
    }

    /// The `EffectiveDeliveryPolicy` of a topic, or of a subscription.
    pub fn describe(&self, of_topic: bool) -> String {
        let retries = self.healthy_retry_policy.unwrap_or_default();
        let request = Request { header_content_type: Some(self.content_type().into()) };
        if !of_topic {
            let (sickly, guaranteed) = ((), false);
            return serde_json::json!({
                "healthyRetryPolicy": retries, "sicklyRetryPolicy": sickly, "requestPolicy": request,
                "throttlePolicy": self.throttle_policy, "guaranteed": guaranteed,
            })
            .to_string();
        }
        let mut http = serde_json::json!({
            "defaultHealthyRetryPolicy": retries, "defaultRequestPolicy": request,
            "disableSubscriptionOverrides": self.disable_subscription_overrides,
        });
        if let Some(throttle) = self.throttle_policy {
            http["defaultThrottlePolicy"] = serde_json::json!(throttle);
        }
        serde_json::json!({ "http": http }).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(retries: &str) -> Result<Vec<u32>> {
        let policy = DeliveryPolicy::parse(&format!(r#"{{"healthyRetryPolicy": {{{retries}}}}}"#))?;
        Ok((1..).map_while(|attempts| policy.healthy_retry_policy?.after(attempts)).collect())
    }

    #[test]
    fn retries_go_through_their_phases_and_end() {
        assert_eq!(delays(""), Ok(vec![20, 20, 20]));
        let phases = r#""minDelayTarget": 1, "maxDelayTarget": 16, "numRetries": 8,
            "numNoDelayRetries": 1, "numMinDelayRetries": 1, "numMaxDelayRetries": 1"#;
        let curve = |name| delays(&format!(r#"{phases}, "backoffFunction": "{name}""#)).unwrap();
        assert_eq!(curve("linear"), [0, 1, 1, 5, 9, 12, 16, 16]);
        assert_eq!(curve("geometric"), [0, 1, 1, 2, 4, 8, 16, 16]);
        let days = (1..).map_while(|n| Retries::TO_SERVICES.after(n)).sum::<u32>() / 86_400;
        assert_eq!(days, 23);
    }

    #[test]
    fn a_policy_beyond_the_limits_is_refused() {
        let beyond = [
            r#""numRetries": 101"#,
            r#""numNoDelayRetries": 4294967295"#,
            r#""minDelayTarget": 0"#,
            r#""numRetries": 2, "maxDelayTarget": 3600"#,
        ];
        beyond.into_iter().for_each(|retries| assert!(delays(retries).is_err(), "{retries}"));
    }
}
