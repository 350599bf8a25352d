//! The task that checks one destination's bus.
//!
//! The task alternates between two phases. It first waits until the bus is ready for events. It then opens the *gate*,
//! which lets the delivery start calls, and confirms the accepted events until the bus is gone or was replaced.
//!
//! A call to a missing Classic bus (the original kind of EventBridge bus on AWS) succeeds, and its events are dropped.
//! So the ack of each accepted event is held back. To *confirm* the event is to find the same bus in a later check, and
//! to release the ack.

use std::{mem, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    BusCheck, Gate,
    new_bus::{BusHistory, BusReadiness, time_left_as_new},
    unconfirmed::{AcceptedCall, UnconfirmedCalls},
};
use crate::{
    delivery::{Policy, RunMode},
    destination::{BusDescription, DestinationClient},
    model::failure::{Class, Code, Failure},
    observe::{Dependency, Observer, Occurrence, PartStatus},
    runtime::backoff::Backoff,
};

/// The time between checks while few events are sent, and the shortest time after a check that failed. An ack normally
/// waits about this long at most. A whole account may make only 50 such requests a second in a region.
pub const QUIET_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The longest time between checks while a new bus's rules are given time. That wait takes from half a minute to five
/// minutes, and no ack depends on its checks, so they can be rare.
const NEW_BUS_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How long checks may be throttled or fail transiently before the checker acts on the failure. It leaves room for a
/// few checks, so that a single error does not stop the target.
const TRANSIENT_FAILURE_GRACE: Duration = Duration::from_secs(5);
/// The timeout of a check for a global endpoint. A region that is down may not answer at all, and the acks wait
/// meanwhile, so this is much shorter than the timeout of other calls.
const GLOBAL_ENDPOINT_CHECK_TIMEOUT: Duration = Duration::from_secs(3);
/// No call starts while this many events wait for a check. That bounds the memory of held acks while a check is slow.
/// A held ack has no payload, and no other limit on memory counts it.
pub(super) const MOST_UNCONFIRMED_EVENTS: usize = 100_000;

/// The task that checks one destination's bus, opens and closes its gate, and releases its held acks.
pub struct BusChecker {
    client: Arc<dyn DestinationClient>,
    /// When the destination is asked whether its bus exists.
    bus_check: BusCheck,
    /// The time between checks at low rates.
    quiet_interval: Duration,
    run_mode: RunMode,
    /// The destination, as it is named in reports to the observer.
    dependency: Dependency,
    /// Feeds `/readyz`. It is blocked while the check keeps events from the bus, as when the bus is missing, is too new
    /// or cannot be checked.
    status: PartStatus,
    observer: Arc<Observer>,
    /// The channel that tells the delivery whether calls may start.
    gate: watch::Sender<Gate>,
    /// When the latest check started.
    last_check: Instant,
    /// The present run of failed checks, if there is one.
    failed_checks: Option<FailedChecks>,
}

/// A run of checks that have all failed.
struct FailedChecks {
    /// When the first of the checks started.
    since: Instant,
    backoff: Backoff,
}

/// The error with which the checker ends in a one-shot command such as `replay`. The daemon waits for the bus instead.
struct GaveUp;

/// Why the checker has stopped confirming events.
enum ConfirmingEnded {
    /// The bus is missing, or another bus now has its name.
    BusLost,
    /// The delivery has made its last call, and no ack is held.
    DeliveryEnded,
}

impl BusChecker {
    pub fn new(
        client: Arc<dyn DestinationClient>,
        policy: &Policy,
        status: PartStatus,
        observer: Arc<Observer>,
        gate: watch::Sender<Gate>,
    ) -> Self {
        Self {
            client,
            bus_check: policy.bus_check,
            quiet_interval: policy.quiet_check_interval,
            run_mode: policy.run_mode,
            dependency: policy.dependency.clone(),
            status,
            observer,
            gate,
            last_check: Instant::now(),
            failed_checks: None,
        }
    }

