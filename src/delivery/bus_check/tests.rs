//! Tests of a delivery and its checks on a paused clock, with a Classic bus that is deleted, made again and left
//! without rules.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::{checker::MOST_UNCONFIRMED_EVENTS, *};
use crate::{
    delivery::{Delivery, DeliveryContext, Job, NextStep, Policy, RunMode},
    destination::{BusDescription, CallResults, ClientFuture, DestinationClient},
    flow::{
        budget::Budgets,
        receipt::{AckHandle, Receipt, SourceEntry},
        rejects::Rejects,
        share::{PartitionShare, StuckPolicy},
    },
    model::{
        event::Event,
        message::{Content, Message},
    },
    observe::Observer,
    plan::Plan,
};

/// How long the bus takes to answer any request.
const LATENCY: Duration = Duration::from_millis(20);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The state of the bus, and what it has seen. Events are known by their numbers.
#[derive(Default)]
struct BusRecord {
    /// When the bus was created, or `None` while it is missing.
    created: Option<SystemTime>,
    /// When the bus's rule starts to match, or `None` while it has no rule.
    rule: Option<Instant>,
    list_rules_denied: bool,
    check_fault: Option<Code>,
    check_delay: Duration,
    /// When each check started.
    checks: Vec<Instant>,
    /// When each event was first delivered to the rule.
    delivered: BTreeMap<u64, Instant>,
    /// How many events were accepted and then discarded.
    dropped: usize,
    acked: BTreeMap<u64, Instant>,
    withdrawn: Vec<u64>,
}

/// A Classic bus, which accepts every event even while it is missing.
#[derive(Clone)]
struct Bus(Arc<Mutex<BusRecord>>);

impl DestinationClient for Bus {
    fn put<'a>(&'a self, events: &'a [&Event]) -> ClientFuture<'a, CallResults> {
        let call = async move {
            sleep(LATENCY).await;
            let mut record = self.0.lock();
            for event in events {
                if record.created.is_some() && record.rule.is_some_and(|from| from <= Instant::now()) {
                    record.delivered.entry(event.detail.text().parse().unwrap()).or_insert(Instant::now());
                } else {
                    record.dropped += 1;
                }
            }
            Ok(events.iter().map(|_| Ok(String::new())).collect())
        };
        call.boxed()
    }

    fn probe(&self) -> ClientFuture<'_, BusDescription> {
        let mut record = self.0.lock();
        record.checks.push(Instant::now());
        let answer = match (record.check_fault, record.created) {
            (Some(code), _) => Err(code.because("")),
            (None, None) => Err(Code::BusMissing.because("")),
            (None, created) => Ok(BusDescription { created, ..BusDescription::default() }),
        };
        sleep(LATENCY + record.check_delay).map(|()| answer).boxed()
    }

    fn has_enabled_rule(&self) -> ClientFuture<'_, bool> {
        let record = self.0.lock();
        let answer =
            if record.list_rules_denied { Err(Code::AccessDenied.because("")) } else { Ok(record.rule.is_some()) };
        sleep(LATENCY).map(|()| answer).boxed()
    }
}

/// An entry of one message, which is acked as a real one is: when it is dropped.
struct Entry {
    number: u64,
    state: Mutex<EntryState>,
    bus: Bus,
}

/// What has been done with an entry's message.
#[derive(Default)]
struct EntryState {
    is_settled: bool,
    is_withdrawn: bool,
}

impl SourceEntry for Entry {
    fn settle(&self, _: usize) {
        self.state.lock().is_settled = true;
    }

    fn withdraw(&self, _: usize) {
        self.state.lock().is_withdrawn = true;
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut record = self.bus.0.lock();
        let state = self.state.get_mut();
        if state.is_settled && !state.is_withdrawn {
            record.acked.insert(self.number, Instant::now());
        } else {
            record.withdrawn.push(self.number);
        }
    }
}

/// A running delivery, with its bus and the means to feed it.
struct Fixture {
    bus: Bus,
    observer: Arc<Observer>,
    queue: mpsc::Sender<Job>,
    delivery: tokio::task::JoinHandle<()>,
    budgets: Budgets,
    share: Arc<PartitionShare>,
    published: u64,
}

impl Fixture {
    /// Starts a delivery to a bus that is years old and has a rule, unless `prepare` changes that.
    fn start(configs: Value, prepare: impl FnOnce(&mut BusRecord)) -> Self {
        let mut record = BusRecord { created: Some(UNIX_EPOCH), rule: Some(Instant::now()), ..BusRecord::default() };
        prepare(&mut record);
        let bus = Bus(Arc::new(record.into()));
        let plan = Plan::for_test(json!({ "configs": configs }));
        let observer = Arc::new(Observer::new(&plan));
        let policy = Policy::new(plan.destinations.values().next().unwrap(), &plan.settings, RunMode::Daemon);
        let status = observer.add_starting_readiness_part(policy.dependency.clone(), "bus".into());
        let (queue, pending) = mpsc::channel(1_000_000);
        let budgets = Budgets::new(usize::MAX);
        let context = DeliveryContext::standalone(budgets.clone(), Rejects::channel().0, observer.clone());
        let target = Arc::new(bus.clone());
        let (delivery, _) = Delivery::prepare(target, policy, context, pending, status);
        let share = PartitionShare::new(&budgets, StuckPolicy::Wait);
        Self { bus, share, observer, queue, delivery: tokio::spawn(delivery), budgets, published: 0 }
    }

