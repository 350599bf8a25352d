//! Sending events to one destination: batching, pacing, retrying and parking.
//!
//! Each destination (a target, a bucket, an enrichment, or a recipient of own events, the daemon's reports about
//! itself) has one [`Delivery`]. A delivery takes [`Job`]s off its pending queue, and keeps each job until its event is
//! accepted, rejected (passed to the dead letters) or parked (copied to the retry topic, to be sent later). A job holds
//! a receipt, and its message is acked only if that receipt is settled, which means marked as done for good. Dropping a
//! job therefore loses no message: Pulsar delivers the message again.
//!
//! A Classic bus on AWS reports success even if it does not exist. So after such a bus has accepted an event, the ack
//! is *held* until the *bus check*, a separate request, has found the bus. The bus check also sets the delivery's
//! [`Gate`], which says whether calls may start.
//!
//! # The files
//!
//! | File | What it holds |
//! |---|---|
//! | `mod.rs` | The state of a delivery, and its main loop |
//! | `policy.rs` | The limits and retry settings of one destination |
//! | `job.rs` | An event, with the record of its attempts |
//! | `admission.rs` | Step 1: choosing the new, deferred and retried events that get in line for a call |
//! | `start_calls.rs` | Step 2: deciding when a call starts, and which events it carries |
//! | `call.rs` | Step 3: making the call, and settling the events that were accepted |
//! | `health.rs` | Step 4: judging from the answer whether the destination is throttling, failing or down |
//! | `follow_up.rs` | Step 5: retrying, blocking or rejecting each event that failed |
//! | `sweep.rs` | The periodic pass that parks stuck events, and drops those that the broker has taken back |
//! | `bus_check/` | The bus check, which opens the gate and releases held acks |
//! | `pace.rs` | The rate of calls, and the backoff in an outage |
//! | `in_flight.rs` | The number of calls that may be in flight |
//! | `batch.rs`, `ordering_groups.rs`, `retry_schedule.rs`, `blocked.rs` | The collections in the next table |
//! | `blocked_count.rs`, `deque.rs` | Small helpers of those collections |
//!
//! # Where an event can wait
//!
//! An event is in one of these places at a time. The names in backticks are fields of [`Delivery`].
//!
//! | Place | The event waits for |
//! |---|---|
//! | The pending queue | Room in `batcher`. A full queue makes the stage before the delivery wait |
//! | `ordering_groups` | The earlier events of its ordered partition or key |
//! | `deferred` | Room in `batcher`, after it was taken off the queue of a failing destination |
//! | `batcher` | A call that it shares with other events |
//! | `separate_calls` | A call that no further event may join |
//! | `calls` | The destination's answer |
//! | `retries` | The time of its next attempt, after a throttle or a transient failure |
//! | `blocked` | The end of a failure that retrying cannot fix, such as a denial by a policy |
//! | `parking_writes` | The broker to confirm its parked message |
//!
//! An event in `batcher` or `separate_calls` is "in line".
//!
//! Only sending an event can show that a denial has ended. So from time to time one event in `blocked` is sent alone,
//! which is called a *trial*. If the trial gets through, the other blocked events follow.

mod admission;
mod batch;
mod blocked;
mod blocked_count;
mod bus_check;
mod call;
mod deque;
mod follow_up;
mod health;
mod in_flight;
mod job;
mod ordering_groups;
mod pace;
mod policy;
mod retry_schedule;
mod start_calls;
mod sweep;

use std::{collections::VecDeque, pin::pin, sync::Arc};

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use self::{
    batch::Batcher,
    blocked::BlockedEvents,
    bus_check::{AcceptedCall, BusChecker},
    call::CallOutcome,
    health::FailureStreak,
    in_flight::InFlightLimit,
    ordering_groups::OrderingGroups,
    pace::Pace,
    retry_schedule::RetrySchedule,
    sweep::{NotParked, SweepSchedule},
};
pub use self::{
    bus_check::{BusCheck, Gate, is_refusal},
    call::EnrichmentAnswer,
    job::{AfterStoring, Job, NextStep},
    policy::{Policy, RunMode},
    sweep::{Parking, StuckEvent},
};
use crate::{
    destination::DestinationClient,
    flow::{
        availability::{Availability, BusState},
        budget::Budgets,
        rejects::Rejects,
    },
    observe::{Dependency, Observer, PartStatus},
};

