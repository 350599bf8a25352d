//! Tests of a whole delivery on a paused clock, with a bus whose answers are scripted.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::{FutureExt, future::join_all};
use harness::quota::Quota;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::*;
use crate::{
    destination::{CallResults, ClientFuture},
    flow::{budget::Budget, ordering::OrderingSlots, receipt::Receipt, rejects::Rejected},
    model::{
        event::Event,
        failure::{Code, Failure},
        leg::Leg,
    },
    plan::Plan,
    source::{FileSource, LineFormat, Source},
};

/// The size that every event is said to have.
const EVENT_BYTES: usize = 50;
/// How many milliseconds after its last event the queue is closed. It is later than anything that a test waits for.
const DRAIN_AT: u128 = 100_000;

/// A call that the bus has received, with its time in milliseconds. Events are known by their numbers.
#[derive(Clone, Debug)]
struct ReceivedCall {
    at: u128,
    events: Vec<usize>,
    accepted: Vec<usize>,
}

/// The failure of the whole call, or that of each event.
type ScriptedAnswer = Result<Vec<Option<Code>>, Code>;
/// The function that answers a call, given the time since the start and the numbers of the call's events.
type Script = Box<dyn FnMut(Duration, &[usize]) -> ScriptedAnswer + Send>;

/// A bus that answers as its script says, and records every call.
#[derive(Clone)]
struct ScriptedBus {
    start: Instant,
    latency: Duration,
    /// The time between two events that `deliver` queues.
    event_interval: Duration,
    calls: Arc<Mutex<Vec<ReceivedCall>>>,
    script: Arc<Mutex<Script>>,
}

impl DestinationClient for ScriptedBus {
    fn put<'a>(&'a self, events: &'a [&Event]) -> ClientFuture<'a, CallResults> {
        self.answer(events).boxed()
    }
}

impl ScriptedBus {
    async fn answer(&self, events: &[&Event]) -> Result<CallResults, Failure> {
        let events: Vec<usize> = events.iter().map(|event| event.detail.text().parse().unwrap()).collect();
        let answer = self.script.lock()(self.start.elapsed(), &events);
        let accepted = events.iter().zip(answer.iter().flatten()).filter(|(_, code)| code.is_none());
        let accepted = accepted.map(|(&event, _)| event).collect();
        self.calls.lock().push(ReceivedCall { at: self.start.elapsed().as_millis(), events, accepted });
        if !self.latency.is_zero() {
            sleep(self.latency).await;
        }
        let outcome = |code: Option<Code>| code.map_or(Ok(String::new()), |code| Err(code.because("")));
        answer.map(|codes| codes.into_iter().map(outcome).collect()).map_err(|code| code.because(""))
    }

    fn new(latency_ms: u64, script: impl FnMut(Duration, &[usize]) -> ScriptedAnswer + Send + 'static) -> Self {
        let latency = Duration::from_millis(latency_ms);
        let script = Arc::new(Mutex::new(Box::new(script) as Script));
        Self { start: Instant::now(), latency, event_interval: Duration::ZERO, calls: Arc::default(), script }
    }

    fn accepting(latency_ms: u64) -> Self {
        Self::new(latency_ms, |_, events| Ok(vec![None; events.len()]))
    }

    fn calls(&self) -> Vec<ReceivedCall> {
        self.calls.lock().clone()
    }

    fn times_and_sizes(&self) -> Vec<(u128, usize)> {
        self.calls().iter().map(|call| (call.at, call.events.len())).collect()
    }

    fn accepted(&self) -> Vec<usize> {
        self.calls().into_iter().flat_map(|call| call.accepted).collect()
    }

