//! Judging from the results of its calls whether a destination works as a whole.
//!
//! - A destination has an *outage* while no event at all can get through: the bus check (the request that confirms that
//!   the bus exists) blocks it, or its calls keep failing for a reason that no event can cause.
//! - A destination is *failing* during an outage, and also after a long run of failed first attempts. Only first
//!   attempts count, since the retries of stuck events fail whether or not the destination works.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Delivery, Gate,
    call::{Call, CallOutcome},
};
use crate::{
    flow::availability::BusState,
    model::failure::{Class, Code, Failure},
    observe::Dependency,
};

/// A destination counts as failing once this many calls with first attempts have failed with no success between them.
/// The number is high enough that a few bad events in a row are not mistaken for a failing destination.
const FAILED_CALLS_BEFORE_FAILING: usize = 20;
/// How long a run of failed calls must have lasted before events are parked untried. A run of bad events also makes
/// many calls fail in a row, but the first healthy event behind them ends that run within a round trip.
const FAILING_BEFORE_PARKING_UNTRIED: Duration = Duration::from_secs(2);

/// The run of failed calls since a destination last accepted an event.
#[derive(Default)]
pub struct FailureStreak {
    /// How many calls with first attempts have had a transient failure, and got no event through.
    failed_first_attempt_calls: usize,
    /// When the first call of the run failed.
    started: Option<Instant>,
    last_failure: Option<Arc<Failure>>,
    /// When the run first looked like an outage, or a first attempt was first denied. A replica whose buses all keep
    /// refusing disconnects from the subscription.
    refusing_since: Option<Instant>,
}

impl FailureStreak {
    /// Tells whether the run is long enough for the destination to count as failing.
    fn is_long(&self) -> bool {
        self.failed_first_attempt_calls >= FAILED_CALLS_BEFORE_FAILING
    }
}

/// What can have caused a failure: the destination, or the events that were sent.
#[derive(Clone, Copy, PartialEq)]
pub enum FailureCause {
    /// The destination, since no event can cause such a failure.
    Destination,
    /// The destination or an event. The failure is a server error for a whole call, which one event can cause but
    /// seldom does.
    Unknown,
    /// Single events, or their source and type.
    Events,
}

impl FailureCause {
    pub fn of(failure: &Failure, has_call_failed_as_whole: bool) -> Self {
        if !has_call_failed_as_whole {
            return Self::Events;
        }
        match failure.code {
            // A policy can deny some sources and detail types, and allow others.
            Code::AccessDenied => Self::Events,
            // One invalid event can make the service refuse the whole call.
            code if code.class() == Class::Rejected => Self::Events,
            Code::BusError => Self::Unknown,
            _ => Self::Destination,
        }
    }
}

impl Delivery {
    /// Updates the pace, the limit on calls in flight and the failure streak with the outcome of a call.
    pub(super) fn learn_from(&mut self, outcome: &CallOutcome) {
        let now = Instant::now();
        if outcome.has_accepted_events() {
            self.failure_streak = FailureStreak::default();
            self.pace.note_event_accepted(now);
        }
        // The quota counts calls, so a stray throttled event does not show that calls are too frequent. A lower rate
        // would not stop such events, and each would lower the rate again. So only a mostly throttled call counts.
        if outcome.is_mostly_throttled() {
            self.pace.lower_rate_after_throttle(outcome.call.started, now);
        } else if !outcome.has_accepted_events()
            && let Some(failure) = outcome.first_transient_or_blocked()
        {
            let cause = FailureCause::of(failure, outcome.has_failed_as_whole);
            self.extend_failure_streak(&outcome.call, failure, now);
            self.detect_outage(&outcome.call, failure, cause, now);
        } else {
            // An event was accepted, or no failure is transient or blocked. Either way, the destination is up.
            self.note_destination_up(&outcome.call, now);
        }
    }

    /// Records that the answer to a call has shown the destination to be up.
    fn note_destination_up(&mut self, call: &Call, now: Instant) {
        self.pace.note_destination_answered();
        self.in_flight_limit.note_answer(now - call.started);
    }

    /// Counts a call that got no event through.
    fn extend_failure_streak(&mut self, call: &Call, failure: &Failure, now: Instant) {
        self.failure_streak.started.get_or_insert(now);
        self.failure_streak.last_failure = Some(Arc::new(failure.clone()));
        // A call with neither first attempts nor retries has only events from the retry topic. Those events were stuck
        // before and are expected to fail, so such a call is not counted.
        if failure.code.class() == Class::Transient && (call.has_first_attempts || call.has_retries) {
            self.failure_streak.failed_first_attempt_calls += usize::from(call.has_first_attempts);
            self.pace.note_no_event_accepted();
        }
    }

    /// Decides whether a call that got no event through is a sign of an outage, and backs off if it is.
    fn detect_outage(&mut self, call: &Call, failure: &Failure, cause: FailureCause, now: Instant) {
        let is_outage = match cause {
            FailureCause::Destination => true,
            FailureCause::Unknown => self.failure_streak.is_long(),
            FailureCause::Events => false,
        };
        let is_first_attempt_denied = failure.code == Code::AccessDenied && call.has_first_attempts;
        if is_outage || is_first_attempt_denied {
            self.failure_streak.refusing_since.get_or_insert(now);
        }
        if is_outage {
            self.pace.back_off_for_outage(call.started, now);
        } else if cause == FailureCause::Events {
            self.note_destination_up(call, now);
        }
    }

    /// Returns the failure behind the destination's outage, or `None` if there is no outage. The *gate* holds the bus
    /// check's verdict on whether calls may start.
    pub(super) fn outage(&self) -> Option<Arc<Failure>> {
        match &*self.gate.borrow() {
            Gate::Blocked(failure) => Some(failure.clone()),
            _ if self.pace.has_lasting_outage() => self.failure_streak.last_failure.clone(),
            _ => None,
        }
    }

    /// Returns the destination's failure while the destination is failing. New events are then taken off the queue
    /// even if they cannot be sent.
    pub(super) fn destination_failure(&self) -> Option<Arc<Failure>> {
        if let Some(failure) = self.outage() {
            Some(failure)
        } else if self.failure_streak.is_long() {
            self.failure_streak.last_failure.clone()
        } else {
            None
        }
    }

    /// Tells whether the destination has failed for so long that an event which has had no attempt would surely fail
    /// too.
    pub(super) fn has_lasting_failure(&self, now: Instant) -> bool {
        let has_lasted = |started: Instant| now - started >= FAILING_BEFORE_PARKING_UNTRIED;
        self.outage().is_some()
            || (self.failure_streak.is_long() && self.failure_streak.started.is_some_and(has_lasted))
    }

    /// Reports the state of a target's bus to the sources, if that state has changed. An enrichment has no bus, and
    /// reports nothing.
    pub(super) fn report_availability(&mut self) {
        let state = BusState {
            allows_calls: self.may_call(),
            is_blocked: matches!(*self.gate.borrow(), Gate::Blocked(_)),
            has_outage: self.pace.has_lasting_outage(),
            refusing_since: self.failure_streak.refusing_since,
        };
        if let Dependency::Target(name) = &self.policy.dependency
            && self.reported_state != Some(state)
        {
            self.reported_state = Some(state);
            self.context.availability.report(name, state);
        }
    }
}
