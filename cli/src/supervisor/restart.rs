//! How long a dead component waits to be started again.

use std::time::Duration;

/// A process that lived this long was not in a crash loop.
const STABLE: Duration = Duration::from_secs(2);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct RestartDelay {
    next: Duration,
}

impl RestartDelay {
    pub fn after(&mut self, lifetime: Duration) -> Duration {
        let delay = if lifetime >= STABLE { Duration::ZERO } else { self.next };
        self.next = (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY);
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_crash_loop_is_slowed_down() {
        let mut delay = RestartDelay::default();
        let delays =
            [0, 0, 0, 0, 0, 0, 0, 0, 0, 60, 0].map(|lived| delay.after(Duration::from_secs(lived)).as_millis());
        assert_eq!(delays, [0, 100, 200, 400, 800, 1600, 3200, 5000, 5000, 0, 100]);
    }
}
