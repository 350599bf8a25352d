//! Deciding how soon the next call may start.
//!
//! Three independent things slow a delivery down:
//!
//! - The rate of calls keeps to `maxCallsPerSecond`, and to the quota that throttling has revealed.
//! - In an outage, all calls back off.
//! - After many calls in a row that got no event through, retries back off, while new events keep their pace.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::runtime::backoff::Backoff;

/// The span over which quotas count calls, and the unit of time of every rate here.
const SECOND: Duration = Duration::from_secs(1);
/// The fraction by which the rate exceeds what got through. Sending a little too much keeps the quota used up, at the
/// price of about this fraction of calls being throttled.
const RATE_HEADROOM: f64 = 0.015;
/// How much lost time calls may catch up on in a burst. At a high rate, a timer is coarser than the gap between calls
/// and wakes the delivery late. Without catching up, the calls would stay below the rate.
const LONGEST_CATCH_UP: Duration = Duration::from_millis(10);
/// Retries back off once this many calls in a row have got no event through. After fewer, they keep to
/// `intervalRetryTimeMs`, since a few such calls may be the fault of their own events.
const FAILED_CALLS_BEFORE_RETRY_BACKOFF: usize = 20;
/// An outage counts as lasting once its backoff has grown to this wait, which the third failure in a row brings about.
const LASTING_OUTAGE_WAIT: Duration = Duration::from_millis(250);
/// For this long after a throttled call, the quota is taken to be nearly used up.
const RECENT_THROTTLE: Duration = Duration::from_secs(60);

/// The rate limiter and the backoff of one destination's calls.
pub struct Pace {
    /// When each call of the last second started, oldest first, without the calls that were throttled.
    recent_starts: VecDeque<Instant>,
    last_throttle: Option<Throttle>,
    /// The most calls a second that the settings allow. It is infinite if they set no limit.
    max_rate: f64,
    /// When the rate lets the next call start.
    next_call: Instant,
    outage: Option<Outage>,
    /// How many calls have got no event through since an event was last accepted.
    failed_calls_in_a_row: usize,
    /// The growing wait between retries while calls keep failing, which sets `next_retries`.
    retry_backoff: Backoff,
    /// The earliest time at which more retries may get in line for a call.
    next_retries: Instant,
}

/// The rate that a throttled call has set.
#[derive(Clone, Copy)]
struct Throttle {
    calls_per_second: f64,
    /// When the rate was lowered.
    at: Instant,
}

impl Throttle {
    /// Returns the rate as it has grown since the throttle, to find out whether more of the quota is free.
    ///
    /// The exponent grows with the fourth power of the time. The rate is up by 1.5% after one second and by 27% after
    /// two, and is past any quota after five.
    fn grown_rate(self, now: Instant) -> f64 {
        let seconds = (now - self.at).as_secs_f64();
        self.calls_per_second * (RATE_HEADROOM * seconds.powi(4)).exp()
    }
}

/// The backoff while calls fail because of the destination, and not because of their events.
struct Outage {
    backoff: Backoff,
    /// The current time between calls.
    wait: Duration,
    /// When the wait last grew. A call that started earlier was already in flight then, so its failure does not
    /// lengthen the wait again.
    last_failure: Instant,
    /// When the backoff lets the next call start.
    next_call: Instant,
}

impl Pace {
    pub fn new(max_calls_per_second: Option<u64>, now: Instant) -> Self {
        Self {
            recent_starts: VecDeque::new(),
            last_throttle: None,
            max_rate: max_calls_per_second.map_or(f64::INFINITY, |calls| calls as f64),
            next_call: now,
            outage: None,
            failed_calls_in_a_row: 0,
            retry_backoff: Backoff::default(),
            next_retries: now,
        }
    }

    /// Returns the earliest time at which the next call may start.
    pub fn next_call(&self) -> Instant {
        match &self.outage {
            Some(outage) => outage.next_call.max(self.next_call),
            None => self.next_call,
        }
    }

    /// Returns the earliest time at which further retries may get in line.
    pub fn next_retries(&self) -> Instant {
        self.next_retries
    }

    /// Tells whether calls have kept failing because of the destination for more than a moment.
    pub fn has_lasting_outage(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.wait >= LASTING_OUTAGE_WAIT)
    }

    /// Tells whether the destination has throttled a call lately, so that its quota may be used up.
    pub fn was_throttled_recently(&self, now: Instant) -> bool {
        self.last_throttle.is_some_and(|throttle| now - throttle.at < RECENT_THROTTLE)
    }

    /// Counts a call against the rate, and sets the time of the next call.
    pub fn note_call_started(&mut self, now: Instant) {
        self.forget_starts_until(now - SECOND);
        self.recent_starts.push_back(now);
        let gap = SECOND.div_f64(self.rate(now));
        self.next_call = self.next_call.max(now - LONGEST_CATCH_UP) + gap;
        if let Some(outage) = &mut self.outage {
            outage.next_call = now + outage.wait;
        }
    }

    /// Records an answer that shows the destination to be up, which ends any outage.
    pub fn note_destination_answered(&mut self) {
        self.outage = None;
    }

    /// Records that an event got through, which ends the backoff of retries.
    pub fn note_event_accepted(&mut self, now: Instant) {
        self.failed_calls_in_a_row = 0;
        self.retry_backoff = Backoff::default();
        self.next_retries = now;
    }

    /// Records a call that got no event through. Its events may be the cause, so this slows only the retries.
    pub fn note_no_event_accepted(&mut self) {
        self.failed_calls_in_a_row += 1;
    }

    /// Records that retries got in line, and delays the next retries if calls keep failing.
    pub fn note_retries_admitted(&mut self, now: Instant) {
        if self.failed_calls_in_a_row >= FAILED_CALLS_BEFORE_RETRY_BACKOFF {
            self.next_retries = now + self.retry_backoff.next_wait();
        }
    }

    /// Lowers the rate after a throttled call. The calls of the last second that were not throttled are taken to be
    /// this replica's share of the quota.
    pub fn lower_rate_after_throttle(&mut self, call_started: Instant, now: Instant) {
        self.outage = None;
        self.forget_starts_until(now - SECOND);
        // The throttled call did not get through, so it must not count towards the rate that the quota allows.
        let index_of_call = self.recent_starts.partition_point(|&start| start < call_started);
        self.recent_starts.remove(index_of_call);
        // Adding 1 keeps the rate above zero when nothing got through.
        let share_of_quota = self.recent_starts.len() as f64 * (1.0 + RATE_HEADROOM) + 1.0;
        self.last_throttle = Some(Throttle { calls_per_second: share_of_quota.min(self.rate(now)), at: now });
    }

    /// Starts or lengthens the backoff of all calls, after a call that failed because of the destination. Calls that
    /// were in flight together count as one failure.
    pub fn back_off_for_outage(&mut self, call_started: Instant, now: Instant) {
        if self.outage.as_ref().is_none_or(|outage| call_started >= outage.last_failure) {
            let mut backoff = self.outage.take().map(|outage| outage.backoff).unwrap_or_default();
            let wait = backoff.next_wait();
            self.outage = Some(Outage { backoff, wait, last_failure: now, next_call: now + wait });
        }
    }

    /// Returns how many calls a second may start now. The rate is infinite while nothing limits it.
    fn rate(&self, now: Instant) -> f64 {
        match self.last_throttle {
            Some(throttle) => throttle.grown_rate(now).min(self.max_rate),
            None => self.max_rate,
        }
    }

    fn forget_starts_until(&mut self, time: Instant) {
        while self.recent_starts.pop_front_if(|start| *start <= time).is_some() {}
    }
}
