//! Finding `metadata.managedFields` in an object's JSON. It is often half of the object, and few readers want it.

use std::borrow::Cow;
use std::ops::Range;

/// Where the list of entries is.
pub fn locate(json: &[u8]) -> Option<Range<usize>> {
    crate::json::locate(json, &["metadata", "managedFields"])
}

/// The object with a null in the place of its entries, and those entries.
pub fn split(json: &[u8]) -> (Cow<'_, [u8]>, Option<&[u8]>) {
    match locate(json) {
        Some(at) => ([&json[..at.start], &b"null"[..], &json[at.end..]].concat().into(), Some(&json[at])),
        None => (json.into(), None),
    }
}

/// The object with no entries. An update that sends none leaves those on the server in place.
pub fn without(json: &[u8]) -> Cow<'_, [u8]> {
    split(json).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_objects_own_entries_are_cut() {
        let around = |entries| {
            let nested = r#"{"metadata":{"managedFields":[1]}}"#;
            format!(r#"{{"a\n":{nested},"metadata":{{"name":"n","managedFields":{entries},"uid":"u"}},"z":{nested}}}"#)
        };
        let json = around(r#"[{"manager":"]"}]"#);
        let (rest, entries) = split(json.as_bytes());
        assert_eq!(str::from_utf8(&rest).unwrap(), around("null"));
        assert_eq!(entries.unwrap(), br#"[{"manager":"]"}]"#);
    }

    #[test]
    fn anything_else_is_left_alone() {
        for json in ["", "[]", "{", r#"{"metadata":7}"#, r#"{"metadata":{},"spec":{"managedFields":[]}}"#] {
            assert_eq!(without(json.as_bytes()), json.as_bytes());
        }
    }
}