    /// Queues `count` events, and closes the queue at `DRAIN_AT`. Event N's key and detail type are N modulo `keys`.
    /// Returns the numbers of the events that were rejected.
    async fn deliver(&self, mut settings: Value, count: usize, keys: usize, budget: usize) -> Vec<usize> {
        settings["inputs"] = json!(["orders"]);
        let plan = Plan::for_test(settings);
        let budgets = Budgets { events: Budget::new(budget), ..Budgets::new(usize::MAX) };
        let observer = Arc::new(Observer::new(&plan));
        let (queue, pending) = mpsc::channel(1000);
        let (rejects, mut rejected) = Rejects::channel();
        let ordering_slots = OrderingSlots::new(1000);
        let bus_status = observer.add_readiness_part(Dependency::Broker, "bus".into());
        let policy = Policy::new(plan.destinations.values().next().unwrap(), &plan.settings, RunMode::Daemon);
        let target = Arc::new(self.clone());
        let context = DeliveryContext::standalone(budgets.clone(), rejects, observer);
        let (delivery, _) = Delivery::prepare(target, policy, context, pending, bus_status);

        let order = plan.subscriptions.default.kind.order();
        let feed = async move {
            let lines = "1\n".repeat(count);
            let mut source = FileSource::new(lines.as_bytes(), LineFormat::Payload, &plan.topics, None, &budgets);
            for number in 0..count {
                let mut received = source.next().await.unwrap().unwrap();
                let key = (number % keys).to_string();
                let event =
                    Event { detail: number.to_string().into(), detail_type: key.as_str().into(), ..Event::default() };
                received.message.content.key = Some(key);
                let ordering_slot = ordering_slots.take(&received.message, order).await;
                let memory = budgets.events.charge(EVENT_BYTES).await;
                let receipt = Receipt::new(received.message, received.handle, ordering_slot, None, None)
                    .fork(Leg::default(), memory);
                queue.send(Job::new(event, EVENT_BYTES, receipt, NextStep::Settle)).await.ok().unwrap();
                if !self.event_interval.is_zero() {
                    sleep(self.event_interval).await;
                }
            }
            sleep(Duration::from_millis(DRAIN_AT as u64)).await;
        };
        tokio::join!(delivery, feed);
        let line = |rejected: Rejected| rejected.receipt.message().envelope.position.entry as usize;
        std::iter::from_fn(|| rejected.try_recv().ok()).map(|rejected| line(rejected) - 1).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn the_calls_in_flight_follow_the_round_trip_unless_their_limit_is_set() {
    let most_calls_in_flight = async |latency_ms, mut configs: Value| {
        let bus = ScriptedBus::accepting(latency_ms);
        configs["batchMaxSize"] = 1.into();
        bus.deliver(json!({ "configs": configs }), 5000, 1, usize::MAX).await;
        // The clock is paused, so the calls of one round trip all start at the same time.
        bus.calls().chunk_by(|call, next| call.at == next.at).map(<[_]>::len).max().unwrap()
    };
    assert_eq!(most_calls_in_flight(10, json!({})).await, 256);
    assert_eq!(most_calls_in_flight(50, json!({})).await, 600);
    assert_eq!(most_calls_in_flight(200, json!({})).await, 1024);
    assert_eq!(most_calls_in_flight(200, json!({ "maxInFlight": 100 })).await, 100);
    assert_eq!(most_calls_in_flight(10, json!({ "maxInFlight": 2000 })).await, 2000);
}

#[tokio::test(start_paused = true)]
async fn a_batch_leaves_on_count_bytes_or_time_and_a_trigger_of_0_or_less_is_off() {
    let calls = async |configs: Value, count| {
        let bus = ScriptedBus::accepting(0);
        bus.deliver(json!({ "configs": configs }), count, 1, usize::MAX).await;
        bus.times_and_sizes()
    };
    assert_eq!(calls(json!({ "batchMaxTimeMs": 10 }), 12).await, [(0, 10), (10, 2)]);
    assert_eq!(calls(json!({ "batchMaxSize": 3, "batchMaxTimeMs": 5000 }), 4).await, [(0, 3), (5000, 1)]);
    assert_eq!(calls(json!({ "batchMaxBytesSize": 120, "batchMaxTimeMs": 10 }), 5).await, [(0, 2), (0, 2), (10, 1)]);
    assert_eq!(calls(json!({ "batchMaxBytesSize": 1 }), 2).await, [(0, 1), (0, 1)]);
    let off = json!({ "batchMaxSize": -1, "batchMaxBytesSize": 0, "batchMaxTimeMs": -1 });
    assert_eq!(calls(off, 12).await, [(0, 10), (DRAIN_AT, 2)]);
}

#[tokio::test(start_paused = true)]
async fn by_default_events_leave_at_once_under_a_light_load_and_share_calls_under_load_or_a_quota() {
    let calls = async |bus: ScriptedBus, interval_ms, count| {
        let bus = ScriptedBus { event_interval: Duration::from_millis(interval_ms), ..bus };
        bus.deliver(json!({}), count, 1, usize::MAX).await;
        bus.times_and_sizes()
    };
    assert_eq!(calls(ScriptedBus::accepting(20), 4, 100).await, Vec::from_iter((0..100).map(|n| (4 * n, 1))));

    let under_load = calls(ScriptedBus::accepting(20), 1, 1000).await;
    assert!(under_load.len() <= 120, "{under_load:?}");

    let throttles_once = |time: Duration, events: &[usize]| match time.as_millis() {
        2000 => Err(Code::Throttled),
        _ => Ok(vec![None; events.len()]),
    };
    let under_quota = calls(ScriptedBus::new(20, throttles_once), 4, 5000).await;
    let later_sizes = under_quota.iter().filter(|(at, _)| (10_000..19_000).contains(at)).map(|&(_, size)| size);
    assert_eq!(later_sizes.min(), Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_batch_does_not_wait_for_events_that_have_no_room_to_come() {
    let bus = ScriptedBus::accepting(0);
    bus.deliver(json!({ "configs": { "batchMaxTimeMs": 0 } }), 7, 1, 3 * EVENT_BYTES).await;
    assert_eq!(bus.calls().iter().map(|call| call.events.len()).collect::<Vec<_>>(), [3, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn retries_come_in_series_and_only_a_transient_failure_spends_one() {
    let configs = json!({ "batchMaxSize": 1, "maxRetryCount": 2, "intervalRetryTimeMs": 100 });
    let mut failures =
        [Code::BusError, Code::Throttled, Code::AccessDenied, Code::BusError, Code::BusError].into_iter();
    let bus = ScriptedBus::new(0, move |_, _| Ok(vec![failures.next()]));
    bus.deliver(json!({ "configs": configs, "negativeAckRedeliveryDelayMs": 5000 }), 1, 1, usize::MAX).await;
    let gaps: Vec<_> = bus.calls().windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    assert!(matches!(gaps[..], [80..=122, 40..=62, 800..=1202, 80..=600, 5000..=5002]), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn replicas_use_95_percent_of_a_quota_with_at_most_5_percent_of_calls_throttled() {
    for (replicas, latency) in [(1, 5), (1, 80), (4, 5), (4, 80)] {
        for mut quota in [Quota::bucket(400, 400), Quota::bucket(400, 40), Quota::each_second(400)] {
            let what = format!("{replicas} replicas, {latency} ms, {quota:?}");
            let script = move |now, _: &[usize]| if quota.admits(now) { Ok(vec![None]) } else { Err(Code::Throttled) };
            let bus = ScriptedBus::new(latency, script);
            let replica = |_| bus.deliver(json!({ "configs": { "batchMaxSize": 1 } }), 12_000, 1, usize::MAX);
            timeout(Duration::from_secs(25), join_all((0..replicas).map(replica))).await.unwrap_err();
            let (starting, settled): (Vec<_>, Vec<_>) = bus.calls().into_iter().partition(|call| call.at < 5000);
            let throttled = |calls: &[ReceivedCall]| calls.iter().filter(|call| call.accepted.is_empty()).count();
            assert!(throttled(&starting) < 1000 && throttled(&settled) * 20 <= settled.len(), "{what}");
            assert!(settled.len() - throttled(&settled) >= 20 * 380, "{what}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_pace_recovers_within_seconds_from_a_time_without_quota() {
    let script = |now: Duration, _: &[usize]| if now.as_secs() >= 20 { Ok(vec![None]) } else { Err(Code::Throttled) };
    let bus = ScriptedBus::new(20, script);
    bus.deliver(json!({ "configs": { "batchMaxSize": 1 } }), 10_000, 1, usize::MAX).await;
    assert!(bus.calls().len() < 11_000 && bus.calls().last().unwrap().at < 27_000);
}

#[tokio::test(start_paused = true)]
async fn stray_events_that_fail_or_are_throttled_do_not_slow_the_rest() {
    for code in [Code::BusError, Code::Throttled] {
        let mut random = fastrand::Rng::with_seed(1);
        let bus = ScriptedBus::new(20, move |_, events| {
            Ok(events.iter().map(|_| (random.u8(..20) == 0).then_some(code)).collect())
        });
        bus.deliver(json!({}), 60_000, 1, usize::MAX).await;
        let early: usize = bus.calls().iter().filter(|call| call.at < 3000).map(|call| call.accepted.len()).sum();
        assert!(early > 30_000, "{code:?}: {early}");
    }
}

#[tokio::test(start_paused = true)]
async fn max_calls_per_second_is_a_ceiling_under_which_calls_are_full() {
    let bus = ScriptedBus::accepting(0);
    bus.deliver(json!({ "configs": { "maxCallsPerSecond": 50 } }), 2000, 1, usize::MAX).await;
    let calls = bus.times_and_sizes();
    assert_eq!(calls.len(), 200);
    assert!(calls.windows(51).all(|window| (990..1010).contains(&(window[50].0 - window[0].0))), "{calls:?}");
}

#[tokio::test(start_paused = true)]
async fn where_a_policy_denies_some_types_the_rest_flow_and_each_clears_by_itself() {
    let allowed_from = |event: &usize| [0, 60, 30][event % 3];
    let bus = ScriptedBus::new(20, move |now, events| {
        let are_all_allowed = events.iter().all(|event| now.as_secs() >= allowed_from(event));
        if are_all_allowed { Ok(vec![None; events.len()]) } else { Err(Code::AccessDenied) }
    });
    assert!(bus.deliver(json!({}), 3000, 3, usize::MAX).await.is_empty());

    assert_eq!(bus.accepted().len(), 3000);
    for call in bus.calls() {
        assert!(call.accepted.iter().all(|event| (call.at / 1000) as u64 <= allowed_from(event) + 3), "{call:?}");
    }
    assert!(bus.calls().iter().filter(|call| (1000..30_000).contains(&call.at)).count() < 40, "one trial a second");
}

#[tokio::test(start_paused = true)]
async fn each_ordering_group_fills_calls_of_its_own() {
    let bus = ScriptedBus::accepting(20);
    bus.deliver(json!({ "retainKeyOrdering": true, "configs": { "batchMaxTimeMs": 5000 } }), 4000, 4, usize::MAX).await;
    let accepted_early: usize = bus.calls().iter().filter(|call| call.at < 2200).map(|call| call.accepted.len()).sum();
    assert!(accepted_early > 3950, "{accepted_early}");
}

#[tokio::test(start_paused = true)]
async fn an_ordering_group_has_one_call_in_flight_and_each_starts_at_its_oldest_unsent_event() {
    const COUNT: usize = 400;
    let is_bad = |event: &usize| event % 53 == 7;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let keys = random.choice([1, 3, 50]).unwrap();
        let by_key = random.bool();
        let faults = [Code::BusError, Code::Throttled, Code::AccessDenied];
        let bus = ScriptedBus::new(20, move |_, events| match random.usize(..20) {
            _ if events.iter().any(is_bad) => Err(Code::EventRefused),
            fault @ 0..3 => Err(faults[fault]),
            _ => Ok(events.iter().map(|_| faults.get(random.usize(..40)).copied()).collect()),
        });
        let settings = json!({ "retainKeyOrdering": by_key, "retainOrdering": !by_key });
        let mut rejected = bus.deliver(settings, COUNT, keys, usize::MAX).await;
        rejected.sort_unstable();
        assert_eq!(rejected, Vec::from_iter((0..COUNT).filter(is_bad)));

        let group_of = |event: &usize| if by_key { event % keys } else { 0 };
        let mut unsent = Vec::from_iter((0..COUNT).filter(|event| !is_bad(event)));
        let mut last_call = HashMap::new();
        for call in bus.calls() {
            for group in call.events.iter().map(group_of).collect::<HashSet<_>>() {
                assert!(last_call.insert(group, call.at).is_none_or(|last| call.at >= last + 20), "{seed}: {call:?}");
                let sent = call.events.iter().filter(|event| group_of(event) == group && !is_bad(event));
                let due = unsent.iter().filter(|event| group_of(event) == group);
                assert!(sent.zip(due).all(|(sent, due)| sent == due), "{seed}: {call:?}");
            }
            unsent.retain(|event| !call.accepted.contains(event));
        }
        assert_eq!((unsent.len(), bus.accepted().len()), (0, COUNT - rejected.len()));
    }
}
