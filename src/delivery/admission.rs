//! Putting events in line for a call, which is to add them to `batcher` or to `separate_calls`.
//!
//! Retries take turns with new events, so that neither starves the other. While a destination is failing, new events
//! that find no place in line are *deferred*: taken off the queue and kept untried, so that their sources can go on.
//! To *park* an event is to store its message in the retry topic, where each *round* tries the event once.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Delivery, Job, job::FailureScope};
use crate::{flow::ordering::OrderingGroup, model::failure::Failure};

/// An event is retried alone once this many of its calls have ended in a server error, so that it neither causes nor
/// shares another such error. One error is too common by chance to give up batching for.
const SERVER_ERRORS_BEFORE_SENT_ALONE: u8 = 2;
/// The most events that a failing destination takes off its queue in one turn of the main loop. It equals the default
/// size of the queue. This number does not bound memory: each partition has its own limit, in `flow/share.rs`.
const MOST_DEFERRED_AT_ONCE: usize = 1000;

impl Delivery {
    /// Returns how many events to take off the pending queue now.
    pub(super) fn room_for_new_events(&self, is_destination_failing: bool) -> usize {
        if is_destination_failing {
            MOST_DEFERRED_AT_ONCE
        } else if self.deferred.is_empty() {
            self.batcher.room()
        } else {
            // The destination works again, and the deferred events go first.
            0
        }
    }

    /// Takes in events from the pending queue. `destination_failure` is set while the destination is failing.
    pub(super) fn admit_new(&mut self, jobs: impl Iterator<Item = Job>, destination_failure: Option<Arc<Failure>>) {
        let now = Instant::now();
        let is_outage = destination_failure.is_some() && self.outage().is_some();
        for job in jobs {
            let Some(job) = self.ordering_groups.enter(job) else { continue };
            let Some(job) = self.divert_if_denied(job) else { continue };
            match &destination_failure {
                None => self.enqueue(job, now),
                // A failing destination still gets a batch of new events, whose result shows whether it has recovered.
                Some(_) if self.batcher.room() > 0 && self.may_call() => self.enqueue(job, now),
                // The event cannot be sent now, and the retry topic still holds its message. So the job is dropped, and
                // the next round tries the event again.
                Some(_) if is_outage && job.is_parked() => {}
                Some(failure) => self.defer(job, failure),
            }
        }
        self.is_turn_of_retries = true;
    }

    /// Keeps an event that a failing destination has no call for.
    fn defer(&mut self, mut job: Job, failure: &Arc<Failure>) {
        // The periodic sweep parks only events that have a failure, so the event gets the destination's failure. An
        // event from the retry topic gets none, because the sweep would then park a needless second copy.
        if !job.is_parked() {
            job.note_failure(failure.clone(), FailureScope::Destination);
        }
        self.deferred.push(job);
    }

    /// Gives the job back, unless a policy is known to deny its event's source and detail type. A call for a denied
    /// event would only use up the quota.
    ///
    /// A denied event joins the blocked events. A denied event that is parked already is dropped until the next round,
    /// unless a trial is due. A trial is one event that is sent alone, to test whether the denial has ended.
    fn divert_if_denied(&mut self, mut job: Job) -> Option<Job> {
        if !self.blocked.has_blocks() {
            return Some(job);
        }
        let source_and_type = job.source_and_type();
        let Some(denial) = self.blocked.known_denial(&source_and_type).cloned() else { return Some(job) };
        if !job.is_parked() {
            job.note_failure(denial, FailureScope::SourceAndType);
            self.blocked.insert(job);
        } else if self.blocked.claim_trial_for_parked_event(&source_and_type) {
            self.separate_calls.push_back(vec![job]);
        }
        None
    }

    pub(super) fn can_admit_deferred(&self) -> bool {
        self.batcher.room() > 0 && !self.deferred.is_empty()
    }

    /// Fills the next batch with deferred events, newest first.
    pub(super) fn admit_deferred(&mut self) {
        let now = Instant::now();
        while self.batcher.room() > 0
            && let Some(job) = self.deferred.pop()
        {
            if let Some(job) = self.divert_if_denied(job) {
                self.enqueue(job, now);
            }
        }
        self.is_turn_of_retries = true;
    }

    /// Returns when retries may next get in line, or `None` while they wait for something other than time.
    pub(super) fn next_retry_admission(&self, has_new_events: bool) -> Option<Instant> {
        // A retry that times out occupies its call for a long time. Retries therefore get only half of the calls in
        // flight, which leaves calls for new events.
        let has_calls_left = self.retry_calls_in_flight < self.in_flight_limit.ceiling().div_ceil(2);
        let has_room = self.batcher.room() > 0 && self.separate_calls.is_empty() && has_calls_left;
        let is_turn_of_new_events = has_new_events && !self.is_turn_of_retries;
        if !has_room || is_turn_of_new_events {
            return None;
        }
        let due = self.retries.next_due()?;
        Some(due.max(self.pace.next_retries()))
    }

    /// Puts retries that are due in line, until the next batch is full or one of them needs a call of its own.
    pub(super) fn admit_retries(&mut self) {
        let now = Instant::now();
        while self.batcher.room() > 0
            && self.separate_calls.is_empty()
            && let Some(job) = self.retries.take_due(now)
        {
            if job.server_errors >= SERVER_ERRORS_BEFORE_SENT_ALONE {
                self.separate_calls.push_back(vec![job]);
            } else {
                self.enqueue(job, now);
            }
        }
        self.pace.note_retries_admitted(now);
        self.is_turn_of_retries = false;
    }

    /// Returns when a blocked event may next get in line as a trial. A trial waits for the other separate calls.
    pub(super) fn next_trial_admission(&self) -> Option<Instant> {
        if self.separate_calls.is_empty() { self.blocked.next_trial() } else { None }
    }

    /// Puts one blocked event in line for a call of its own.
    pub(super) fn admit_trial(&mut self) {
        if let Some(job) = self.blocked.take_trial() {
            self.separate_calls.push_back(vec![job]);
        }
    }

    /// Puts the next event of each of these ordering groups (ordered partitions or keys) in line. Only a group's oldest
    /// event, its head, may be in line, so each group's previous head must have left the delivery.
    pub(super) fn admit_next_heads(&mut self, groups: Vec<OrderingGroup>) {
        for group in groups {
            if let Some(head) = self.ordering_groups.take_next_head(group) {
                self.enqueue(head, Instant::now());
            }
        }
    }

    fn enqueue(&mut self, job: Job, now: Instant) {
        let size = job.size;
        self.batcher.push(job, size, now);
    }
}
