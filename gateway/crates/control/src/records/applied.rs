//! What the configuration has set on a queue or a topic.

use qferry_rules::attributes::AttributeMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A declaration as it was last applied. Clients may have changed the values since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub attributes: AttributeMap,
    pub tags: BTreeMap<String, String>,
}
