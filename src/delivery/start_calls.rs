//! Starting calls for the events that are in line, which are the events in `batcher` and in `separate_calls`.
//!
//! Of an ordering group (an ordered partition or key), only the oldest event is in line. That event is the group's
//! *head*. The later events are its *successors*, and wait in `ordering_groups`.

use std::time::Duration;

use tokio::time::Instant;

use super::{Delivery, Job, call::Call};

/// How often a batch with no time limit checks whether memory has filled up. With full memory no further event arrives,
/// so the batch must be sent as it is. Nothing signals full memory to the delivery, so the delivery polls.
const FULL_MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The load is light while fewer events than this are in flight. With a bus that answers after 20 ms, that is below 400
/// events a second, at which waiting would not fill a call anyway.
const LIGHT_LOAD_EVENTS: usize = 8;

impl Delivery {
    /// Starts every call that may start now. Returns when to try again, if the next call waits only for time to pass.
    ///
    /// A batch is formed only when its call may start, so that it is as full as it can be.
    pub(super) fn start_calls(&mut self, is_queue_open: bool) -> Option<Instant> {
        while self.has_room_for_call() && self.has_events_in_line() {
            let now = Instant::now();
            if now < self.pace.next_call() {
                return Some(self.pace.next_call());
            }
            if self.separate_calls.is_empty() && self.could_batch_grow(is_queue_open) && !self.may_send_at_once(now) {
                let deadline = self.batcher.deadline().unwrap_or(now + FULL_MEMORY_POLL_INTERVAL);
                if now < deadline {
                    return Some(deadline);
                }
            }
            let jobs = self.separate_calls.pop_front().unwrap_or_else(|| self.take_batch());
            self.start_call(jobs, now);
        }
        None
    }

    /// Tells whether the calls in flight are below their limits in number and in bytes.
    fn has_room_for_call(&self) -> bool {
        self.calls.len() < self.in_flight_limit.current() && self.bytes_in_flight < self.policy.bytes_in_flight
    }

    /// Tells whether the next batch may leave without waiting to be filled. That shortens the delay but takes more
    /// calls, so it is done only while the load is light and no call has been throttled lately.
    fn may_send_at_once(&self, now: Instant) -> bool {
        self.policy.sends_at_once_under_light_load
            && self.events_in_flight < LIGHT_LOAD_EVENTS
            && !self.pace.was_throttled_recently(now)
    }

    /// Tells whether waiting could add events to the next batch.
    fn could_batch_grow(&self, is_queue_open: bool) -> bool {
        // Successors are not in the batcher, but will fill their heads' call, so they count against its room. If the
        // service lets no successor share that call, waiting only delays the successors. One successor is then reason
        // enough to start the call.
        let mut room = self.batcher.room();
        if self.policy.sends_ordered_events_singly {
            room = room.min(1);
        }
        room > self.ordering_groups.successor_count() && is_queue_open && !self.is_memory_full()
    }

    /// Tells whether a batch may be waiting for events that have no room in memory.
    ///
    /// A single partition that has reached its own memory limit counts only if the batch has no time limit. Such a
    /// batch could wait for ever for that partition, which cannot read on until the batch is sent.
    fn is_memory_full(&self) -> bool {
        let budgets = &self.context.budgets;
        budgets.are_full() || (self.policy.linger.is_none() && budgets.full_partitions.used() > 0)
    }

    /// Takes the events of the next call from the batcher. Each head of an ordering group is followed by as many of
    /// its successors as fit, if the service allows that.
    fn take_batch(&mut self) -> Vec<Job> {
        let policy = &self.policy;
        let may_join = |batch: &[Job], job: &Job| {
            !policy.needs_distinct_ids || batch.iter().all(|member| member.event.id != job.event.id)
        };
        let take_successor = |last: &Job, fits: &dyn Fn(&Job, usize) -> bool| {
            if policy.sends_ordered_events_singly {
                return None;
            }
            let successor = self.ordering_groups.take_successor(last.ordering_group()?, |job| fits(job, job.size))?;
            Some((successor.size, successor))
        };
        self.batcher.take(may_join, take_successor)
    }

    /// Spawns the call for `jobs`. A job is left out if the broker has taken its message back to deliver it again.
    fn start_call(&mut self, mut jobs: Vec<Job>, now: Instant) {
        // The events of a group are adjacent in a call, so `dedup` leaves each group once.
        let mut ordering_groups: Vec<_> = jobs.iter().filter_map(Job::ordering_group).collect();
        ordering_groups.dedup();
        jobs.retain(|job| !job.is_taken_back());
        if jobs.is_empty() {
            // No call will end and let these groups go on, so their next events get in line now.
            self.admit_next_heads(ordering_groups);
            return;
        }
        self.pace.note_call_started(now);
        let call = Call {
            started: now,
            event_count: jobs.len(),
            bytes: jobs.iter().map(|job| job.size).sum(),
            ordering_groups,
            holds_acks: self.policy.bus_check.holds_acks(),
            has_first_attempts: jobs.iter().any(Job::is_untried),
            has_retries: jobs.iter().any(|job| job.attempts > 0),
            reports_unblocked: self.blocked.has_blocks(),
            enrichment_stage: self.context.enrichment_stage.clone(),
        };
        self.events_in_flight += call.event_count;
        self.bytes_in_flight += call.bytes;
        self.retry_calls_in_flight += usize::from(call.has_retries);
        let observer = self.context.observer.clone();
        self.calls.spawn(call.make(self.client.clone(), self.policy.dependency.clone(), jobs, observer));
    }
}
