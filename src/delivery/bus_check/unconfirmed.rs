//! The acks of the events that a Classic bus has accepted since its last check, and when the next check is due.
//!
//! A call to a missing Classic bus (the original kind of EventBridge bus on AWS) succeeds, and its events are dropped.
//! So the acks are held until a later check *confirms* the call by finding the bus. To *withdraw* a call is to drop its
//! acks, so that Pulsar redelivers its messages.

use std::{mem, pin::pin, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use crate::flow::receipt::HeldAck;

/// The shortest time between two checks. A whole AWS account shares 50 such calls a second in a region.
const BUSY_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// While this many events wait for a check, checks come at `BUSY_CHECK_INTERVAL`. A broker sends a consumer only a
/// limited number of unacked messages, so at high rates slow acks would slow the reading.
const EVENTS_FOR_BUSY_CHECKS: usize = 1000;

/// The events of one call that the bus accepted. Dropping this has their messages delivered again.
pub struct AcceptedCall {
    pub started: Instant,
    /// How many events were accepted. That includes the daemon's own events, which have no acks.
    pub event_count: usize,
    pub acks: Vec<HeldAck>,
}

impl AcceptedCall {
    fn release_acks(self) {
        for ack in self.acks {
            ack.release();
        }
    }
}

/// The accepted calls that no check has confirmed yet.
pub struct UnconfirmedCalls {
    /// The channel on which the delivery sends each call that the bus has accepted.
    arriving: mpsc::UnboundedReceiver<AcceptedCall>,
    /// Whether the delivery has ended, so that no further call will arrive.
    is_closed: bool,
    /// The calls in the order of their arrival.
    calls: Vec<AcceptedCall>,
    /// The sum of the events in `calls`.
    event_count: usize,
    /// When the present bus became ready. A call that started before this time went to an earlier bus, so no check can
    /// confirm the call.
    bus_ready_at: Instant,
    /// Whether each call's acks go out as soon as the call arrives. This is set while a global endpoint has failed over
    /// to its second region, whose bus the sink cannot check.
    releases_unchecked: bool,
}

impl UnconfirmedCalls {
    pub fn new(arriving: mpsc::UnboundedReceiver<AcceptedCall>) -> Self {
        Self {
            arriving,
            is_closed: false,
            calls: Vec::new(),
            event_count: 0,
            bus_ready_at: Instant::now(),
            releases_unchecked: false,
        }
    }

    pub fn event_count(&self) -> usize {
        self.event_count
    }

    /// Returns how many calls have arrived. A check that starts now can confirm just these.
    pub fn call_count(&self) -> usize {
        self.calls.len()
    }

    /// Waits for the next accepted call and takes it in, or notes that the delivery has ended.
    async fn receive(&mut self) {
        let Some(call) = self.arriving.recv().await else {
            self.is_closed = true;
            return;
        };
        let started = call.started;
        if started < self.bus_ready_at {
            // The call went to an earlier bus, so its messages must be delivered again.
            drop(call);
        } else if self.releases_unchecked {
            call.release_acks();
            // A check becomes due only while a call waits, and only a check can show that the failover has ended. So
            // one empty call stays.
            self.calls = vec![AcceptedCall { started, event_count: 0, acks: Vec::new() }];
        } else {
            self.event_count += call.event_count;
            self.calls.push(call);
        }
    }

    /// Runs `work`, and takes in the calls that arrive meanwhile. After each call, `on_arrival` gets the number of
    /// events that wait for a check.
    ///
    /// If calls arrive and the delivery then ends, this gives up `work` and returns `None`. The shutdown needs a check
    /// that starts after those calls, and that check should not wait for a slow one that started before them.
    pub async fn receive_during<T>(&mut self, work: impl Future<Output = T>, on_arrival: impl Fn(usize)) -> Option<T> {
        let calls_before = self.calls.len();
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return Some(result),
                () = self.receive(), if !self.is_closed => on_arrival(self.event_count),
            }
            if self.is_closed && self.calls.len() > calls_before {
                return None;
            }
        }
    }

    /// Takes in calls until the next check is due, and returns `true`. Returns `false` instead if the delivery has
    /// ended and no ack needs a check. While no call waits, no check becomes due.
    pub async fn wait_for_next_check(&mut self, last_check: Instant, quiet_interval: Duration) -> bool {
        loop {
            if self.is_closed && (self.calls.is_empty() || self.releases_unchecked) {
                return false;
            }
            // Once the delivery has ended, its shutdown waits only for this check.
            let is_urgent = self.is_closed || self.event_count >= EVENTS_FOR_BUSY_CHECKS;
            let interval = if is_urgent { BUSY_CHECK_INTERVAL } else { quiet_interval };
            tokio::select! {
                biased;
                () = sleep_until(last_check + interval), if !self.calls.is_empty() => return true,
                () = self.receive(), if !self.is_closed => {}
            }
        }
    }

    /// Releases the acks of the `call_count` oldest calls.
    pub fn release_oldest(&mut self, call_count: usize) {
        for call in self.calls.drain(..call_count) {
            self.event_count -= call.event_count;
            call.release_acks();
        }
    }

    /// Starts or stops releasing acks without a check. Starting also releases every ack that is held.
    pub fn set_release_unchecked(&mut self, releases_unchecked: bool) {
        self.releases_unchecked = releases_unchecked;
        if releases_unchecked {
            self.release_oldest(self.calls.len());
        }
    }

    /// Has the messages of every waiting call delivered again, and returns the number of their events.
    pub fn withdraw_all(&mut self) -> usize {
        self.calls.clear();
        self.releases_unchecked = false;
        mem::take(&mut self.event_count)
    }

    /// Records that a bus has become ready. Only the calls that start from now on can be confirmed.
    pub fn note_bus_ready(&mut self) {
        self.bus_ready_at = Instant::now();
    }

    /// Has the messages of every call that arrives delivered again, and returns when the delivery has ended.
    pub async fn withdraw_until_closed(&mut self) {
        while let Some(call) = self.arriving.recv().await {
            drop(call);
        }
    }
}