    fn record(&self) -> parking_lot::MutexGuard<'_, BusRecord> {
        self.bus.0.lock()
    }

    /// Queues the event of a new entry.
    fn send(&self, number: u64) {
        let message = Message::for_test(Content::default());
        let entry = Arc::new(Entry { number, state: Mutex::default(), bus: self.bus.clone() });
        let memory = self.share.charge_entry(1, Instant::now()).now_or_never().unwrap().into();
        let handle = AckHandle { entry, slot: 0, memory };
        let event = Event { detail: number.to_string().into(), ..Event::default() };
        let receipt = Receipt::new(message, handle, None, None, None);
        self.queue.try_send(Job::new(event, 1, receipt, NextStep::Settle)).ok().unwrap();
    }

    /// Publishes at a rate in events a second, and delivers again whatever is withdrawn meanwhile.
    async fn publish(&mut self, rate: u64, duration: Duration) {
        for _ in 0..duration.as_millis() / 100 {
            let withdrawn = std::mem::take(&mut self.record().withdrawn);
            let new_numbers = self.published..self.published + rate / 10;
            for number in withdrawn.into_iter().chain(new_numbers) {
                self.send(number);
            }
            self.published += rate / 10;
            sleep(Duration::from_millis(100)).await;
        }
    }

    fn is_blocked_by(&self, code: Code) -> bool {
        self.observer.obstacles().iter().any(|line| line.contains(code.name()))
    }

    /// Closes the queue, waits for the delivery to end, and returns what the bus has seen.
    async fn drain(self) -> BusRecord {
        drop(self.queue);
        timeout(seconds(25), self.delivery).await.unwrap().unwrap();
        std::mem::take(&mut self.bus.0.lock())
    }
}

