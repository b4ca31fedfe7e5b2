//! What travels with a message: its text, its attributes and their digests.

use super::prelude::*;
use aws_sdk_sqs::primitives::Blob;
use aws_sdk_sqs::types::{
    MessageAttributeValue, MessageSystemAttributeNameForSends, MessageSystemAttributeValue,
};
use jiff::Timestamp;
use md5::{Digest, Md5};
use std::collections::{BTreeMap, HashMap};

pub type Attributes = HashMap<String, MessageAttributeValue>;

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("attributes/body", body, "Every legal character survives, under the right MD5."),
        Case::new("attributes/illegal-body", illegal_body, "A forbidden character is rejected."),
        Case::new(
            "attributes/types",
            types,
            "Attributes of each type survive, under the right MD5.",
        ),
        Case::new(
            "attributes/selection",
            selection,
            "A receive gets and digests what it asks for.",
        ),
        Case::new(
            "attributes/system",
            system,
            "Times, the count and the trace header are reported.",
        ),
    ]
}

/// Attributes of the type `String`.
pub fn text_attributes(pairs: &[(&str, &str)]) -> Result<Attributes> {
    pairs.iter().map(|(name, text)| Ok(((*name).into(), typed("String", text)?))).collect()
}

fn typed(data_type: &str, text: &str) -> Result<MessageAttributeValue> {
    Ok(MessageAttributeValue::builder().data_type(data_type).string_value(text).build()?)
}

/// SQS's digest: name, type and value of each attribute in name order, each after its length.
fn digest(attributes: &Attributes) -> String {
    let framed = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let mut md5 = Md5::new();
    for (name, value) in attributes.iter().collect::<BTreeMap<_, _>>() {
        let (transport, bytes) = match value.binary_value() {
            Some(blob) => (2, blob.as_ref()),
            None => (1, value.string_value().unwrap_or_default().as_bytes()),
        };
        md5.update(framed(name.as_bytes()));
        md5.update(framed(value.data_type().as_bytes()));
        md5.update([transport]);
        md5.update(framed(bytes));
    }
    hex::encode(md5.finalize())
}

fn digest_is(call: &str, found: Option<&str>, expected: &str) -> Result<()> {
    ensure!(found == Some(expected), "the digest from {call} is {found:?}, not {expected}");
    Ok(())
}

/// A delivery must have exactly these attributes, under their digest.
pub fn carries(delivery: &Delivery, expected: &Attributes) -> Result<()> {
    let found = delivery.message.message_attributes().cloned().unwrap_or_default();
    for name in expected.keys().chain(found.keys()) {
        match (expected.get(name), found.get(name)) {
            (Some(_), None) => bail!("the attribute {name} is missing"),
            (None, Some(_)) => bail!("the attribute {name} came unasked"),
            (sent, came) => ensure!(sent == came, "the attribute {name} changed to {came:?}"),
        }
    }
    digest_is("a receive", delivery.message.md5_of_message_attributes(), &digest(expected))
}

async fn body(cx: Context) -> Result<Finding> {
    let text = " \t\r\n\"\\<&>%+ é \u{d7ff}\u{e000}\u{fffd}\u{10000}\u{10ffff} ";
    let expected = hex::encode(Md5::digest(text));
    let queue = cx.queue().await?;
    let sent = queue.send(text).await?;
    digest_is("a send", sent.md5_of_message_body(), &expected)?;
    ensure!(sent.md5_of_message_attributes().is_none(), "absent attributes were given a digest");
    digest_is("a receive", queue.take(text).await?.message.md5_of_body(), &expected)?;
    Ok(Finding::AsSqs)
}

async fn illegal_body(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    for text in ["a\u{0}", "a\u{1f}", "a\u{fffe}"] {
        rejected(queue.send(text).await, "InvalidMessageContents", &format!("the body {text:?}"))?;
    }
    queue.stays_empty("its send was rejected").await?;
    Ok(Finding::AsSqs)
}

