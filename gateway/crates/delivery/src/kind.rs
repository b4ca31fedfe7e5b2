//! The facts about a kind of subscriber that SNS's rules depend on.

use qferry_rules::sns::delivery_policy::Retries;

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// The subscription's `Protocol`. It is also a metric label.
    pub protocol: &'static str,
    /// The endpoint is a queue of this gateway. Only such a subscriber can follow a FIFO topic.
    pub is_queue: bool,
    /// The endpoint is sent a link, and gets no notification until it has followed that.
    pub needs_confirmation: bool,
    /// A subscription must have a `SubscriptionRoleArn`.
    pub needs_role: bool,
    /// The IAM action that whoever subscribes must be allowed on the endpoint. It is for a service
    /// that the gateway calls with a key of its own.
    pub permission: Option<&'static str>,
    /// It gets SNS's envelope with a signature in it.
    pub is_signed: bool,
    /// A subscription may set `RawMessageDelivery`.
    pub takes_raw: bool,
    /// It may subscribe to a topic that takes messages over 256 KiB.
    pub takes_large_messages: bool,
    /// `None` if the subscription's `DeliveryPolicy` sets its retries and its rate.
    pub retries: Option<Retries>,
    /// How many messages one attempt may be given.
    pub batch_size: usize,
    /// The topic's attribute that says what share of successful deliveries is logged.
    pub sample_rate_attribute: &'static str,
}

impl Kind {
    /// A kind with none of the options, which is retried for six hours.
    pub const fn named(protocol: &'static str) -> Self {
        Self {
            protocol,
            is_queue: false,
            needs_confirmation: false,
            needs_role: false,
            permission: None,
            is_signed: false,
            takes_raw: false,
            takes_large_messages: false,
            retries: Some(Retries::TO_PEOPLE),
            batch_size: 32,
            sample_rate_attribute: "ApplicationSuccessFeedbackSampleRate",
        }
    }

    pub fn follows_delivery_policy(&self) -> bool {
        self.retries.is_none()
    }
}
