//! Message bodies and attributes: what they may hold, and their digests.

use crate::error::{Code, Result, invalid};
use crate::params::Map;
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use qferry_contract::envelope::{Attribute, Content};
use serde::{Deserialize, Serialize};

const MAX_ATTRIBUTES: usize = 10;
const MAX_NAME_CHARS: usize = 256;

/// A trace header does not count towards the message's size, so it needs a limit of its own.
pub const MAX_TRACE_HEADER_BYTES: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AttributeValue {
    data_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    string_value: Option<String>,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_value: Option<String>,
}

impl From<Attribute> for AttributeValue {
    fn from(attribute: Attribute) -> Self {
        let (string_value, binary_value) = match is_binary(&attribute) {
            true => (None, Some(BASE64_STANDARD.encode(&attribute.value))),
            false => (Some(String::from_utf8_lossy(&attribute.value).into_owned()), None),
        };
        Self { data_type: Some(attribute.data_type), string_value, binary_value }
    }
}

impl AttributeValue {
    /// The value as a client writes it, which for a binary one is base64.
    pub fn text(&self) -> &str {
        self.string_value.as_ref().or(self.binary_value.as_ref()).map_or("", String::as_str)
    }

    /// Reads a `Number.Array`. SNS's guide to filters uses this type, but SQS's rule would refuse
    /// its value as not a number.
    pub fn as_number_array(&self, name: &str) -> Option<Attribute> {
        let data_type = self.data_type.as_ref().filter(|it| *it == "Number.Array")?.clone();
        let text = self.string_value.as_ref().filter(|_| self.binary_value.is_none())?;
        serde_json::from_str::<Vec<f64>>(text).ok()?;
        Some(Attribute { name: name.into(), data_type, value: text.clone().into_bytes() })
    }
}

pub fn is_binary(attribute: &Attribute) -> bool {
    attribute.data_type.starts_with("Binary")
}

/// The first character that XML 1.0, and so SQS, does not allow.
pub fn forbidden_character(text: &str) -> Option<char> {
    // Nearly every text is cleared by this pass over bytes, which the compiler vectorises.
    let suspect =
        |byte: u8| (byte < 0x20 && !matches!(byte, b'\t' | b'\n' | b'\r')) || byte == 0xEF;
    if !text.bytes().fold(false, |any, byte| any | suspect(byte)) {
        return None;
    }
    text.chars().find(|c| !matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..))
}

pub fn check_body(body: &str) -> Result<()> {
    forbidden_character(body).map_or(Ok(()), |character| {
        let code = u32::from(character);
        Err(Code::InvalidMessageContents
            .because(format!("MessageBody holds U+{code:04X}, which SQS does not allow.")))
    })
}

/// Checks a message's attributes, and returns them sorted by name.
pub fn read_attributes(given: &Map<AttributeValue>) -> Result<Vec<Attribute>> {
    if given.0.len() > MAX_ATTRIBUTES {
        let count = given.0.len();
        return Err(invalid(format!(
            "A message may have {MAX_ATTRIBUTES} attributes; got {count}."
        )));
    }
    let read =
        |(name, value): (&String, _)| check_name(name).and_then(|()| read_value(name, value));
    given.0.iter().map(read).collect()
}

/// `AWSTraceHeader` is the only system attribute that a sender can set.
pub fn read_trace_header(given: &Map<AttributeValue>) -> Result<Option<Attribute>> {
    let mut trace_header = None;
    for (name, value) in &given.0 {
        if name != "AWSTraceHeader" || value.data_type.as_deref() != Some("String") {
            return Err(invalid(format!(
                "The only system attribute that can be sent is the String AWSTraceHeader; \
                 got {name:?}."
            )));
        }
        trace_header = Some(read_value(name, value)?);
    }
    Ok(trace_header)
}

pub fn check_name(name: &str) -> Result<()> {
    let lower = name.to_ascii_lowercase();
    let is_allowed = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let rule = if name.chars().count() > MAX_NAME_CHARS {
        "may have 256 characters"
    } else if lower.starts_with("aws.") || lower.starts_with("amazon.") {
        "must not start with AWS. or Amazon."
    } else if name.split('.').any(|part| part.is_empty() || !part.chars().all(is_allowed)) {
        "is letters, digits, hyphens and underscores, with single dots between them"
    } else {
        return Ok(());
    };
    Err(invalid(format!("A message attribute's name {rule}; got {name:?}.")))
}

pub fn read_value(name: &str, given: &AttributeValue) -> Result<Attribute> {
    let refuse = |why: &str| invalid(format!("Message attribute {name} {why}."));
    let data_type = given.data_type.clone().unwrap_or_default();
    if data_type.chars().count() > MAX_NAME_CHARS || forbidden_character(&data_type).is_some() {
        return Err(refuse("needs a DataType of at most 256 allowed characters"));
    }
    let present = |value: &'_ Option<String>| value.clone().filter(|value| !value.is_empty());
    let base = data_type.split_once('.').map_or(data_type.as_str(), |(base, _)| base);
    let value = match (base, present(&given.string_value), present(&given.binary_value)) {
        ("String", Some(text), None) if forbidden_character(&text).is_some() => {
            return Err(refuse("holds a character that SQS does not allow"));
        }
        ("Number", Some(text), None) if !is_number(&text) => {
            return Err(refuse("must be a number of at most 38 digits, from 1e-128 to 1e126"));
        }
        ("String" | "Number", Some(text), None) => text.into_bytes(),
        ("Binary", None, Some(encoded)) => {
            BASE64_STANDARD.decode(encoded).map_err(|_| refuse("is not valid base64"))?
        }
        ("String" | "Number", ..) => return Err(refuse("needs a non-empty StringValue alone")),
        ("Binary", ..) => return Err(refuse("needs a non-empty BinaryValue alone")),
        _ => return Err(refuse("needs the DataType String, Number or Binary, with any .label")),
    };
    Ok(Attribute { name: name.into(), data_type, value })
}

