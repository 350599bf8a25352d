//! When the next call may start.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::backoff::Backoff;

/// The span over which quotas count calls.
const SECOND: Duration = Duration::from_secs(1);
/// Sending a little more than gets through keeps the quota used up, at the price of this share being throttled.
const HEADROOM: f64 = 0.015;
/// Calls may catch up on this much lost time, since timers are coarser than the gap between calls.
const BURST: Duration = Duration::from_millis(10);
/// Calls in flight at the start. Each answer allows one more, so that replicas that start together swamp no quota.
const FIRST_WINDOW: usize = 16;

/// Slows down for a quota, and backs off while every call fails.
pub struct Pace {
    /// When each of the last second's calls started, less those that were throttled.
    recent: VecDeque<Instant>,
    /// The rate that the last throttle left, in calls a second, and when it came.
    throttle: Option<(f64, Instant)>,
    ceiling: f64,
    pub window: usize,
    next_call: Instant,
    outage: Option<Outage>,
}

struct Outage {
    backoff: Backoff,
    wait: Duration,
    /// A call that started before this says nothing about the time since.
    last_failure: Instant,
    next_call: Instant,
}

impl Pace {
    pub fn new(ceiling: Option<u64>, now: Instant) -> Self {
        let ceiling = ceiling.map_or(f64::INFINITY, |calls| calls as f64);
        Self { recent: VecDeque::new(), throttle: None, ceiling, window: FIRST_WINDOW, next_call: now, outage: None }
    }

    /// It stays near the last throttle's rate for a second, and is past any quota after five.
    fn rate(&self, now: Instant) -> f64 {
        let grown = |(rate, since): (f64, Instant)| rate * (HEADROOM * (now - since).as_secs_f64().powi(4)).exp();
        self.throttle.map_or(f64::INFINITY, grown).min(self.ceiling)
    }

    pub fn next_call(&self) -> Instant {
        self.outage.as_ref().map_or(self.next_call, |outage| outage.next_call.max(self.next_call))
    }

    pub fn started(&mut self, now: Instant) {
        self.forget_before(now - SECOND);
        self.recent.push_back(now);
        self.next_call = self.next_call.max(now - BURST) + SECOND.div_f64(self.rate(now));
        if let Some(outage) = &mut self.outage {
            outage.next_call = now + outage.wait;
        }
    }

    pub fn answered(&mut self) {
        self.window += 1;
        self.outage = None;
    }

    /// What got through in the last second is this replica's share of the quota.
    pub fn throttled(&mut self, started: Instant, now: Instant) {
        self.outage = None;
        self.forget_before(now - SECOND);
        self.recent.remove(self.recent.partition_point(|&other| other < started));
        let share = self.recent.len() as f64 * (1.0 + HEADROOM) + 1.0;
        self.throttle = Some((share.min(self.rate(now)), now));
    }

    /// The call failed as a whole, and not for its events.
    pub fn failed(&mut self, started: Instant, now: Instant) {
        if self.outage.as_ref().is_none_or(|outage| started >= outage.last_failure) {
            let mut backoff = self.outage.take().map(|outage| outage.backoff).unwrap_or_default();
            let wait = backoff.next_wait();
            self.outage = Some(Outage { backoff, wait, last_failure: now, next_call: now });
        }
    }

    fn forget_before(&mut self, start: Instant) {
        while self.recent.pop_front_if(|started| *started <= start).is_some() {}
    }
}
