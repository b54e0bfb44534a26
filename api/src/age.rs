//! Durations as kubectl's AGE column shows them: two or three significant figures.

use jiff::Timestamp;

const SECOND: (i64, char) = (1, 's');
const MINUTE: (i64, char) = (60, 'm');
const HOUR: (i64, char) = (3600, 'h');
const DAY: (i64, char) = (24 * HOUR.0, 'd');
const YEAR: (i64, char) = (365 * DAY.0, 'y');

/// How long ago `then` was.
pub fn since(then: Timestamp, now: Timestamp) -> String {
    human(now.duration_since(then).as_secs())
}

pub fn human(seconds: i64) -> String {
    // A second of skew between machines is forgiven.
    if seconds < -1 {
        return "<invalid>".to_owned();
    }
    let seconds = seconds.max(0);
    let (major, minor) = match seconds {
        s if s < 2 * MINUTE.0 => (SECOND, None),
        s if s < 10 * MINUTE.0 => (MINUTE, Some(SECOND)),
        s if s < 3 * HOUR.0 => (MINUTE, None),
        s if s < 8 * HOUR.0 => (HOUR, Some(MINUTE)),
        s if s < 2 * DAY.0 => (HOUR, None),
        s if s < 8 * DAY.0 => (DAY, Some(HOUR)),
        s if s < 2 * YEAR.0 => (DAY, None),
        s if s < 8 * YEAR.0 => (YEAR, Some(DAY)),
        _ => (YEAR, None),
    };
    let (whole, rest) = (seconds / major.0, seconds % major.0);
    match minor {
        Some((size, unit)) if rest >= size => format!("{whole}{}{}{unit}", major.1, rest / size),
        _ => format!("{whole}{}", major.1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precision_falls_as_age_grows() {
        let ages = [-2, -1, 119, 120, 125, 601, 10_800, 11_000, 30_000, 176_400, 700_000, 63_158_400, 400_000_000];
        let shown = ["<invalid>", "0s", "119s", "2m", "2m5s", "10m", "3h", "3h3m", "8h", "2d1h", "8d", "2y1d", "12y"];
        assert_eq!(ages.map(human), shown);
    }
}
