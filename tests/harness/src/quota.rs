//! A quota of calls a second. AWS does not say how it counts them, so there are two ways.

use std::time::Duration;

#[derive(Debug)]
pub struct Quota {
    rate: f64,
    /// With none, the count starts over each second.
    burst: Option<f64>,
    left: f64,
    last: Duration,
}

impl Quota {
    pub fn bucket(rate: u32, burst: u32) -> Self {
        Self { rate: rate.into(), burst: Some(burst.into()), left: burst.into(), last: Duration::ZERO }
    }

    pub fn each_second(rate: u32) -> Self {
        Self { burst: None, ..Self::bucket(rate, rate) }
    }

    pub fn admits(&mut self, now: Duration) -> bool {
        self.left = match self.burst {
            Some(burst) => burst.min(self.left + (now - self.last).as_secs_f64() * self.rate),
            None if now.as_secs() > self.last.as_secs() => self.rate,
            None => self.left,
        };
        self.last = now;
        let admitted = self.left >= 1.0;
        self.left -= f64::from(u8::from(admitted));
        admitted
    }
}
