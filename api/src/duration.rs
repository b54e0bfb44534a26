//! Durations as Kubernetes' flags spell them: `90s`, `1h30m`, `1.5h`, `250ms`.

use std::time::Duration;

use jiff::SignedDuration;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration; write a number and a unit, such as 500ms, 30s, 5m or 1h30m")]
pub struct InvalidDuration(String);

pub fn parse(text: &str) -> Result<Duration, InvalidDuration> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let signed = text.parse::<SignedDuration>().ok();
    signed.and_then(|signed| Duration::try_from(signed).ok()).ok_or_else(|| InvalidDuration(text.to_owned()))
}

/// The spelling that upstream's messages use, such as `5m0s`. `parse` reads it back.
pub fn format(duration: Duration) -> String {
    let whole = duration.as_secs();
    let decimal = |units: u64, fraction: u32, digits: usize| {
        format!("{units}.{fraction:0digits$}").trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let seconds = decimal(whole % 60, duration.subsec_nanos(), 9);
    match whole {
        0 if !duration.is_zero() => {
            format!("{}ms", decimal(duration.subsec_millis().into(), duration.subsec_nanos() % 1_000_000, 6))
        }
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{seconds}s", whole / 60),
        _ => format!("{}h{}m{seconds}s", whole / 3600, whole / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_back_as_written() {
        for (text, millis) in [("0s", 0), ("250ms", 250), ("1.5s", 1500), ("5m0s", 300_000), ("1h30m10s", 5_410_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)));
            assert_eq!(format(Duration::from_millis(millis)), text);
        }
    }

    #[test]
    fn a_duration_needs_a_unit_and_is_not_negative() {
        for text in ["", "5", "-1s", "soon"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert_eq!(parse("0"), Ok(Duration::ZERO));
    }
}