/// The other parts of the sink that a delivery works with.
pub struct DeliveryContext {
    /// The sink's limits on memory. While one of them is full, no more events can come, so a call starts without
    /// waiting to be filled.
    pub budgets: Budgets,
    /// The channel that takes rejected events to the dead letters.
    pub rejects: Rejects,
    pub observer: Arc<Observer>,
    /// Where the delivery reports whether its bus takes events. The sources read this, and leave their subscriptions to
    /// other replicas if no bus does.
    pub availability: Arc<Availability>,
    /// The store for events that keep failing. A one-shot command such as `replay` has no store, and neither do the
    /// daemon's own events.
    pub parking: Option<Arc<dyn Parking>>,
    /// The channel that takes the destination's answers, if the destination is an enrichment.
    pub enrichment_stage: Option<mpsc::Sender<EnrichmentAnswer>>,
}

impl DeliveryContext {
    /// Returns a context for a delivery of own events, which has no ties to the path of messages. It has no retry topic
    /// to park events in, and no enrichment stage. Its `availability` is a private one that no source reads, so a
    /// failing destination cannot stop the reading from Pulsar.
    pub fn standalone(budgets: Budgets, rejects: Rejects, observer: Arc<Observer>) -> Self {
        Self { budgets, rejects, observer, availability: Arc::default(), parking: None, enrichment_stage: None }
    }
}

/// The task that sends events to one destination, with every event that is on its way there.
pub struct Delivery {
    client: Arc<dyn DestinationClient>,
    policy: Policy,
    context: DeliveryContext,
    /// The events that wait for an earlier event of their ordered partition or key.
    ordering_groups: OrderingGroups,
    /// The events that wait to share a call.
    batcher: Batcher<Job>,
    /// The events of calls that no further event may join: the parts of a call that was split, trials, and events
    /// that are retried alone. These calls start before any batch.
    separate_calls: VecDeque<Vec<Job>>,
    /// The calls in flight.
    calls: JoinSet<CallOutcome>,
    /// How many calls `calls` may hold.
    in_flight_limit: InFlightLimit,
    /// The number of events in `calls`.
    events_in_flight: usize,
    /// The sum of the sizes of the events in `calls`.
    bytes_in_flight: usize,
    /// How many of the calls in flight carry an event that an earlier call has carried.
    retry_calls_in_flight: usize,
    /// Whether retries get in line before new events do. The two take turns.
    is_turn_of_retries: bool,
    /// The events that wait for the time of their next attempt.
    retries: RetrySchedule,
    /// Events that were taken off the queue untried, so that a failing destination does not hold up their sources.
    /// The newest is tried first, since the oldest may be a run of stuck events.
    deferred: Vec<Job>,
    /// The events that wait for a failure such as a denial to end.
    blocked: BlockedEvents,
    /// The limit on the rate of calls, and the backoff in an outage.
    pace: Pace,
    /// The record of recent failures, which tells whether the destination as a whole is failing.
    failure_streak: FailureStreak,
    /// The state that was last written to `context.availability`. It is kept so that the shared lock there is taken
    /// only when the state changes. `None` until the first report.
    reported_state: Option<BusState>,
    /// When to look for stuck events next, and when they may be parked.
    sweeps: SweepSchedule,
    /// The task that is writing stuck events to the retry topic. There is at most one. It returns the jobs that it
    /// could not park, which then go back to waiting in memory.
    parking_writes: JoinSet<NotParked>,
    /// Whether the bus check lets calls start. The [`BusChecker`] sets the value.
    gate: watch::Receiver<Gate>,
    /// The channel that hands the acks of accepted events to the [`BusChecker`], which holds them until a check passes.
    to_bus_checker: mpsc::UnboundedSender<AcceptedCall>,
}