#[tokio::test(start_paused = true)]
async fn checks_keep_to_their_quota_and_an_ack_waits_at_most_two_seconds() {
    for (rate, least_gap_ms) in [(10, 1000), (500, 1000), (20_000, 250)] {
        let mut fixture = Fixture::start(json!({}), |_| {});
        sleep(seconds(600)).await;
        assert_eq!(fixture.record().checks.len(), 1, "none while idle");
        fixture.publish(rate, seconds(5)).await;
        sleep(seconds(600)).await;

        let record = fixture.drain().await;
        let gaps: Vec<_> = record.checks.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect();
        assert!(gaps.iter().all(|&gap| gap >= least_gap_ms) && gaps.len() as u128 >= 5000 / least_gap_ms, "{gaps:?}");
        assert!(gaps[1..].iter().all(|&gap| gap < 2000), "{gaps:?}");
        assert_eq!(record.acked.len() as u64, rate * 5);
        for (number, acked) in &record.acked {
            let delivered = record.delivered[number];
            assert!(record.checks.iter().any(|&check| delivered <= check && check + LATENCY <= *acked), "{number}");
            assert!(*acked - delivered < seconds(2), "{number}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_happens_to_the_bus_each_message_is_delivered_before_it_is_acked() {
    let mut dropped = 0;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fixture = Fixture::start(json!({}), |_| {});
        for _ in 0..12 {
            fixture.publish(20, Duration::from_millis(random.choice([100, 700, 4000, 45_000]).unwrap())).await;
            let mut record = fixture.record();
            record.check_fault = None;
            match random.u8(..7) {
                0 => {
                    record.created = None;
                    record.rule = None;
                }
                1 | 2 => {
                    record.created = Some(SystemTime::now());
                    record.rule = None;
                }
                3 => record.check_fault = random.choice([Code::Throttled, Code::BusError, Code::AccessDenied]),
                _ if record.created.is_some() => drop(record.rule.get_or_insert(Instant::now() + seconds(20))),
                _ => {}
            }
        }
        fixture.record().check_fault = None;
        fixture.record().created.get_or_insert(SystemTime::now());
        fixture.record().rule.get_or_insert(Instant::now() + seconds(20));
        fixture.publish(0, seconds(60)).await;

        let published = fixture.published;
        let record = fixture.drain().await;
        let lost: BTreeSet<_> = (0..published).filter(|number| !record.delivered.contains_key(number)).collect();
        assert_eq!((lost, record.acked.len() as u64), (BTreeSet::new(), published), "seed {seed}");
        assert!(record.acked.iter().all(|(number, acked)| record.delivered[number] < *acked), "seed {seed}");
        dropped += record.dropped;
    }
    assert!(dropped > 100, "{dropped}");
}

#[tokio::test(start_paused = true)]
async fn a_new_bus_gets_events_30_seconds_after_its_rule_or_with_no_listing_at_five_minutes_of_age() {
    for (list_rules_denied, age, first_event) in [(false, 0, 40..47), (true, 0, 299..302), (true, 200, 99..102)] {
        let start = Instant::now();
        let mut fixture = Fixture::start(json!({}), |record| {
            record.created = Some(SystemTime::now() - seconds(age));
            record.rule = None;
            record.list_rules_denied = list_rules_denied;
        });
        fixture.publish(10, seconds(10)).await;
        assert!(fixture.is_blocked_by(if list_rules_denied { Code::BusTooNew } else { Code::BusWithoutRule }));
        fixture.record().rule = Some(Instant::now());
        fixture.publish(0, seconds(300)).await;
        let record = fixture.drain().await;
        assert!(first_event.contains(&(record.delivered[&0] - start).as_secs()), "{list_rules_denied} {age}");
        assert_eq!((record.dropped, record.acked.len()), (0, 100));
    }
}

#[tokio::test(start_paused = true)]
async fn checks_that_keep_failing_block_the_target_and_keep_the_acks_and_one_that_passes_does_not() {
    let mut fixture = Fixture::start(json!({}), |_| {});
    fixture.publish(100, seconds(2)).await;
    fixture.record().check_fault = Some(Code::Throttled);
    fixture.publish(100, seconds(3)).await;
    assert_eq!(fixture.observer.obstacles(), [""; 0]);
    fixture.publish(100, seconds(60)).await;
    assert!(fixture.is_blocked_by(Code::BusUnchecked));
    assert!(
        fixture.record().acked.len() < 200
            && fixture.record().delivered.len() < 1000
            && fixture.record().checks.len() < 25
    );

    fixture.record().check_fault = None;
    fixture.publish(0, seconds(10)).await;
    assert_eq!(fixture.observer.obstacles(), [""; 0]);
    assert_eq!(fixture.drain().await.acked.len(), 6500);
}

#[tokio::test(start_paused = true)]
async fn behind_a_slow_check_payloads_are_freed_and_held_acks_are_bounded() {
    let mut fixture = Fixture::start(json!({}), |_| {});
    sleep(seconds(1)).await;
    fixture.record().check_delay = seconds(14);
    fixture.publish(20_000, seconds(8)).await;
    let delivered = fixture.record().delivered.len();
    assert!((MOST_UNCONFIRMED_EVENTS..MOST_UNCONFIRMED_EVENTS + 3000).contains(&delivered), "{delivered}");
    assert_eq!(fixture.budgets.used(), 160_000 - delivered);
    fixture.record().check_delay = Duration::ZERO;
    assert_eq!(fixture.drain().await.acked.len(), 160_000);
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_one_slow_check_and_not_for_two() {
    let mut fixture = Fixture::start(json!({}), |_| {});
    sleep(seconds(1)).await;
    fixture.record().check_delay = seconds(14);
    fixture.publish(100, seconds(2)).await;
    let start = Instant::now();

    let record = fixture.drain().await;

    assert!(start.elapsed() < seconds(15), "{:?}", start.elapsed());
    assert_eq!(record.acked.len(), 200);
    assert!(record.delivered.values().max() <= record.checks.last());
}

#[tokio::test(start_paused = true)]
async fn a_global_endpoint_goes_on_while_its_first_region_fails_or_hangs_but_not_past_a_denial() {
    type Outage = fn(&mut BusRecord);
    let outages: [Outage; 2] =
        [|record| record.check_fault = Some(Code::BusError), |record| record.check_delay = seconds(3600)];
    for (outage, is_down_at_start) in outages.into_iter().flat_map(|outage| [(outage, false), (outage, true)]) {
        let prepare = if is_down_at_start { outage } else { |_: &mut BusRecord| {} };
        let mut fixture = Fixture::start(json!({ "endpointId": "abcde.veo" }), prepare);
        fixture.publish(100, seconds(2)).await;
        outage(&mut fixture.record());
        fixture.publish(100, seconds(28)).await;
        assert_eq!((fixture.record().acked.len(), fixture.observer.obstacles().len()), (3000, 0));

        fixture.record().check_delay = Duration::ZERO;
        fixture.record().check_fault = Some(Code::AccessDenied);
        fixture.publish(100, seconds(20)).await;
        assert!(fixture.is_blocked_by(Code::BusUnchecked));
        fixture.record().check_fault = None;
        fixture.publish(0, seconds(10)).await;

        fixture.record().created = None;
        fixture.publish(100, seconds(3)).await;
        assert!(fixture.is_blocked_by(Code::BusMissing));
        assert_eq!(fixture.record().acked.len(), 5000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_ends_with_a_check() {
    for is_deleted in [false, true] {
        let mut fixture = Fixture::start(json!({}), |_| {});
        sleep(Duration::from_millis(100)).await;
        if is_deleted {
            fixture.record().created = None;
        }
        fixture.publish(100, Duration::from_millis(100)).await;
        let record = fixture.drain().await;
        assert_eq!((record.acked.len(), record.withdrawn.len()), if is_deleted { (0, 10) } else { (10, 0) });
    }
}
