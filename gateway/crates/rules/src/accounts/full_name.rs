//! The name that tells a queue or a topic from all others of its kind.
use crate::names::check_queue_name;
use serde::{Deserialize, Serialize};

/// At home it is the plain name, and anywhere else it is the ARN. This is a stored format.
///
/// What is at home therefore stays there when `account_id` or `region` changes. A client's text
/// becomes one of these only through an [`Account`](super::Account), which checks it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FullName(String);

impl FullName {
    /// For a text that the control store holds, or that an account has checked.
    pub fn trusted(text: String) -> Self {
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name within its account and region.
    pub fn short(&self) -> &str {
        self.0.rsplit(':').next().unwrap_or_default()
    }

    /// What comes before the short name. It is empty at home.
    pub fn prefix(&self) -> &str {
        self.0.strip_suffix(self.short()).unwrap_or_default()
    }

    /// `None` at home.
    pub fn account_and_region(&self) -> Option<(&str, &str)> {
        let mut parts = self.0.rsplit(':').skip(1);
        parts.next().zip(parts.next())
    }

    /// The queue of this name in the same account and region. `None` if it is no queue's name.
    pub fn sibling(&self, queue: &str) -> Option<Self> {
        check_queue_name(queue).ok().map(|()| Self([self.prefix(), queue].concat()))
    }
}

impl std::fmt::Display for FullName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}
