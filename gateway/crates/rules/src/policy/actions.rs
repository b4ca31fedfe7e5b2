//! The names of permissions. Each has its service's prefix.

use wildmatch::WildMatch;

/// What a policy can grant to another account.
const SHARED: [&str; 8] = [
    "sqs:ChangeMessageVisibility",
    "sqs:DeleteMessage",
    "sqs:GetQueueAttributes",
    "sqs:GetQueueUrl",
    "sqs:ListDeadLetterSourceQueues",
    "sqs:PurgeQueue",
    "sqs:ReceiveMessage",
    "sqs:SendMessage",
];

/// The SQS guide's "Limitations of Amazon SQS custom policies", less `ListQueues`, which no policy
/// decides.
const OWNERS_ONLY: [&str; 12] = [
    "sqs:AddPermission",
    "sqs:CancelMessageMoveTask",
    "sqs:CreateQueue",
    "sqs:DeleteQueue",
    "sqs:ListMessageMoveTasks",
    "sqs:ListQueueTags",
    "sqs:RemovePermission",
    "sqs:SetQueueAttributes",
    "sqs:StartMessageMoveTask",
    "sqs:TagQueue",
    "sqs:UntagQueue",
    "sns:CreateTopic",
];

/// The actions on topics. Those on data protection are not served, and `Receive` is only in AWS's
/// older default policy. They are listed so that a policy may deny them.
const ON_TOPICS: [&str; 17] = [
    "sns:AddPermission",
    "sns:DeleteTopic",
    "sns:GetDataProtectionPolicy",
    "sns:GetSubscriptionAttributes",
    "sns:GetTopicAttributes",
    "sns:ListSubscriptionsByTopic",
    "sns:ListTagsForResource",
    "sns:Publish",
    "sns:PutDataProtectionPolicy",
    "sns:Receive",
    "sns:RemovePermission",
    "sns:SetSubscriptionAttributes",
    "sns:SetTopicAttributes",
    "sns:Subscribe",
    "sns:TagResource",
    "sns:Unsubscribe",
    "sns:UntagResource",
];

pub fn in_full(action: &str) -> String {
    if action.contains(':') { action.into() } else { format!("sqs:{action}") }
}

pub fn matches(pattern: &str, action: &str) -> bool {
    WildMatch::new_case_insensitive(pattern).matches(action)
}

pub fn is_owners_only(action: &str) -> bool {
    OWNERS_ONLY.contains(&action)
}

/// Whether the pattern covers an action that a policy of this service decides.
pub fn covers_any(pattern: &str, service: &str) -> bool {
    let mut all = SHARED.iter().chain(&OWNERS_ONLY).chain(&ON_TOPICS);
    all.any(|action| action.starts_with(service) && matches(pattern, action))
}

/// The permission that was probably meant by a batch action, or by a name with no prefix.
pub fn as_meant(pattern: &str, service: &str) -> String {
    let lower = pattern.to_ascii_lowercase();
    let is_batch = lower.ends_with("batch") && !lower.ends_with("*batch");
    let single = if is_batch { lower.trim_end_matches("batch") } else { &lower };
    if single.contains(':') { single.into() } else { format!("{service}:{single}") }
}
