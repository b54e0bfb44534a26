//! Waits for a condition, with patience enough for an overloaded machine.

use std::fmt::Debug;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Looks until what it sees is acceptable, and returns that.
#[track_caller]
pub fn until<T: Debug>(mut look: impl FnMut() -> T, acceptable: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        let seen = look();
        if acceptable(&seen) {
            return seen;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting; the last thing seen was {seen:#?}");
        std::thread::sleep((began.elapsed() / 4).clamp(LONGEST_PAUSE / 25, LONGEST_PAUSE));
    }
}

#[track_caller]
pub fn until_equal<T: Debug + PartialEq<U>, U>(look: impl FnMut() -> T, expected: U) {
    until(look, |seen| *seen == expected);
}

#[track_caller]
pub fn until_text(look: impl FnMut() -> String, fragment: &str) -> String {
    until(look, |seen| seen.contains(fragment))
}
