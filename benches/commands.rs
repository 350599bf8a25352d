//! What an operator waits for: the start, one message, and the commands that read a topic once.
//!
//! `cargo bench --bench commands -- [start] [latency] [once]`. Linux only.

use std::{
    fs,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use harness::{
    Broker, Sink,
    bench::{fill, is_chosen, median, stage},
    isolate,
    orders::{Format, order},
    scratch,
};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_pulsar-eventbridge-sink");
const ROUNDS: usize = 5;

#[tokio::main]
async fn main() {
    let broker = Broker::start("bench-broker", &[]).await;
    for partitions in [1, 200] {
        if is_chosen("start") {
            start(&broker, partitions).await;
        }
        if is_chosen("once") {
            read_once(&broker, partitions).await;
        }
    }
    if is_chosen("latency") {
        latency(&broker).await;
    }
}

async fn start(broker: &Broker, partitions: u32) {
    let topic = &format!("short-{partitions}");
    broker.create_partitioned(topic, partitions).await;
    fill(broker, topic, 200, 12, 1).await;
    let (mut times, mut resident) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let ((bus, settings), (arrival, arrivals)) = (stage(broker, topic).await, mpsc::channel());
        bus.script().entry_fault = Some(Box::new(move |_| arrival.send(Instant::now()).ok().and(None)));
        let (start, sink) = (Instant::now(), Sink::start(BINARY, &settings));
        bus.wait_for(200).await;
        times.push(arrivals.recv().unwrap() - start);
        resident.push(sink.usage().resident_bytes / 1_000_000);
    }
    println!(
        "{partitions} partitions: the first event after {:.0?}, then idle in {} MB",
        median(times),
        median(resident)
    );
}

/// From before the producer's send until the bus has the call.
async fn latency(broker: &Broker) {
    const MESSAGES: u32 = 5000;
    let ((bus, settings), (arrival, arrivals)) = (stage(broker, "paced").await, mpsc::channel());
    let sink = Sink::start(BINARY, &settings);
    sink.ready().await;
    let start = Instant::now();
    bus.script().entry_fault = Some(Box::new(move |entry| {
        let sent = Duration::from_micros(entry.json()["data"]["id"].as_u64().unwrap());
        arrival.send(start.elapsed() - sent).ok().and(None)
    }));
    let paced = (0..MESSAGES).map(|index| {
        thread::sleep((Duration::from_millis(4) * index).saturating_sub(start.elapsed()));
        order(start.elapsed().as_micros() as u64, 12).to_string().into()
    });
    Format::Json.publish(broker, "paced", paced, 1).await;
    bus.wait_for(MESSAGES as usize).await;
    let mut times: Vec<_> = arrivals.try_iter().collect();
    times.sort();
    let [half, most] = [50, 99].map(|percent| times[times.len() * percent / 100]);
    println!("250 messages/s: half are at the bus after {half:.1?}, 99% after {most:.1?}");
}

async fn read_once(broker: &Broker, partitions: u32) {
    const MESSAGES: usize = 100_000;
    let topic = format!("retained-{partitions}");
    broker.create_partitioned(&topic, partitions).await;
    fill(broker, &topic, MESSAGES, 12, 100).await;
    let (bus, settings) = stage(broker, &topic).await;
    let report =
        |what: &str, time: Duration| println!("{partitions} partitions, {MESSAGES} of 1 KB: {what} {time:.2?}");
    for command in [&["check"][..], &["preview"], &["replay", "--from", "1h"]] {
        report(command[0], median((0..ROUNDS).map(|_| time(command, &settings)).collect()));
    }

    let mut rejecting = settings.clone();
    rejecting["configs"]["allowedEventSources"] = json!("another");
    let (start, mut sink) = (Instant::now(), Sink::start(BINARY, &rejecting));
    harness::eventually("all are dead letters", async || sink.metric("dead_letters_total").await == MESSAGES as u64)
        .await;
    report("writing dead letters", start.elapsed());
    sink.stop().await;
    for command in ["list", "redrive"] {
        report(command, time(&["dead-letters", command], &settings));
    }
    assert_eq!(bus.script().accepted_count, MESSAGES * (ROUNDS + 1));
}

fn time(arguments: &[&str], settings: &Value) -> Duration {
    let file = scratch("bench-command").join("sink.json");
    fs::write(&file, settings.to_string()).unwrap();
    let (mut command, start) = (Command::new(BINARY), Instant::now());
    isolate(&mut command).args(arguments).arg("--sink-config-file").arg(file).stdout(Stdio::null());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    start.elapsed()
}