/// When each kind of work is due on the events that a delivery already has. `None` means that the main loop does not
/// wait for that work in this turn.
#[derive(Default)]
struct DueWork {
    /// When to run the sweep, which parks stuck events.
    sweep_at: Option<Instant>,
    /// When to put one blocked event in line as a trial.
    trial_at: Option<Instant>,
    /// When to put the retries that are due in line.
    retries_at: Option<Instant>,
    /// Whether `deferred` has events and `batcher` has room for them. That work has no time to wait for: if this is
    /// true, it is due now.
    can_admit_deferred: bool,
}

impl Delivery {
    /// Returns the future that runs a delivery, and a view of its gate, which says whether calls may start. Nothing is
    /// sent until the caller spawns or awaits the future.
    ///
    /// `bus_status` feeds `/readyz`. It is blocked while the bus check keeps events from the bus.
    ///
    /// The future ends when the queue is closed, no event is left and no ack is held. In a one-shot command, the future
    /// also ends when the bus check gives up on the bus.
    pub fn prepare(
        client: Arc<dyn DestinationClient>,
        policy: Policy,
        context: DeliveryContext,
        queue: mpsc::Receiver<Job>,
        bus_status: PartStatus,
    ) -> (impl Future<Output = ()> + use<>, watch::Receiver<Gate>) {
        let (gate_control, gate) = watch::channel(Gate::Closed);
        let (to_bus_checker, accepted_calls) = mpsc::unbounded_channel();
        let checker = BusChecker::new(client.clone(), &policy, bus_status, context.observer.clone(), gate_control);
        let mut delivery = Self::new(client, policy, context, gate.clone(), to_bus_checker);
        delivery.report_availability();
        let work = async move {
            let mut checks = pin!(checker.run(accepted_calls));
            tokio::select! {
                biased;
                // The checker ends first only if it has given up on the bus.
                () = &mut checks => {}
                // The acks of the last calls still need a check.
                () = delivery.dispatch(queue) => checks.await,
            }
        };
        (work, gate)
    }

    fn new(
        client: Arc<dyn DestinationClient>,
        policy: Policy,
        context: DeliveryContext,
        gate: watch::Receiver<Gate>,
        to_bus_checker: mpsc::UnboundedSender<AcceptedCall>,
    ) -> Self {
        let name = &policy.display_name;
        // Both statuses feed `/readyz`. The first is blocked while events meet a failure such as a denial, and the
        // second while writes to the retry topic fail.
        let events_status =
            context.observer.add_readiness_part(policy.dependency.clone(), format!("events for {name}"));
        let parking_status =
            context.observer.add_readiness_part(Dependency::Broker, format!("stuck events for {name}"));
        Self {
            client,
            ordering_groups: OrderingGroups::default(),
            batcher: Batcher::new(policy.limits, policy.linger),
            separate_calls: VecDeque::new(),
            calls: JoinSet::new(),
            in_flight_limit: InFlightLimit::new(policy.max_in_flight),
            events_in_flight: 0,
            bytes_in_flight: 0,
            retry_calls_in_flight: 0,
            is_turn_of_retries: true,
            retries: RetrySchedule::default(),
            deferred: Vec::new(),
            blocked: BlockedEvents::new(events_status),
            pace: Pace::new(policy.calls.max_calls_per_second, Instant::now()),
            failure_streak: FailureStreak::default(),
            reported_state: None,
            sweeps: SweepSchedule::new(parking_status),
            parking_writes: JoinSet::new(),
            gate,
            to_bus_checker,
            policy,
            context,
        }
    }

