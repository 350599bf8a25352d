//! How long to wait before trying again.

use std::time::Duration;

/// Waits that double from a tenth of a second to five seconds.
#[derive(Default)]
pub struct Backoff {
    last: Duration,
}

impl Backoff {
    pub fn next_wait(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(Duration::from_millis(100), Duration::from_secs(5));
        jitter(self.last)
    }
}

/// About `wait`, so that what failed together does not return together.
pub fn jitter(wait: Duration) -> Duration {
    wait.mul_f64(0.8 + 0.4 * fastrand::f64())
}
