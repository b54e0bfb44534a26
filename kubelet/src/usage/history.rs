//! Turns a count of CPU time into a rate.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// Ten periods of a CPU quota. Over fewer, a throttled container's rate would be far off.
pub const SHORTEST_WINDOW: Duration = Duration::from_secs(1);
/// What the window settles at while somebody keeps asking.
const USUAL_WINDOW: Duration = Duration::from_secs(15);
const LONGEST_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub nanocores: i64,
    pub window: Duration,
}

/// Earlier counts, the oldest first.
#[derive(Default)]
pub struct History(VecDeque<(Instant, Duration)>);

impl History {
    /// The rate up to `now`. None until there is an earlier count that is neither too recent nor too old.
    pub fn record(&mut self, now: Instant, cpu_time: Duration) -> Option<Rate> {
        // A count that has gone down is of a cgroup that was made afresh.
        self.0.retain(|&(at, count)| now - at <= LONGEST_WINDOW && count <= cpu_time);
        while self.0.get(1).is_some_and(|&(at, _)| now - at >= USUAL_WINDOW) {
            self.0.pop_front();
        }
        if self.0.back().is_none_or(|&(at, _)| now - at >= SHORTEST_WINDOW) {
            self.0.push_back((now, cpu_time));
        }
        let &(since, count) = self.0.front().filter(|&&(at, _)| now - at >= SHORTEST_WINDOW)?;
        let nanocores = (cpu_time - count).as_nanos() * 1_000_000_000 / (now - since).as_nanos();
        Some(Rate { nanocores: nanocores.try_into().unwrap_or(i64::MAX), window: now - since })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_over_the_recent_past_and_never_over_a_moment_or_an_age() {
        let (mut history, start) = (History::default(), Instant::now());
        for (at, cpu_time, expected) in [
            (0, 5_000, None),
            (500, 5_100, None),
            (1_000, 5_250, Some((250, 1))),
            (16_000, 35_250, Some((2_000, 15))),
            (17_000, 37_250, Some((2_000, 16))),
            (100_000, 40_000, None),
            (102_000, 40_000, Some((0, 2))),
            (104_000, 10, None),
        ] {
            let rate = history.record(start + Duration::from_millis(at), Duration::from_millis(cpu_time));
            assert_eq!(rate.map(|rate| (rate.nanocores / 1_000_000, rate.window.as_secs())), expected, "at {at}");
        }
    }
}
