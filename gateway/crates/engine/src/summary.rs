//! Some numbers, reduced to what CloudWatch's statistics need.

use serde::{Deserialize, Serialize};

/// This is a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 4]", into = "[u64; 4]")]
pub struct Summary {
    pub count: u64,
    pub sum: u64,
    pub min: u64,
    pub max: u64,
}

impl Summary {
    pub fn of(value: u64) -> Self {
        Self { count: 1, sum: value, min: value, max: value }
    }

    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            (self.count, self.sum) = (self.count + other.count, self.sum + other.sum);
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        }
    }
}

impl Extend<usize> for Summary {
    fn extend<T: IntoIterator<Item = usize>>(&mut self, values: T) {
        values.into_iter().for_each(|value| self.merge(Self::of(value as u64)));
    }
}

impl From<[u64; 4]> for Summary {
    fn from([count, sum, min, max]: [u64; 4]) -> Self {
        Self { count, sum, min, max }
    }
}

impl From<Summary> for [u64; 4] {
    fn from(Summary { count, sum, min, max }: Summary) -> Self {
        [count, sum, min, max]
    }
}
