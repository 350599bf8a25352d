//! Measures the sink against a bus that has a quota, fails events, is slow or is down.
//!
//! `cargo bench --bench faults -- [quota] [failing] [ordered] [stalled] [stuck] [soak] [--delay MS]`. Linux only.
//! `stuck` also takes `--scale N`.

#[path = "faults/stuck.rs"]
mod stuck;

use std::time::{Duration, Instant};

use harness::{
    Broker, Sink,
    bench::{bus_and_settings, is_chosen, median, publish_backlog},
    bus::Bus,
    orders::{Format, order},
    quota::Quota,
};
use serde_json::{Value, json};
use tokio::time::sleep;

const BINARY: &str = env!("CARGO_BIN_EXE_pulsar-eventbridge-sink");
/// The items that make an order about 1 KB of JSON.
const ITEMS: usize = 12;

#[tokio::main]
async fn main() {
    let broker = Broker::start("bench-broker", &[]).await;
    if is_chosen("quota") {
        measure_quota(&broker).await;
    }
    if is_chosen("failing") {
        measure_failing(&broker).await;
    }
    if is_chosen("ordered") {
        measure_ordered(&broker).await;
    }
    if is_chosen("stalled") {
        measure_stalled(&broker).await;
    }
    if is_chosen("stuck") {
        stuck::measure(&broker).await;
    }
    if is_chosen("soak") {
        measure_soak(&broker).await;
    }
}

/// Prints how much of a quota the replicas use, and how many of their events are throttled, at first and later on.
async fn measure_quota(broker: &Broker) {
    const CALLS_PER_SECOND: u32 = 400;
    /// What the quota lets through if each call has the ten events that a Classic bus allows.
    const EVENTS_PER_SECOND: u64 = CALLS_PER_SECOND as u64 * 10;
    publish_backlog(broker, "quota", 400_000, 2, 100).await;
    for replicas in [1, 4] {
        let (bus, settings) = bus_and_settings(broker, "quota").await;
        let mut quota = Quota::bucket(CALLS_PER_SECOND, CALLS_PER_SECOND);
        let start = Instant::now();
        bus.script().call_fault =
            Some(Box::new(move |_| (!quota.admits(start.elapsed())).then_some((400, "ThrottlingException"))));
        let _sinks: Vec<_> = (0..replicas).map(|_| Sink::start(BINARY, &settings)).collect();
        let mut accepted_before = 0;
        let mut sent_before = 0;
        for (span, seconds) in [("the first 5 s", 5), ("the next 55 s", 55)] {
            sleep(Duration::from_secs(seconds)).await;
            let script = bus.script();
            let accepted = script.accepted_count - accepted_before;
            let sent = script.calls.iter().sum::<usize>() - sent_before;
            let used = accepted as f64 / (EVENTS_PER_SECOND * seconds) as f64 * 100.0;
            let throttled = 100.0 - accepted as f64 / sent as f64 * 100.0;
            println!(
                "{CALLS_PER_SECOND} calls/s, {replicas} replicas, {span}: {used:.1}% used, {throttled:.1}% throttled"
            );
            accepted_before += accepted;
            sent_before += sent;
        }
    }
}

/// Runs a sink until the bus has `events` events, and returns their rate. The time includes the start of the process.
async fn events_per_second(bus: &Bus, settings: &Value, events: usize) -> f64 {
    let start = Instant::now();
    let _sink = Sink::start(BINARY, settings);
    bus.wait_for(events).await;
    events as f64 / start.elapsed().as_secs_f64()
}

/// Prints the rate while the bus fails one event in twenty.
async fn measure_failing(broker: &Broker) {
    const EVENTS: usize = 300_000;
    publish_backlog(broker, "failing", EVENTS, ITEMS, 100).await;
    for code in ["InternalFailure", "ThrottlingException"] {
        let (bus, settings) = bus_and_settings(broker, "failing").await;
        let mut random = fastrand::Rng::with_seed(1);
        bus.script().event_fault = Some(Box::new(move |_| (random.u8(..20) == 0).then_some(code)));
        println!("5% of entries fail with {code}: {:.0} events/s", events_per_second(&bus, &settings, EVENTS).await);
    }
}

