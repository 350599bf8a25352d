//! When the next call may start.

use std::time::Duration;

use tokio::time::Instant;

use crate::backoff::Backoff;

/// In calls a second. The largest quota is where the first throttle starts cutting from.
const LARGEST_QUOTA: f64 = 10_000.0;
const SLOWEST: f64 = 1.0;
const CUT: f64 = 0.8;
/// The quota takes a few calls at the new rate to recover, so their throttles cut nothing more.
const CALLS_TO_JUDGE_BY: u32 = 10;
/// Gained for each call that gets through, so the rate grows by this share a second while it is the limit.
const GROWTH: f64 = 0.1;
/// Calls may catch up on this much lost time, since timers are coarser than the gap between calls.
const BURST: Duration = Duration::from_millis(10);

/// Slows down for a quota, and backs off while every call fails.
pub struct Pace {
    /// `None` until a call is throttled, and again once the rate has outgrown every quota.
    rate: Option<f64>,
    ceiling: Option<f64>,
    next_call: Instant,
    /// A call that started before this says nothing about the pace since.
    last_change: Instant,
    outage: Option<Outage>,
}

struct Outage {
    backoff: Backoff,
    wait: Duration,
    next_call: Instant,
}

impl Pace {
    pub fn new(ceiling: Option<u64>, now: Instant) -> Self {
        Self { rate: None, ceiling: ceiling.map(|calls| calls as f64), next_call: now, last_change: now, outage: None }
    }

    fn limit(&self) -> Option<f64> {
        self.rate.into_iter().chain(self.ceiling).reduce(f64::min)
    }

    pub fn next_call(&self) -> Instant {
        self.outage.as_ref().map_or(self.next_call, |outage| outage.next_call.max(self.next_call))
    }

    pub fn started(&mut self, now: Instant) {
        if let Some(rate) = self.limit() {
            self.next_call = self.next_call.max(now - BURST) + Duration::from_secs_f64(1.0 / rate);
        }
        if let Some(outage) = &mut self.outage {
            outage.next_call = now + outage.wait;
        }
    }

    pub fn answered(&mut self) {
        self.outage = None;
        self.rate = self.rate.map(|rate| rate + GROWTH).filter(|&rate| rate < 2.0 * LARGEST_QUOTA);
    }

    pub fn throttled(&mut self, started: Instant, now: Instant) {
        self.outage = None;
        if started >= self.last_change {
            let rate = (self.limit().unwrap_or(LARGEST_QUOTA) * CUT).max(SLOWEST);
            let gap = Duration::from_secs_f64(1.0 / rate);
            (self.rate, self.next_call) = (Some(rate), now + gap);
            self.last_change = now + gap * CALLS_TO_JUDGE_BY;
        }
    }

    /// The call failed as a whole, and not for its content.
    pub fn failed(&mut self, started: Instant, now: Instant) {
        if started >= self.last_change {
            let mut backoff = self.outage.take().map(|outage| outage.backoff).unwrap_or_default();
            let wait = backoff.next_wait();
            self.outage = Some(Outage { backoff, wait, next_call: now });
            self.last_change = now;
        }
    }
}
