//! On a paused clock, with a target that answers at once.

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;
use crate::{
    budget::Budget,
    observe::Identity,
    source::{FileSource, Source},
    target::Outcome,
    topic::Partition,
};

/// When each call came, in milliseconds, and how many events it held.
type Calls = Arc<Mutex<Vec<(u128, usize)>>>;

struct Scripted {
    start: Instant,
    calls: Calls,
    /// By the time of the call.
    verdict: Mutex<Box<dyn FnMut(Duration) -> Option<Code> + Send>>,
}

impl Target for Scripted {
    const LIMITS: Limits = Limits { entries: 10, bytes: 1000 };

    fn admit(_: &Event) -> Result<usize, Failure> {
        Ok(EVENT_BYTES)
    }

    async fn put(&self, events: &[&Event]) -> Result<Vec<Outcome>, Failure> {
        self.calls.lock().push((self.start.elapsed().as_millis(), events.len()));
        let outcome = self.verdict.lock()(self.start.elapsed()).map_or(Ok(()), |code| Err(code.because("")));
        Ok(vec![outcome; events.len()])
    }

    async fn probe(&self) -> Outcome {
        Ok(())
    }
}

const EVENT_BYTES: usize = 50;
const DRAIN_AT: u128 = 100_000;

/// Queues `count` events at once, and closes the queue at `DRAIN_AT`.
async fn deliver(
    configs: Value,
    count: usize,
    budget: usize,
    verdict: impl FnMut(Duration) -> Option<Code> + Send + 'static,
) -> Vec<(u128, usize)> {
    let settings = serde_json::from_value(json!({ "configs": configs, "negativeAckRedeliveryDelayMs": 5000 })).unwrap();
    let (calls, budget) = (Calls::default(), Budgets { events: Budget::new(budget), ..Budgets::new(usize::MAX) });
    let target = Scripted { start: Instant::now(), calls: calls.clone(), verdict: Mutex::new(Box::new(verdict)) };
    let observer = Arc::new(Observer::new(&Identity::default()));
    let (queue, pending) = mpsc::channel(1000);
    let delivery = Delivery::new(target, Arc::new(settings), budget.clone(), Rejects::channel().0, observer.clone());
    let delivery = tokio::spawn(delivery.run(pending, observer.status("bus".into())));

    let lines = "1\n".repeat(count);
    let mut source = FileSource::new(lines.as_bytes(), Partition::named("t".parse().unwrap()), Budget::new(usize::MAX));
    while let Some(received) = source.next().await.unwrap() {
        let memory = budget.events.charge(EVENT_BYTES).await;
        let receipt = Receipt::issue(received.message, received.handle, memory, 1).next().unwrap();
        queue.send(Job::new(Event::default(), EVENT_BYTES, receipt)).await.ok().unwrap();
    }
    sleep(Duration::from_millis(DRAIN_AT as u64)).await;
    drop(queue);
    delivery.await.unwrap();
    calls.lock().clone()
}

#[tokio::test(start_paused = true)]
async fn a_batch_leaves_on_count_bytes_or_time_and_a_trigger_of_0_or_less_is_off() {
    let calls = async |configs, count| deliver(configs, count, usize::MAX, |_| None).await;
    assert_eq!(calls(json!({}), 12).await, [(0, 10), (10, 2)]);
    assert_eq!(calls(json!({ "batchMaxSize": 3, "batchMaxTimeMs": 5000 }), 4).await, [(0, 3), (5000, 1)]);
    assert_eq!(calls(json!({ "batchMaxBytesSize": 120 }), 5).await, [(0, 2), (0, 2), (10, 1)]);
    assert_eq!(calls(json!({ "batchMaxBytesSize": 1 }), 2).await, [(0, 1), (0, 1)]);
    let off = json!({ "batchMaxSize": -1, "batchMaxBytesSize": 0, "batchMaxTimeMs": -1 });
    assert_eq!(calls(off, 12).await, [(0, 10), (DRAIN_AT, 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_does_not_wait_for_events_that_have_no_room_to_come() {
    let calls = deliver(json!({ "batchMaxTimeMs": 0 }), 7, 3 * EVENT_BYTES, |_| None).await;
    assert_eq!(calls.iter().map(|call| call.1).collect::<Vec<_>>(), [3, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn retries_come_in_rounds_and_only_a_transient_failure_spends_one() {
    let configs = json!({ "batchMaxSize": 1, "maxRetryCount": 2, "intervalRetryTimeMs": 100 });
    let mut script = [Code::BusError, Code::Throttled, Code::AccessDenied, Code::BusError, Code::BusError].into_iter();
    let calls = deliver(configs, 1, usize::MAX, move |_| script.next()).await;
    let gaps: Vec<_> = calls.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    assert!(matches!(gaps[..], [80..=122, 0..=2, 800..=1202, 80..=122, 5000..=5002]), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn throttling_slows_the_calls_to_about_the_quota() {
    const QUOTA: f64 = 400.0;
    const CALLS: usize = 6000;
    let (mut tokens, mut last) = (0.0, Duration::ZERO);
    let bucket = move |now: Duration| {
        tokens = (tokens + (now - std::mem::replace(&mut last, now)).as_secs_f64() * QUOTA).min(QUOTA);
        let admitted = tokens >= 1.0;
        tokens -= f64::from(u8::from(admitted));
        (!admitted).then_some(Code::Throttled)
    };
    let calls = deliver(json!({ "batchMaxSize": 1 }), CALLS, usize::MAX, bucket).await;
    let seconds = calls.last().unwrap().0 as f64 / 1000.0;
    assert!(CALLS as f64 / seconds > 0.8 * QUOTA && calls.len() < CALLS * 11 / 10, "{} in {seconds} s", calls.len());
}

#[tokio::test(start_paused = true)]
async fn max_calls_per_second_is_a_ceiling_under_which_calls_are_full() {
    let calls = deliver(json!({ "maxCallsPerSecond": 50 }), 2000, usize::MAX, |_| None).await;
    assert_eq!(calls.len(), 200);
    assert!(calls.windows(51).all(|window| (990..1010).contains(&(window[50].0 - window[0].0))), "{calls:?}");
}
