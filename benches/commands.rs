//! Measures what an operator waits for: the start, the delivery of one message, and the commands that read a topic.
//!
//! `cargo bench --bench commands -- [start] [once] [letters] [latency] [tests] [--scale N] [--rounds N]
//! [--delay MS]`. Linux only.

use std::{
    fs,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use harness::{
    Broker, Sink,
    bench::{bus_and_settings, is_chosen, median, publish_backlog, rounds, scale},
    isolate,
    orders::{Format, order},
    scratch, within,
};
use pulsar::{Consumer, Pulsar, TokioExecutor};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_pulsar-eventbridge-sink");
/// The items that make an order about 1 KB of JSON.
const ITEMS: usize = 12;
/// The number of messages in one measurement of the delay.
const PACED_MESSAGES: usize = 2500;

#[tokio::main]
async fn main() {
    let broker = Broker::start("bench-broker", &[]).await;
    for partitions in [1, 200] {
        if is_chosen("start") {
            measure_start(&broker, partitions).await;
        }
        if is_chosen("once") {
            measure_commands(&broker, partitions).await;
        }
    }
    if is_chosen("letters") {
        measure_dead_letters(&broker).await;
    }
    if is_chosen("latency") {
        measure_latency(&broker).await;
    }
    if is_chosen("tests") {
        measure_route_tests();
    }
}

/// Prints the time from the start of the process to its first event, and its memory once it is idle.
async fn measure_start(broker: &Broker, partitions: u32) {
    const MESSAGES: usize = 200;
    let topic = &format!("short-{partitions}");
    broker.create_partitioned(topic, partitions).await;
    publish_backlog(broker, topic, MESSAGES, ITEMS, 1).await;
    let mut times = Vec::new();
    let mut resident_mb = Vec::new();
    for _ in 0..rounds() {
        let (bus, settings) = bus_and_settings(broker, topic).await;
        let (arrival, arrivals) = mpsc::channel();
        bus.script().event_fault = Some(Box::new(move |_| {
            let _ = arrival.send(Instant::now());
            None
        }));
        let start = Instant::now();
        let sink = Sink::start(BINARY, &settings);
        bus.wait_for(MESSAGES).await;
        times.push(arrivals.recv().unwrap() - start);
        resident_mb.push(sink.usage().resident_bytes / 1_000_000);
    }
    println!(
        "{partitions} partitions: the first event after {:.0?}, then idle in {} MB",
        median(times),
        median(resident_mb)
    );
}

/// Prints the time from just before a producer sends a message until the bus has its event, at a low steady rate. For
/// comparison, it also prints the time until a plain consumer has the message, which no sink can improve on.
async fn measure_latency(broker: &Broker) {
    let mut to_bus = Vec::new();
    let mut to_consumer = Vec::new();
    for round in 0..rounds() {
        to_consumer.extend(delays_to_consumer(broker, &format!("paced-to-consumer-{round}")).await);
        to_bus.extend(delays_to_bus(broker, &format!("paced-to-bus-{round}")).await);
    }
    for (place, mut delays) in [("the bus", to_bus), ("a plain consumer", to_consumer)] {
        delays.sort();
        let [p50, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
        println!("250 messages/s: half are at {place} after {p50:.1?}, 99% after {p99:.1?}");
    }
}

/// Returns how long each message of a steady flow takes to reach the bus through the sink.
async fn delays_to_bus(broker: &Broker, topic: &str) -> Vec<Duration> {
    let (bus, settings) = bus_and_settings(broker, topic).await;
    let sink = Sink::start(BINARY, &settings);
    sink.ready().await;
    let start = Instant::now();
    let (arrival, arrivals) = mpsc::channel();
    bus.script().event_fault = Some(Box::new(move |event| {
        let _ = arrival.send(age_of(&event.json()["data"], start));
        None
    }));
    publish_paced(broker, topic, start).await;
    bus.wait_for(PACED_MESSAGES).await;
    arrivals.try_iter().collect()
}

/// Returns how long each message of a steady flow takes to reach a consumer of the `pulsar` crate.
async fn delays_to_consumer(broker: &Broker, topic: &str) -> Vec<Duration> {
    let pulsar = Pulsar::builder(&broker.url, TokioExecutor).build().await.unwrap();
    let mut consumer: Consumer<Vec<u8>, _> = pulsar.consumer().with_topic(topic).build().await.unwrap();
    let start = Instant::now();
    let delays = tokio::spawn(async move {
        let mut delays = Vec::new();
        while delays.len() < PACED_MESSAGES {
            let message = consumer.try_next().await.unwrap().unwrap();
            delays.push(age_of(&serde_json::from_slice(&message.payload.data).unwrap(), start));
        }
        delays
    });
    publish_paced(broker, topic, start).await;
    delays.await.unwrap()
}

/// Publishes 250 orders a second. Each order's id is the time at which it was sent, in microseconds since `start`.
async fn publish_paced(broker: &Broker, topic: &str, start: Instant) {
    const INTERVAL: Duration = Duration::from_millis(4);
    let paced = (0..PACED_MESSAGES as u32).map(|index| {
        thread::sleep((INTERVAL * index).saturating_sub(start.elapsed()));
        order(start.elapsed().as_micros() as u64, ITEMS).to_string().into()
    });
    Format::Json.publish(broker, topic, paced, 1).await;
}

/// Returns how long ago `publish_paced` sent an order.
fn age_of(order: &Value, start: Instant) -> Duration {
    start.elapsed() - Duration::from_micros(order["id"].as_u64().unwrap())
}

/// Returns the number of messages that each command reads.
fn message_count() -> usize {
    100_000 * scale()
}

/// Prints how long each command takes that reads the inputs once, or asks about them.
async fn measure_commands(broker: &Broker, partitions: u32) {
    let messages = message_count();
    let topic = format!("retained-{partitions}");
    broker.create_partitioned(&topic, partitions).await;
    publish_backlog(broker, &topic, messages, ITEMS, 100).await;
    let (bus, mut settings) = bus_and_settings(broker, &topic).await;
    settings["pulsar"]["webServiceUrl"] = broker.web_url().into();
    // No replica listens here.
    settings["admin"]["listen"] = "127.0.0.1:9".into();
    for command in [&["check"][..], &["status"], &["describe"], &["preview"], &["replay", "--from", "1h"]] {
        let time = median((0..rounds()).map(|_| time_command(command, &settings)).collect());
        println!("{partitions} partitions, {messages} of 1 KB: {} {time:.2?}", command[0]);
    }
    // Each replay sent every message.
    assert_eq!(bus.script().accepted_count, messages * rounds());
}

/// Prints how long writing dead letters takes, and how long each command takes that reads them.
async fn measure_dead_letters(broker: &Broker) {
    const LONGEST_WRITING: Duration = Duration::from_secs(600);
    let messages = message_count();
    publish_backlog(broker, "rejected", messages, ITEMS, 100).await;
    let (bus, settings) = bus_and_settings(broker, "rejected").await;
    let report = |what: &str, time: Duration| println!("{messages} dead letters of 1 KB: {what} {time:.2?}");

    let mut rejecting = settings.clone();
    rejecting["configs"]["allowedEventSources"] = json!("another");
    let start = Instant::now();
    let mut sink = Sink::start(BINARY, &rejecting);
    let is_written = async || sink.metric("dead_letters_total").await == messages as u64;
    within(LONGEST_WRITING, "all are dead letters", is_written).await;
    report("writing", start.elapsed());
    sink.stop().await;

    for command in ["summary", "list"] {
        report(command, median((0..rounds()).map(|_| time_command(&["dead-letters", command], &settings)).collect()));
    }
    let half = (messages / 2).to_string();
    report("discard of half", time_command(&["dead-letters", "discard", "--yes", "--limit", &half], &settings));
    report("redrive of half", time_command(&["dead-letters", "redrive"], &settings));
    assert_eq!(bus.script().accepted_count, messages / 2);
}

/// Prints how long `test` takes on a short and a long file of route tests, with 100 routes and a transform.
fn measure_route_tests() {
    const ROUTES: u64 = 100;
    let route = |id| json!({ "name": format!("r{id}"), "pattern": { "detail": { "data": { "id": [id] } } } });
    let settings = json!({
        "name": "bench",
        "inputs": ["orders"],
        "transform": "del(.status)",
        "routes": Vec::from_iter((0..ROUTES).map(route)),
        "configs": { "eventBusName": "orders" },
    });
    for count in [10, 1000 * scale() as u64] {
        let case = |number: u64| {
            let id = number % ROUTES;
            let expected = json!({ "route": format!("r{id}") });
            json!({ "name": format!("case {number}"), "message": { "data": order(id, ITEMS) }, "expect": [expected] })
        };
        let file = scratch("bench-tests").join("tests.yaml");
        fs::write(&file, format!("{:#}", Value::from_iter((0..count).map(case)))).unwrap();
        let times = (0..rounds()).map(|_| time_command(&["test", file.to_str().unwrap()], &settings));
        println!("test, {count} cases: {:.2?}", median(times.collect()));
    }
}

/// Runs a command to its end, and returns how long it took. Panics if the command fails.
fn time_command(arguments: &[&str], settings: &Value) -> Duration {
    let file = scratch("bench-command").join("sink.json");
    fs::write(&file, settings.to_string()).unwrap();
    let mut command = Command::new(BINARY);
    let start = Instant::now();
    isolate(&mut command).args(arguments).arg("--sink-config-file").arg(file).stdout(Stdio::null());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    start.elapsed()
}
