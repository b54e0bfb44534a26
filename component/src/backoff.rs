//! Waits that double after each failure, with jitter so that many clients do not retry in step.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    /// For an apiserver that cannot be reached: never so long that its return goes unnoticed for a second.
    pub const fn reconnecting() -> Self {
        Self::new(Duration::from_millis(10), Duration::from_millis(500))
    }

    /// Counts a failure, and says how long to wait after it.
    pub fn next_delay(&mut self) -> Duration {
        let ceiling = self.first.saturating_mul(2_u32.saturating_pow(self.failures)).min(self.longest);
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(rand::random_range(0.5..=1.0))
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    /// Failures since the last reset.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_the_longest() {
        let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(10));
        for ceiling in [2, 4, 8].into_iter().chain([10; 100]).map(Duration::from_secs) {
            assert!((ceiling / 2..=ceiling).contains(&backoff.next_delay()));
        }
        backoff.reset();
        assert!(backoff.next_delay() <= Duration::from_secs(2));
    }
}
