//! The name of a trial, which is a run on a real account that leaves nothing behind.

use std::fmt;
use std::str::FromStr;

const START: &str = "trial";
const DIGITS: usize = 10;

/// `trial` and ten hexadecimal digits. All that a trial makes starts with it, and everything that
/// starts with it may be deleted, so no other text can become one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrialName(String);

impl TrialName {
    pub fn random() -> Self {
        Self(format!("{START}{:.DIGITS$}", crate::random::id().simple().to_string()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a native resource has this name as its prefix.
    pub fn owns(&self, resource: &str) -> bool {
        resource.strip_prefix(&self.0).is_some_and(|rest| rest.starts_with('-'))
    }
}

impl FromStr for TrialName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_digit = |it: u8| matches!(it, b'0'..=b'9' | b'a'..=b'f');
        let digits = text.strip_prefix(START).filter(|it| it.len() == DIGITS);
        let name = digits.filter(|it| it.bytes().all(is_digit)).map(|_| Self(text.into()));
        name.ok_or_else(|| format!("must be {START} and {DIGITS} of 0-9 and a-f"))
    }
}

impl fmt::Display for TrialName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trials_own_resources_are_its_to_delete() {
        let name = TrialName::random();
        assert_eq!(name.as_str().parse(), Ok(name.clone()));
        assert_eq!(crate::names::check_prefix(name.as_str()), None);
        assert!(name.owns(&format!("{name}-owner")) && !name.owns(&format!("{name}0-owner")));
        for other in ["qferry", "trial", "trialproduction", "trial0123456789a"] {
            assert!(other.parse::<TrialName>().is_err(), "{other}");
        }
    }
}
