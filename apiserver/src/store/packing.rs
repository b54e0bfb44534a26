//! A record as both backends keep it: its expiry, and its JSON compressed. docs/storage.md describes the format.

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::Encoded;
use super::backend::Record;

const NEVER: i64 = 0;
/// Far above any object's size. A damaged length must not be allocated.
const MAX_JSON_BYTES: usize = 64 << 20;

/// `front` is for the backend's own use.
pub(super) fn pack(front: &[u8], record: &Record) -> Vec<u8> {
    let expires = record.expires.map_or(NEVER, Timestamp::as_millisecond);
    [front, &expires.to_be_bytes(), &lz4_flex::compress_prepend_size(record.encoded.json())].concat()
}

pub(super) fn unpack(bytes: &[u8]) -> Result<Record, String> {
    let (expires, rest) = bytes.split_first_chunk().ok_or("no expiry")?;
    let expires = match i64::from_be_bytes(*expires) {
        NEVER => None,
        millisecond => Some(Timestamp::from_millisecond(millisecond).map_err(|error| error.to_string())?),
    };
    let length = rest.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
    length.filter(|length| *length <= MAX_JSON_BYTES).ok_or("no possible length")?;
    let json = lz4_flex::decompress_size_prepended(rest).map_err(|error| error.to_string())?;
    serde_json::from_slice::<IgnoredAny>(&json).map_err(|error| format!("its JSON is malformed: {error}"))?;
    let encoded = Encoded::new(json.into()).map_err(|error| error.to_string())?;
    Ok(Record { encoded, expires, attributes: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_must_be_json_to_its_end() {
        let read_back = |json: &'static str| {
            let record = Record { encoded: Encoded::new(json.into()).unwrap(), expires: None, attributes: None };
            unpack(&pack(&[], &record)).map(drop)
        };
        assert_eq!(read_back(r#"{"metadata":{"resourceVersion":"1"},"data":{}}"#), Ok(()));
        assert!(read_back(r#"{"metadata":{"resourceVersion":"1"},"data":{]}"#).unwrap_err().contains("malformed"));
    }
}
