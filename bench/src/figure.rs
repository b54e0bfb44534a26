//! Printing figures: one a line, with a tab between the name, the number and the unit.

use std::fmt::Display;
use std::time::Duration;

pub fn report(name: impl Display, value: f64, unit: &str) {
    let decimals = match value.abs() {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    println!("{name}\t{value:.decimals$}\t{unit}");
}

pub fn time(name: impl Display, time: Duration) {
    match time.as_secs_f64() {
        seconds @ 1.0.. => report(name, seconds, "s"),
        seconds @ 0.001.. => report(name, seconds * 1e3, "ms"),
        seconds => report(name, seconds * 1e6, "µs"),
    }
}

pub fn size(name: impl Display, bytes: u64) {
    report(name, bytes as f64 / f64::from(1 << 20), "MiB");
}

/// The least of `times` that `percent` of them do not exceed.
pub fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort_unstable();
    times.get((times.len() * percent).div_ceil(100).saturating_sub(1)).copied().unwrap_or_default()
}