    /// Runs the main loop until the queue is closed and no event is left that is worth waiting for. Each turn starts
    /// every call that may start, and then waits for one thing to happen.
    async fn dispatch(mut self, mut queue: mpsc::Receiver<Job>) {
        let mut arrived = Vec::new();
        let mut is_queue_open = true;
        let mut stop_waiting_for_blocked_at = None;
        loop {
            // This turn acts on the gate's present value, so only a later change needs to wake the loop.
            self.gate.mark_unchanged();
            let may_call = self.may_call();
            let next_call_at = if may_call { self.start_calls(is_queue_open) } else { None };
            self.blocked.forget_ended_blocks();
            self.report_availability();
            if !is_queue_open && self.is_idle() {
                return;
            }
            let give_up_at = stop_waiting_for_blocked_at.filter(|_| self.has_only_blocked_events());

            // This is the destination's latest failure if it is in an outage or has had a long run of failures. A
            // working destination takes only as many events as `batcher` has room for. A failing one takes more and
            // defers them, because its full queue would otherwise stop the sources, and with them the events for other
            // destinations.
            let destination_failure = self.destination_failure();
            let room = self.room_for_new_events(destination_failure.is_some());
            let due = self.due_work(may_call, &queue);
            // The order of the branches is their priority. Under load the queue is always ready, so the work that
            // frees memory and the events that have already waited come before it.
            tokio::select! {
                biased;
                Some(()) = wait_until(due.sweep_at) => self.sweep(),
                Some(outcome) = self.calls.join_next() => {
                    self.conclude_call(outcome.expect("a panic ends the process"));
                }
                Some(not_parked) = self.parking_writes.join_next() => {
                    self.conclude_parking(not_parked.expect("a panic ends the process"));
                }
                // Dropping the events leaves their messages unacked.
                Some(()) = wait_until(give_up_at) => return self.context.availability.note_left_blocked_events(),
                Some(()) = wait_until(due.trial_at) => self.admit_trial(),
                Some(()) = wait_until(due.retries_at) => self.admit_retries(),
                count = queue.recv_many(&mut arrived, room), if is_queue_open && room > 0 => {
                    // With `room` above 0, `recv_many` returns 0 only if the queue is closed and empty.
                    is_queue_open = count > 0;
                    if !is_queue_open && let Some(wait) = self.policy.wait_for_blocked_in_drain {
                        stop_waiting_for_blocked_at = Some(Instant::now() + wait);
                    }
                    self.admit_new(arrived.drain(..), destination_failure);
                }
                () = std::future::ready(()), if due.can_admit_deferred => self.admit_deferred(),
                // The last two branches only start the next turn, in which a call may be able to start.
                Some(()) = wait_until(next_call_at) => {}
                _ = self.gate.changed() => {}
            }
        }
    }

    /// Returns the work that this turn of the main loop waits for. While no call may start, that is only the sweep.
    fn due_work(&self, may_call: bool, queue: &mpsc::Receiver<Job>) -> DueWork {
        let sweep_at = self.next_sweep();
        if !may_call {
            return DueWork { sweep_at, ..DueWork::default() };
        }
        let can_admit_deferred = self.can_admit_deferred();
        let has_new_events = can_admit_deferred || !queue.is_empty();
        DueWork {
            sweep_at,
            trial_at: self.next_trial_admission(),
            retries_at: self.next_retry_admission(has_new_events),
            can_admit_deferred,
        }
    }

    /// Tells whether the bus check lets calls start.
    fn may_call(&self) -> bool {
        *self.gate.borrow() == Gate::Open
    }

    fn has_events_in_line(&self) -> bool {
        !self.batcher.is_empty() || !self.separate_calls.is_empty()
    }

    /// Tells whether no event can move until a block ends, be it a block of the bus or of the events.
    fn has_only_blocked_events(&self) -> bool {
        let is_bus_blocked = matches!(*self.gate.borrow(), Gate::Blocked(_));
        let has_other_events = self.has_events_in_line() || !self.retries.is_empty() || !self.deferred.is_empty();
        self.calls.is_empty() && self.parking_writes.is_empty() && (is_bus_blocked || !has_other_events)
    }

    /// Tells whether the delivery has no event left. `ordering_groups` needs no test, because an event waits there
    /// only while the head of its group is in one of the other places.
    fn is_idle(&self) -> bool {
        let has_waiting_events = !self.retries.is_empty() || !self.deferred.is_empty() || self.blocked.has_jobs();
        let has_work_in_flight = !self.calls.is_empty() || !self.parking_writes.is_empty();
        !self.has_events_in_line() && !has_waiting_events && !has_work_in_flight
    }
}

/// Waits until `time`. With no time it returns `None` at once, which turns off its branch of a `select!`.
///
/// A time that has passed does not go through the timer, which would add up to a tick of delay.
async fn wait_until(time: Option<Instant>) -> Option<()> {
    let time = time?;
    if time > Instant::now() {
        sleep_until(time).await;
    }
    Some(())
}

#[cfg(test)]
mod tests;