async fn types(cx: Context) -> Result<Finding> {
    let bytes = Blob::new((0..=255).collect::<Vec<u8>>());
    let binary = MessageAttributeValue::builder().data_type("Binary.raw").binary_value(bytes);
    let attributes = Attributes::from([
        ("text".into(), typed("String", "grüße <&>")?),
        ("Text".into(), typed("String.label", "names are case-sensitive")?),
        ("price.net".into(), typed("Number", "99.12")?),
        ("bytes".into(), binary.build()?),
    ]);
    let queue = cx.queue().await?;
    let given = || Some(attributes.clone());
    let sent = queue.send_with("single", |send| send.set_message_attributes(given())).await?;
    digest_is("a send", sent.md5_of_message_attributes(), &digest(&attributes))?;
    let entry = queue.entry("batched").set_message_attributes(given());
    let batch = queue.try_batch(vec![entry]).await??;
    let of_entry = batch.successful().first().and_then(|entry| entry.md5_of_message_attributes());
    digest_is("a batch", of_entry, &digest(&attributes))?;
    queue.hold(2).await?.iter().try_for_each(|delivery| carries(delivery, &attributes))?;
    Ok(Finding::AsSqs)
}

async fn selection(cx: Context) -> Result<Finding> {
    let wanted = [("order.id", "7"), ("order.kind", "rush"), ("tenant", "acme")];
    let all = text_attributes(&[&wanted[..], &[("other", "unasked")]].concat())?;
    let queue = cx.queue().await?;
    queue.send_with("one", |send| send.set_message_attributes(Some(all))).await?;
    let names = Some(vec!["order.*".into(), "tenant".into()]);
    let delivery = queue
        .take_with("one", |ask| {
            ask.set_message_attribute_names(names.clone()).set_message_system_attribute_names(None)
        })
        .await?;
    carries(&delivery, &text_attributes(&wanted)?)?;
    let unasked = delivery.message.attributes();
    ensure!(unasked.is_none(), "system attributes came unasked: {unasked:?}");
    Ok(Finding::AsSqs)
}

async fn system(cx: Context) -> Result<Finding> {
    const TRACE: &str = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1";
    /// Wide enough for two machines' clocks, and far too narrow for a time in the wrong unit.
    const CLOCK_SKEW_MS: u64 = 15 * 60 * 1_000;
    let trace = MessageSystemAttributeValue::builder().data_type("String").string_value(TRACE);
    let (name, trace) = (MessageSystemAttributeNameForSends::AwsTraceHeader, trace.build()?);
    let queue = cx.queue().await?;
    queue.send_with("one", |send| send.message_system_attributes(name, trace)).await?;
    let delivery = queue.take_untouched("one").await?;
    let knows_first = cx.card().capabilities.counts_receives;
    let first_receive = knows_first.then_some("ApproximateFirstReceiveTimestamp");
    for name in first_receive.into_iter().chain(["SentTimestamp"]) {
        let found = delivery.system(name);
        let now = Timestamp::now().as_millisecond();
        let off = found.and_then(|text| text.parse().ok()).map(|time| now.abs_diff(time));
        ensure!(off.is_some_and(|off| off < CLOCK_SKEW_MS), "{name} is {found:?} at {now}");
    }
    let found = delivery.system("AWSTraceHeader");
    ensure!(found == Some(TRACE), "AWSTraceHeader came back as {found:?}");
    ensure!(delivery.system("SenderId").is_some(), "the message has no SenderId");
    Ok(Finding::AsSqs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_matches_those_recorded_on_aws() {
        let of = |pairs| digest(&text_attributes(pairs).unwrap());
        assert_eq!(of(&[("Foo", "Bar")]), "ae7155c6026991b6d54b11589678bf9c");
        let two = [("Hello", "There"), ("General", "Kenobi")];
        assert_eq!(of(&two), "fca026605781cb4126a1e9044df24232");
    }
}
