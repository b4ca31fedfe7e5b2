//! Whether a subscription is possible: its protocol, endpoint and attributes against its topic's.

use crate::destinations::Destinations;
use crate::kind::Kind;
use qferry_rules::accounts::Accounts;
use qferry_rules::attributes::AttributeMap;
use qferry_rules::content::forbidden_character;
use qferry_rules::error::{Result, invalid};
use qferry_rules::sns::filter::Filter;
use qferry_rules::sns::subscription::{MAX_ENDPOINT_BYTES, SubscriptionSettings};
use qferry_rules::sns::topic::{TopicSettings, USUAL_MESSAGE_BYTES};

impl Destinations {
    /// Reads a subscription's attributes, and checks that this gateway can deliver in that way.
    pub fn check(
        &self,
        accounts: &Accounts,
        topic: &TopicSettings,
        protocol: &str,
        endpoint: &str,
        attributes: &AttributeMap,
    ) -> Result<SubscriptionSettings> {
        let destination = self.find(protocol)?;
        let (kind, settings) = (destination.kind(), SubscriptionSettings::parse(attributes)?);
        let checked = check_one_line(endpoint).and_then(|()| destination.check_endpoint(endpoint));
        checked.map_err(|why| invalid(format!("Endpoint {why}.")))?;
        let cost = settings.filter.iter().try_for_each(Filter::check_patterns);
        cost.map_err(|why| invalid(format!("FilterPolicy: {why}.")))?;

        let is_to_fifo = kind.is_queue && endpoint.ends_with(".fifo");
        let dead_letters = settings.dead_letter_arn.as_deref();
        refuse_if(topic.is_fifo() && !kind.is_queue, "A FIFO topic delivers to queues only.")?;
        refuse_if(
            !topic.is_fifo() && is_to_fifo,
            "A standard topic cannot deliver to a FIFO queue.",
        )?;
        self.check_message_size(topic, kind)?;
        if settings.raw && !kind.takes_raw {
            return Err(invalid(format!(
                "RawMessageDelivery is for {}.",
                self.in_words(|it| it.takes_raw)
            )));
        }
        if kind.needs_role && !settings.has_role {
            return Err(invalid(format!("A {protocol} subscription needs a SubscriptionRoleArn.")));
        }
        refuse_if(
            dead_letters.is_some_and(|arn| accounts.queue_in_arn(arn).is_none()),
            "RedrivePolicy needs the ARN of a queue of this gateway.",
        )?;
        refuse_if(
            dead_letters.is_some_and(|arn| arn.ends_with(".fifo") != is_to_fifo),
            "The dead-letter queue must be FIFO if the subscriber is, and standard otherwise.",
        )?;
        refuse_if(
            settings.replay.is_some() && !topic.is_fifo(),
            "ReplayPolicy is for FIFO topics only.",
        )?;
        Ok(settings)
    }

    /// Fails if the topic takes larger messages than this kind of subscriber does.
    pub fn check_message_size(&self, topic: &TopicSettings, kind: &Kind) -> Result<()> {
        if topic.max_message_bytes > USUAL_MESSAGE_BYTES && !kind.takes_large_messages {
            let kinds = self.in_words(|it| it.takes_large_messages);
            return Err(invalid(format!(
                "A topic for messages over 256 KiB delivers to {kinds} only."
            )));
        }
        Ok(())
    }

    /// Such as "sqs, lambda and firehose".
    fn in_words(&self, wanted: fn(&Kind) -> bool) -> String {
        match &self.protocols(wanted)[..] {
            [others @ .., last] if !others.is_empty() => {
                format!("{} and {last}", others.join(", "))
            }
            few => few.concat(),
        }
    }
}

fn refuse_if(is_broken: bool, rule: &str) -> Result<()> {
    if is_broken { Err(invalid(rule)) } else { Ok(()) }
}

fn check_one_line(endpoint: &str) -> std::result::Result<(), String> {
    let has_control =
        endpoint.contains(char::is_control) || forbidden_character(endpoint).is_some();
    if endpoint.len() > MAX_ENDPOINT_BYTES || has_control {
        return Err(format!("must be one line of at most {MAX_ENDPOINT_BYTES} bytes"));
    }
    Ok(())
}
