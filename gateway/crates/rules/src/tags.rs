//! What the tags of a queue or a topic may hold.

use crate::content::forbidden_character;
use crate::error::{Result, invalid};
use std::collections::BTreeMap;

pub const MAX_TAGS: usize = 50;

pub fn check(tags: &BTreeMap<String, String>) -> Result<()> {
    if tags.len() > MAX_TAGS {
        return Err(invalid(format!("There may be {MAX_TAGS} tags; got {}.", tags.len())));
    }
    for (key, value) in tags {
        let rule = if !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256 {
            "has a key of 1 to 128 characters and a value of at most 256"
        } else if key.to_ascii_lowercase().starts_with("aws:") {
            "cannot have a key that starts with aws:"
        } else if [key, value].iter().any(|text| forbidden_character(text).is_some()) {
            "cannot hold control characters"
        } else {
            continue;
        };
        return Err(invalid(format!("A tag {rule}; got the key {key:?}.")));
    }
    Ok(())
}