fn is_number(text: &str) -> bool {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let significant = digits.trim_matches('0').len();
    let in_range = |value: f64| significant == 0 || (1e-128..=1e126).contains(&value.abs());
    !digits.is_empty() && significant <= 38 && text.parse().is_ok_and(in_range)
}

/// The size of a message as SQS counts it, before anything is checked.
pub fn counted_bytes(body: &str, attributes: &Map<AttributeValue>) -> usize {
    let length = |text: &Option<String>| text.as_deref().map_or(0, str::len);
    let size = |(name, value): (&String, &AttributeValue)| {
        let binary = value.binary_value.as_deref().unwrap_or_default().trim_end_matches('=');
        name.len() + length(&value.data_type) + length(&value.string_value) + binary.len() * 3 / 4
    };
    body.len() + attributes.0.iter().map(size).sum::<usize>()
}

pub fn body_md5(body: &str) -> [u8; 16] {
    Md5::digest(body).into()
}

/// As an answer has it.
pub fn md5_of_body(content: &Content) -> String {
    let stored = content.body_md5[..].try_into();
    hex::encode(stored.unwrap_or_else(|_| body_md5(&content.body)))
}

/// The attributes must be sorted by name.
pub fn md5_of_attributes(attributes: &[Attribute]) -> Option<String> {
    let mut digest = Md5::new();
    let add = |digest: &mut Md5, bytes: &[u8]| {
        digest.update((bytes.len() as u32).to_be_bytes());
        digest.update(bytes);
    };
    for attribute in attributes {
        add(&mut digest, attribute.name.as_bytes());
        add(&mut digest, attribute.data_type.as_bytes());
        digest.update([if is_binary(attribute) { 2 } else { 1 }]);
        add(&mut digest, &attribute.value);
    }
    (!attributes.is_empty()).then(|| hex::encode(digest.finalize()))
}

pub fn is_selected(name: &str, selectors: &[String]) -> bool {
    selectors.iter().any(|selector| match selector.strip_suffix(".*") {
        Some(prefix) => name.starts_with(prefix),
        None => selector == name || selector == "All" || selector == "*",
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn read(attributes: Value) -> Result<Vec<Attribute>> {
        read_attributes(&serde_json::from_value(attributes).unwrap())
    }

    fn text(data_type: &str, value: &str) -> Value {
        json!({ "DataType": data_type, "StringValue": value })
    }

    #[test]
    fn digests_match_those_recorded_on_aws() {
        let digest = |attributes| md5_of_attributes(&read(attributes).unwrap()).unwrap();
        assert_eq!(
            digest(json!({ "Foo": text("String", "Bar") })),
            "ae7155c6026991b6d54b11589678bf9c"
        );
        let number = json!({ "attr1": text("Number", "99.12") });
        assert_eq!(digest(number), "d302007e9aa062660afc85fd0a482472");
        let two = json!({ "Hello": text("String", "There"), "General": text("String", "Kenobi") });
        assert_eq!(digest(two), "fca026605781cb4126a1e9044df24232");
    }

    #[test]
    fn a_body_is_digested_only_if_its_envelope_has_no_digest() {
        let of_abc = "900150983cd24fb0d6963f7d28e17f72";
        assert_eq!(md5_of_body(&Content { body: "abc".into(), ..Content::default() }), of_abc);
        let stored = Content { body_md5: body_md5("abc").into(), ..Content::default() };
        assert_eq!(md5_of_body(&stored), of_abc);
    }

    #[test]
    fn names_follow_aws() {
        let is_accepted = |name: &str| read(json!({ name: text("String", "v") })).is_ok();
        for name in ["attr.1øßä", "a-b_c.d", "awsome", &"n".repeat(256)] {
            assert!(is_accepted(name), "{name}");
        }
        for name in ["", ".a", "a.", "a..b", "aWs.x", "Amazon.x", "a!", "a§", &"n".repeat(257)] {
            assert!(!is_accepted(name), "{name}");
        }
    }

    #[test]
    fn numbers_have_38_digits_and_a_range() {
        for number in ["0", "-1.50", "1e126", "1E-128", &format!("00{}00", "9".repeat(38))] {
            assert!(is_number(number), "{number}");
        }
        for number in ["NaN", "inf", "0x1", " 1", "1e127", "1e-999", "0e", &"9".repeat(39)] {
            assert!(!is_number(number), "{number}");
        }
    }

    #[test]
    fn bodies_keep_to_the_characters_of_xml() {
        assert_eq!(forbidden_character("\t\r\n \u{D7FF}\u{E000}\u{FFFD}\u{10000}\u{10FFFF}"), None);
        for character in ['\0', '\u{B}', '\u{1F}', '\u{FFFE}', '\u{FFFF}'] {
            assert_eq!(forbidden_character(&format!("a{character}")), Some(character));
        }
    }
}
