//! The metrics, by AWS's names.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Namespace {
    Sqs,
    Sns,
}

/// The names of the variants are a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Count {
    Received,
    Deleted,
    EmptyReceives,
    Deduplicated,
    DeadLettered,
    /// The dead letters that a queue has been given. AWS has no metric for them.
    DeadLettersAdded,
    Delivered,
    Failed,
    FilteredOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// How many messages were sent or published.
    Added,
    /// Their sizes.
    Sizes,
    Counted(Count),
    Visible,
    InFlight,
    Delayed,
    Age,
}

pub struct Metric {
    pub name: &'static str,
    pub source: Source,
}

const fn metric(name: &'static str, source: Source) -> Metric {
    Metric { name, source }
}

const OF_QUEUES: &[Metric] = &[
    metric("ApproximateAgeOfOldestMessage", Source::Age),
    metric("ApproximateNumberOfMessagesDelayed", Source::Delayed),
    metric("ApproximateNumberOfMessagesNotVisible", Source::InFlight),
    metric("ApproximateNumberOfMessagesVisible", Source::Visible),
    metric("NumberOfDeduplicatedSentMessages", Source::Counted(Count::Deduplicated)),
    metric("NumberOfEmptyReceives", Source::Counted(Count::EmptyReceives)),
    metric("NumberOfMessagesDeleted", Source::Counted(Count::Deleted)),
    metric("NumberOfMessagesReceived", Source::Counted(Count::Received)),
    metric("NumberOfMessagesSent", Source::Added),
    metric("SentMessageSize", Source::Sizes),
];

const OF_TOPICS: &[Metric] = &[
    metric("NumberOfMessagesPublished", Source::Added),
    metric("NumberOfNotificationsDelivered", Source::Counted(Count::Delivered)),
    metric("NumberOfNotificationsFailed", Source::Counted(Count::Failed)),
    metric("NumberOfNotificationsFilteredOut", Source::Counted(Count::FilteredOut)),
    metric("NumberOfNotificationsRedrivenToDlq", Source::Counted(Count::DeadLettered)),
    metric("PublishSize", Source::Sizes),
];

impl Namespace {
    pub const ALL: [Self; 2] = [Self::Sqs, Self::Sns];

    pub fn name(self) -> &'static str {
        if self == Self::Sqs { "AWS/SQS" } else { "AWS/SNS" }
    }

    /// As in an ARN.
    pub fn service(self) -> &'static str {
        if self == Self::Sqs { "sqs" } else { "sns" }
    }

    pub fn dimension(self) -> &'static str {
        if self == Self::Sqs { "QueueName" } else { "TopicName" }
    }

    pub fn metrics(self) -> &'static [Metric] {
        if self == Self::Sqs { OF_QUEUES } else { OF_TOPICS }
    }
}

impl Source {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Sizes => "Bytes",
            Self::Age => "Seconds",
            _ => "Count",
        }
    }

    pub fn is_depth(self) -> bool {
        matches!(self, Self::Visible | Self::InFlight | Self::Delayed | Self::Age)
    }
}