    /// Checks the bus until `accepted_calls` is closed and no ack is held, or until a one-shot command gives up.
    pub async fn run(mut self, accepted_calls: mpsc::UnboundedReceiver<AcceptedCall>) {
        let mut unconfirmed = UnconfirmedCalls::new(accepted_calls);
        let mut history = BusHistory::default();
        loop {
            let ready = tokio::select! {
                biased;
                // No call starts while the bus is not ready. A call that ends now therefore went to the bus that was
                // lost, and its messages must be delivered again.
                () = unconfirmed.withdraw_until_closed() => return,
                ready = self.wait_until_ready(history) => ready,
            };
            let Ok(bus) = ready else { return };
            unconfirmed.note_bus_ready();
            self.open_gate();
            match self.confirm_events(bus, &mut unconfirmed).await {
                Ok(ConfirmingEnded::BusLost) => {}
                Ok(ConfirmingEnded::DeliveryEnded) | Err(GaveUp) => return,
            }
            if let Err(GaveUp) = self.on_bus_lost(&mut unconfirmed) {
                return;
            }
            sleep_until(self.last_check + QUIET_CHECK_INTERVAL).await;
            history = BusHistory::of_unusable_bus();
        }
    }

    /// Waits until events may be sent. Returns the bus, or `None` if events may be sent although no check has found it.
    async fn wait_until_ready(&mut self, mut history: BusHistory) -> Result<Option<BusDescription>, GaveUp> {
        loop {
            let readiness = match self.bus_check {
                BusCheck::Never => return Ok(None),
                BusCheck::AtStart => self.check().await.map(BusReadiness::Ready),
                BusCheck::BeforeAcks { .. } => history.readiness_after(self.check().await, &*self.client).await,
            };
            match readiness {
                Ok(BusReadiness::Ready(bus)) => {
                    self.failed_checks = None;
                    return Ok(Some(bus));
                }
                // This wait ends by itself, so even a one-shot command sits it out.
                Ok(BusReadiness::TooNew { ready_in, reason }) => {
                    self.failed_checks = None;
                    self.block_gate(reason);
                    sleep(ready_in.clamp(QUIET_CHECK_INTERVAL, NEW_BUS_CHECK_INTERVAL)).await;
                }
                Err(failure) => {
                    let next_check = self.back_off_after_failed_check();
                    if self.is_lasting(&failure) {
                        // After a failover, events are sent with no check. The exception is a bus that was seen to be
                        // missing, replaced or without a rule: that bus must first pass a check.
                        if self.suggests_failover(&failure) && !history.was_unusable() {
                            self.observer.record(Occurrence::PrimaryRegionDown(&self.dependency, &failure));
                            return Ok(None);
                        }
                        // A failure that may be ignored lets events go although no check has found the bus.
                        let Some(obstacle) = self.bus_check.obstacle(failure) else { return Ok(None) };
                        self.block_or_give_up(obstacle)?;
                    }
                    sleep_until(next_check).await;
                }
            }
        }
    }

    /// Checks the bus whenever it has accepted events, and releases their acks if it is still `known_bus`.
    async fn confirm_events(
        &mut self,
        mut known_bus: Option<BusDescription>,
        unconfirmed: &mut UnconfirmedCalls,
    ) -> Result<ConfirmingEnded, GaveUp> {
        // A Classic bus is unknown here only if its global endpoint has failed over. Other destinations hold no acks.
        unconfirmed.set_release_unchecked(known_bus.is_none());
        let gate = self.gate.clone();
        let close_gate_if_full = |event_count: usize| {
            if event_count >= MOST_UNCONFIRMED_EVENTS && *gate.borrow() == Gate::Open {
                gate.send_replace(Gate::Closed);
            }
        };
        while unconfirmed.wait_for_next_check(self.last_check, self.quiet_interval).await {
            // The bus could be deleted just after the service has answered the check. So the check confirms only the
            // calls that ended before it started.
            let calls_before_check = unconfirmed.call_count();
            let Some(checked) = unconfirmed.receive_during(self.check(), close_gate_if_full).await else { continue };
            match checked {
                Ok(bus) if is_same_bus(known_bus.as_ref(), &bus) => {
                    known_bus = Some(bus);
                    self.failed_checks = None;
                    unconfirmed.set_release_unchecked(false);
                    unconfirmed.release_oldest(calls_before_check);
                    self.open_gate();
                }
                Ok(_another_bus) => return Ok(ConfirmingEnded::BusLost),
                Err(failure) if failure.code == Code::BusMissing => return Ok(ConfirmingEnded::BusLost),
                Err(failure) => {
                    let next_check = self.back_off_after_failed_check();
                    if self.is_lasting(&failure) {
                        self.on_lasting_failure(failure, unconfirmed)?;
                    }
                    unconfirmed.receive_during(sleep_until(next_check), close_gate_if_full).await;
                }
            }
            close_gate_if_full(unconfirmed.event_count());
        }
        Ok(ConfirmingEnded::DeliveryEnded)
    }

