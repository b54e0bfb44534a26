//! Finding one value in JSON text, without reading what comes after it.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The value at `path`, if it is a `T`. An object's metadata comes first, so this is cheap for anything in it.
pub fn read<'de, T: Deserialize<'de>>(json: &'de [u8], path: &[&str]) -> Option<T> {
    let mut found = None;
    // The search leaves its maps unfinished, which the parser counts as an error.
    let _ = Search { path, found: &mut found }.deserialize(&mut serde_json::Deserializer::from_slice(json));
    found
}

/// Where the value at `path` is.
pub fn locate(json: &[u8], path: &[&str]) -> Option<Range<usize>> {
    let text = read::<&RawValue>(json, path)?.get();
    let start = text.as_ptr().addr() - json.as_ptr().addr();
    Some(start..start + text.len())
}

struct Search<'a, T> {
    path: &'a [&'a str],
    found: &'a mut Option<T>,
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Search<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        if !self.path.is_empty() {
            return source.deserialize_map(self);
        }
        *self.found = Some(T::deserialize(source)?);
        Ok(())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Search<'_, T> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        while let Some(key) = source.next_key::<&RawValue>()? {
            match self.path {
                [wanted, path @ ..] if key.get().trim_matches('"') == *wanted => {
                    return source.next_value_seed(Search { path, found: self.found });
                }
                _ => _ = source.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
