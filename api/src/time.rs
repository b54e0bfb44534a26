//! Timestamps as the API stores them: in whole seconds.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// `instant` as it will read back from the API, so that a written object equals its stored copy.
pub fn stamp(instant: Timestamp) -> Time {
    Time(Timestamp::from_second(instant.as_second()).unwrap_or(instant))
}

/// `seconds` after `instant`, stopping at the ends of time rather than overflowing on a user's number.
pub fn after(instant: Timestamp, seconds: i64) -> Timestamp {
    let limit = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    instant.checked_add(jiff::SignedDuration::from_secs(seconds)).unwrap_or(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_drops_the_fraction() {
        assert_eq!(stamp(Timestamp::from_millisecond(1999).unwrap()).0.as_millisecond(), 1000);
    }

    #[test]
    fn absurd_offsets_saturate() {
        assert_eq!(after(Timestamp::UNIX_EPOCH, 5).as_second(), 5);
        assert_eq!(after(Timestamp::UNIX_EPOCH, i64::MAX), Timestamp::MAX);
        assert_eq!(after(Timestamp::UNIX_EPOCH, i64::MIN), Timestamp::MIN);
    }
}
