//! The rate of healthy traffic beside 1 GB of stuck traffic of each kind, against its rate when nothing is stuck.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use harness::{
    Broker, Sink,
    bench::{bus_and_settings, scale},
    bus::{Bus, Service},
    orders::{Format, order},
    web::Web,
    within,
};
use serde_json::json;

use crate::BINARY;

/// The items that make an order of about 1 KB, and of about 10 KB.
const HEALTHY_ITEMS: usize = 12;
const STUCK_ITEMS: usize = 120;
/// A size between those of the two kinds of message.
const STUCK_ABOVE_BYTES: usize = 5000;
const DISTINCT_ORDERS: u64 = 1000;
/// An ordered partition is slower, so fewer of its events are timed.
const ORDERED_EVENTS: usize = 3000;
const STUCK_MARK: &str = r#"{"stuck":true"#;

/// What is stuck.
#[derive(Clone, Copy, Debug)]
enum Fault {
    OrderedPartition,
    DeniedTopic,
    FailingEvents,
    FailingEnrichment,
    TargetDown,
    ReplicaWithoutBus,
}

const FAULTS: [Fault; 6] = [
    Fault::OrderedPartition,
    Fault::DeniedTopic,
    Fault::FailingEvents,
    Fault::FailingEnrichment,
    Fault::TargetDown,
    Fault::ReplicaWithoutBus,
];

impl Fault {
    /// Returns the topics that the sink reads. In the topic `mixed`, healthy messages alternate with those that can be
    /// stuck.
    fn topics(self) -> &'static [&'static str] {
        match self {
            Self::OrderedPartition | Self::DeniedTopic => &["stuck", "healthy"],
            Self::FailingEvents | Self::FailingEnrichment | Self::TargetDown | Self::ReplicaWithoutBus => &["mixed"],
        }
    }
}

/// Returns the number of healthy messages, which is also the number of messages that can be stuck.
fn pairs() -> usize {
    100_000 * scale()
}

/// Measures the faults that the command line names, such as `TargetDown`, or all if it names none.
pub async fn measure(broker: &Broker) {
    let named: Vec<Fault> =
        FAULTS.into_iter().filter(|fault| env::args().any(|name| name == format!("{fault:?}"))).collect();
    let faults = if named.is_empty() { &FAULTS[..] } else { &named };
    let payloads_of = |is_stuck: bool, items| -> Vec<Vec<u8>> {
        let payload = |id| json!({ "stuck": is_stuck, "order": order(id, items) }).to_string().into_bytes();
        (0..DISTINCT_ORDERS).map(payload).collect()
    };
    let healthy = payloads_of(false, HEALTHY_ITEMS);
    let stuck = payloads_of(true, STUCK_ITEMS);
    for (topic, kinds) in [("healthy", &[&healthy][..]), ("stuck", &[&stuck]), ("mixed", &[&healthy, &stuck])] {
        if !faults.iter().any(|fault| fault.topics().contains(&topic)) {
            continue;
        }
        broker.on_topic("PUT", &format!("{topic}/subscription/retaining"), None).await.unwrap();
        let payloads = (0..pairs()).flat_map(|index| kinds.iter().map(move |kind| kind[index % kind.len()].clone()));
        Format::Json.publish(broker, topic, payloads, 20).await;
    }
    for &fault in faults {
        let usual = drain_healthy(broker, fault, false).await.rate;
        let Measured { rate, peak_megabytes: peak } = drain_healthy(broker, fault, true).await;
        println!("{fault:?}: {rate:.0} healthy events/s, {:.0}% of the usual, peak {peak} MB", rate / usual * 100.0);
    }
}

/// The figures of one run.
struct Measured {
    /// The healthy events a second.
    rate: f64,
    peak_megabytes: u64,
}

/// Runs a sink with the settings for `fault` until the healthy events have arrived. Unless `is_active`, nothing fails.
async fn drain_healthy(broker: &Broker, fault: Fault, is_active: bool) -> Measured {
    let (bus, mut settings) = bus_and_settings(broker, "mixed").await;
    settings["inputs"] = json!(fault.topics());
    let (other_bus, _) = bus_and_settings(broker, "mixed").await;
    let fails_entries = is_active && matches!(fault, Fault::OrderedPartition | Fault::FailingEvents);
    let healthy = count_healthy(&bus, fails_entries);
    let enrichment = Web::start(move |request| match request.body.contains(STUCK_MARK) {
        true if is_active => (502, String::new()),
        _ => (200, request.body.clone()),
    })
    .await;
    enrichment.keep_no_requests();
    let mut events = pairs();
    let mut _other_replica = None;
    match fault {
        Fault::OrderedPartition => {
            settings["retainOrdering"] = true.into();
            events = ORDERED_EVENTS;
        }
        Fault::DeniedTopic => {
            bus.script().call_fault = Some(Box::new(move |events| {
                let is_denied = is_active && events.iter().any(|event| event.detail_type.ends_with("stuck"));
                is_denied.then_some((400, "AccessDeniedException"))
            }));
        }
        Fault::FailingEvents => {}
        Fault::FailingEnrichment => {
            settings["routes"] = json!([{ "name": "all", "enrich": { "url": enrichment.url } }])
        }
        Fault::TargetDown => {
            settings["targets"]["other"] = other_bus.target(Service::Classic);
            settings["routes"] = json!([{ "name": "all", "targets": ["default", "other"] }]);
            other_bus.script().call_fault = Some(Box::new(move |_| is_active.then_some((503, "ServiceUnavailable"))));
        }
        Fault::ReplicaWithoutBus if is_active => {
            other_bus.script().missing = true;
            let mut blocked = settings.clone();
            blocked["configs"] = other_bus.target(Service::Classic);
            let replica = Sink::start(BINARY, &blocked);
            replica.unready("bus-missing").await;
            _other_replica = Some(replica);
        }
        Fault::ReplicaWithoutBus => {}
    }

    let start = Instant::now();
    let sink = Sink::start(BINARY, &settings);
    within(Duration::from_secs(900), "the healthy events have arrived", async || healthy.load(Relaxed) >= events).await;
    Measured {
        rate: events as f64 / start.elapsed().as_secs_f64(),
        peak_megabytes: sink.usage().peak_bytes / 1_000_000,
    }
}

/// Returns a count of the healthy events that the bus accepts. With `fails_the_rest`, the bus fails every other event.
fn count_healthy(bus: &Bus, fails_the_rest: bool) -> Arc<AtomicUsize> {
    let healthy = Arc::new(AtomicUsize::new(0));
    let count = healthy.clone();
    bus.script().event_fault = Some(Box::new(move |event| {
        let is_stuck = event.detail.len() > STUCK_ABOVE_BYTES;
        count.fetch_add(usize::from(!is_stuck), Relaxed);
        (is_stuck && fails_the_rest).then_some("InternalFailure")
    }));
    healthy
}