    /// Acts on checks that keep failing while events are being sent. After a failover the acks go out unchecked, and
    /// otherwise they stay held and the target is blocked.
    fn on_lasting_failure(&mut self, failure: Failure, unconfirmed: &mut UnconfirmedCalls) -> Result<(), GaveUp> {
        let has_failed_over = self.suggests_failover(&failure);
        unconfirmed.set_release_unchecked(has_failed_over);
        if has_failed_over {
            self.observer.record(Occurrence::PrimaryRegionDown(&self.dependency, &failure));
            self.open_gate();
        } else if let Some(obstacle) = self.bus_check.obstacle(failure) {
            self.block_or_give_up(obstacle)?;
        }
        Ok(())
    }

    /// Stops the calls, and has every message that no check has confirmed delivered again.
    fn on_bus_lost(&mut self, unconfirmed: &mut UnconfirmedCalls) -> Result<(), GaveUp> {
        self.gate.send_replace(Gate::Closed);
        let unconfirmed_events = unconfirmed.withdraw_all();
        self.observer.record(Occurrence::BusLost { target: &self.dependency, unconfirmed_events });
        self.block_or_give_up(Code::BusMissing.because("the bus was deleted while events were sent to it"))
    }

    /// Asks the service to describe the bus.
    async fn check(&mut self) -> Result<BusDescription, Failure> {
        self.last_check = Instant::now();
        if !self.bus_check.has_global_endpoint() {
            return self.client.probe().await;
        }
        let answer = timeout(GLOBAL_ENDPOINT_CHECK_TIMEOUT, self.client.probe()).await;
        answer.unwrap_or_else(|_| Err(Code::BusUnreachable.because("DescribeEventBus did not answer in time")))
    }

    /// Counts the last check as failed, and returns when to make the next check.
    fn back_off_after_failed_check(&mut self) -> Instant {
        let failed_checks = self
            .failed_checks
            .get_or_insert_with(|| FailedChecks { since: self.last_check, backoff: Backoff::default() });
        self.last_check + failed_checks.backoff.next_wait().max(QUIET_CHECK_INTERVAL)
    }

    /// Tells whether the last check's failure must be acted on. A throttle or a transient failure may pass by itself,
    /// so it counts only once checks have failed for `TRANSIENT_FAILURE_GRACE`. Any other failure counts at once.
    fn is_lasting(&self, failure: &Failure) -> bool {
        let may_pass = matches!(failure.code.class(), Class::Throttled | Class::Transient);
        !may_pass || self.failed_checks.as_ref().is_some_and(|run| run.since.elapsed() >= TRANSIENT_FAILURE_GRACE)
    }

    /// Tells whether a lasting failure suggests that a global endpoint's first region is down. The endpoint then sends
    /// to its second region, whose bus the sink cannot check.
    fn suggests_failover(&self, failure: &Failure) -> bool {
        self.bus_check.has_global_endpoint() && failure.code.class() == Class::Transient
    }

    /// Lets calls start. The delivery is woken only if the gate was not open already.
    fn open_gate(&mut self) {
        self.status.clear();
        self.gate.send_if_modified(|gate| mem::replace(gate, Gate::Open) != Gate::Open);
    }

    /// Stops the calls, and makes the sink unready.
    fn block_gate(&mut self, failure: Failure) {
        self.status.block(&failure);
        self.gate.send_replace(Gate::Blocked(failure.into()));
    }

    /// Blocks the gate in the daemon, and fails the gate for good in a one-shot command.
    fn block_or_give_up(&mut self, failure: Failure) -> Result<(), GaveUp> {
        if self.run_mode == RunMode::OneShot {
            self.gate.send_replace(Gate::Failed(failure));
            return Err(GaveUp);
        }
        self.block_gate(failure);
        Ok(())
    }
}

/// Tells whether a check has found the bus that the events were sent to, going by its creation time.
///
/// A replica that started while its global endpoint's first region was down has no creation time to compare. It takes
/// any bus that is not new to be the same bus, since a new bus may have replaced another.
fn is_same_bus(known: Option<&BusDescription>, found: &BusDescription) -> bool {
    match known {
        Some(known) => known.created == found.created,
        None => time_left_as_new(found).is_none_or(|time_left| time_left.is_zero()),
    }
}
