//! The costs of `qferry explain`, against sums worked out apart from the code.

use crate::explain::{CLASSIC, FIFO, explain, mapping, modest};
use crate::sandbox::assert_mentions;
use serde_json::{Value, json};

fn usd(changes: &str, profile: &str) -> Value {
    mapping(&modest(CLASSIC, changes), profile)["monthly_cost_usd"].clone()
}

#[test]
fn sqs_bills_requests_by_the_64_kib_with_no_free_allowance() {
    let sqs = |of, changes| explain(modest(of, changes))["sqs"]["monthly_cost_usd"].clone();
    // 50 million messages of three requests each, and 131,400 long polls.
    assert_eq!(sqs(CLASSIC, ""), 60.05);
    assert_eq!(sqs(FIFO, ""), 75.07);
    assert_eq!(sqs(CLASSIC, "max_message_bytes = 7e4; mean_message_bytes = 65536"), 60.05);
    assert_eq!(sqs(CLASSIC, "max_message_bytes = 7e4; mean_message_bytes = 65537"), 100.05);
    assert_eq!(sqs(CLASSIC, "messages_per_request = 10"), 6.05);
    // 100 polls a minute are 4.38 million a month.
    assert_eq!(sqs(CLASSIC, "count_polls_per_minute = 100"), 61.8);
    assert_eq!(sqs(CLASSIC, "messages_per_month = 300_000"), 0.41);
}

#[test]
fn each_backend_is_billed_on_its_own_meter() {
    // 9.81, then 87 million operations at 0.80 and 64.314 million at 0.50. Polls are 1.314 million.
    assert_eq!(usd("", "servicebus-classic"), 111.57);
    // 50 million times 1,956 bytes (1,500, an envelope of 232 and a history of 224), twice,
    // at 40 a TiB.
    assert_eq!(usd("", "pubsub-classic"), 7.12);
    // A request is billed as 1,000 bytes at least.
    assert_eq!(usd("mean_message_bytes = 10", "pubsub-classic"), 3.64);
    // 152.628 million operations, and a million stored messages of 2,608 bytes (1,956 in Base64).
    assert_eq!(usd("mean_backlog_messages = 1e6", "queue-storage-classic"), 61.16);
    assert_eq!(usd("", "postgres-classic"), 120.0);
}

#[test]
fn a_cost_that_was_not_pinned_down_is_a_range_that_names_the_missing_key() {
    let pubsub = mapping(&modest(CLASSIC, "mean_message_bytes"), "pubsub-classic");
    assert_eq!(pubsub["monthly_cost_usd"], Value::Null);
    let cost = &pubsub["cost"];
    // From the least that is billed, to 8,456 bytes: the largest message, enveloped.
    assert_eq!((&cost["at_least_usd"], &cost["at_most_usd"]), (&json!(3.64), &json!(30.76)));
    assert_eq!(cost["not_given"], json!(["mean_message_bytes"]));

    // No size up to the largest changes the number of requests.
    assert_eq!(usd("mean_message_bytes", "aws-classic"), 60.05);
    assert_eq!(usd("database_usd_per_month", "postgres-classic"), Value::Null);
    let unstored = mapping(&modest(CLASSIC, "mean_backlog_messages"), "cosmos-classic");
    assert_mentions(&unstored["cost"]["leaves_out"], &["mean_backlog_messages is not given"]);
}
