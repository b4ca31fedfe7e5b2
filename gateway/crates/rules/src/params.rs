//! Parameter types that both protocols decode into.

use crate::error::{Result, invalid};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;

/// Bounds the memory that decoding takes. It is far above any action's own limit, so users see that
/// limit's error first.
const MAX_ITEMS: usize = 200;

/// A whole number. The Query protocol spells it as text.
#[derive(Clone, Copy, Debug)]
pub struct Int(i64);

/// The number, if it was given and is in range.
pub fn in_range(name: &str, given: Option<Int>, range: RangeInclusive<u32>) -> Result<Option<u32>> {
    let check = |Int(value)| {
        u32::try_from(value).ok().filter(|value| range.contains(value)).ok_or_else(|| {
            invalid(format!(
                "{name} must be from {} to {}; got {value}.",
                range.start(),
                range.end()
            ))
        })
    };
    given.map(check).transpose()
}

impl<'de> Deserialize<'de> for Int {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Whole;
        impl Visitor<'_> for Whole {
            type Value = Int;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a whole number")
            }

            fn visit_i64<E>(self, value: i64) -> std::result::Result<Int, E> {
                Ok(Int(value))
            }

            fn visit_u64<E>(self, value: u64) -> std::result::Result<Int, E> {
                Ok(Int(value.try_into().unwrap_or(i64::MAX)))
            }

            /// Python sends a computed timeout as `30.0`.
            fn visit_f64<E: Error>(self, value: f64) -> std::result::Result<Int, E> {
                self.visit_str(&value.to_string())
            }

            fn visit_str<E: Error>(self, text: &str) -> std::result::Result<Int, E> {
                let unexpected = serde::de::Unexpected::Str(text);
                text.parse().map(Int).map_err(|_| E::invalid_value(unexpected, &self))
            }
        }
        deserializer.deserialize_any(Whole)
    }
}

/// A list of bounded length. `null` reads as empty.
#[derive(Debug)]
pub struct List<T>(pub Vec<T>);

/// A map of bounded size. `null` reads as empty.
#[derive(Debug)]
pub struct Map<V>(pub BTreeMap<String, V>);

struct Bounded<C>(PhantomData<C>);

fn too_many<E: Error>() -> E {
    E::custom(format!("a list or a map may have at most {MAX_ITEMS} items"))
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<List<T>> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> std::result::Result<List<T>, E> {
        Ok(List::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<List<T>, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            list.push(item);
            if list.len() > MAX_ITEMS {
                return Err(too_many());
            }
        }
        Ok(List(list))
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for Bounded<Map<V>> {
    type Value = Map<V>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_unit<E>(self) -> std::result::Result<Map<V>, E> {
        Ok(Map::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut items: A) -> std::result::Result<Map<V>, A::Error> {
        let mut map = BTreeMap::new();
        while let Some((key, value)) = items.next_entry()? {
            map.insert(key, value);
            if map.len() > MAX_ITEMS {
                return Err(too_many());
            }
        }
        Ok(Map(map))
    }
}

macro_rules! bounded_collection {
    ($($name:ident),*) => {$(
        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self(Default::default())
            }
        }

        impl<'de, T: Deserialize<'de>> Deserialize<'de> for $name<T> {
            fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                from.deserialize_any(Bounded::<Self>(PhantomData))
            }
        }
    )*};
}
bounded_collection!(List, Map);

/// The request of an action that takes only a queue.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct OnlyQueue {
    pub queue_url: Option<String>,
}

/// The answer of an action that has no result.
#[derive(Serialize)]
pub struct Done {}