/// Prints the rate with `retainOrdering`, for one partition and for several.
async fn measure_ordered(broker: &Broker) {
    for partitions in [1, 16] {
        let topic = format!("ordered-{partitions}");
        let events = 3000 * partitions;
        broker.create_partitioned(&topic, partitions as u32).await;
        publish_backlog(broker, &topic, events, ITEMS, 100).await;
        let (bus, mut settings) = bus_and_settings(broker, &topic).await;
        settings["retainOrdering"] = true.into();
        println!(
            "retainOrdering, {partitions} partitions: {:.0} events/s",
            events_per_second(&bus, &settings, events).await
        );
    }
}

/// Prints, for a large backlog behind a bus that is slow, hangs or is down: the peak memory, how often the sink had to
/// subscribe, and how it exits on SIGTERM.
async fn measure_stalled(broker: &Broker) {
    /// So many orders of `LARGE_ORDER_ITEMS` items are about 1 GB.
    const MESSAGES: usize = 4200;
    /// The items that make an order about 250 KB of JSON.
    const LARGE_ORDER_ITEMS: usize = 2900;
    /// This is longer than the minute after which the broker drops a connection that has sent nothing.
    const STALL: Duration = Duration::from_secs(75);
    publish_backlog(broker, "stalled", MESSAGES, LARGE_ORDER_ITEMS, 1).await;
    for (fault, delay_seconds, refusal) in
        [("slow", 10, None), ("hanging", 3600, None), ("down", 0, Some((503, "Unavailable")))]
    {
        let (bus, settings) = bus_and_settings(broker, "stalled").await;
        bus.script().call_fault = Some(Box::new(move |_| refusal));
        let mut sink = Sink::start(BINARY, &settings);
        sink.ready().await;
        bus.script().delay = Duration::from_secs(delay_seconds);
        sleep(STALL).await;
        let peak = sink.usage().peak_bytes / 1_000_000;
        let connections = sink.log().matches("subscribed").count();
        let start = Instant::now();
        sink.terminate();
        let code = sink.exit_code().await.unwrap();
        let ended = start.elapsed();
        println!(
            "1 GB of 250 KB, bus {fault}: peak {peak} MB, subscribed {connections}x, exit {code} after {ended:.1?}"
        );
    }
}

/// Prints the sink's memory for each minute of a long run under steady load. Every minute has the same faults, so that
/// minutes can be compared. One message in 200 is invalid JSON.
async fn measure_soak(broker: &Broker) {
    const MINUTES: u64 = 15;
    const PER_SECOND: usize = 2000;
    let (bus, mut settings) = bus_and_settings(broker, "soak").await;
    let route = |name, status| json!({ "name": name, "pattern": { "detail.data.status": status } });
    settings["routes"] = json!([route("paid", json!(["PAID"])), route("rest", json!([{ "anything-but": "PAID" }]))]);
    let mut payloads = Format::Json.encode((0..PER_SECOND as u64).map(|id| order(id, ITEMS)));
    for payload in payloads.iter_mut().step_by(200) {
        payload.truncate(100);
    }
    broker.create_partitioned("soak", 4).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut sink = Sink::start(BINARY, &settings);
    bus.script().event_fault = Some(Box::new(move |_| (random.u8(..50) == 0).then_some("InternalFailure")));
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    for minute in 1..=MINUTES {
        let mut resident = Vec::new();
        for second in 0..60 {
            ticks.tick().await;
            let refusal = match second {
                5..10 => Some((503, "ServiceUnavailable")),
                20..23 => Some((400, "ThrottlingException")),
                35..40 => Some((400, "AccessDeniedException")),
                _ => None,
            };
            bus.script().call_fault = Some(Box::new(move |_| refusal));
            if second == 50 {
                broker.on_topic("PUT", "soak-partition-0/unload", None).await;
            }
            Format::Json.publish(broker, "soak", payloads.iter().cloned(), 100).await;
            resident.push(sink.usage().resident_bytes / 1_000_000);
        }
        let peak = sink.usage().peak_bytes / 1_000_000;
        println!("soak, minute {minute}: median {} MB, peak so far {peak} MB", median(resident));
    }
    broker.wait_for_backlog("soak", &format!("public/default/{}", settings["name"].as_str().unwrap()), 0).await;
    let events = sink.metric("written_total").await;
    let letters = sink.metric("dead_letters_total").await;
    println!("soak: {} messages made {events} events and {letters} dead letters", MINUTES as usize * 60 * PER_SECOND);
    sink.stop().await;
}
