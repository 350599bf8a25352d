//! Drains a backlog of 1 KB orders into a stand-in bus, then has the AWS SDK alone send the same events.
//!
//! `cargo bench --bench throughput -- [json] [zstd] [avro] [protobuf] [v2] [--events N] [--batch N] [--items N]
//! [--partitions N] [--rounds N]`. Linux only.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use aws_config::{BehaviorVersion, retry::RetryConfig, stalled_stream_protection::StalledStreamProtectionConfig};
use aws_sdk_eventbridge as classic;
use aws_sdk_eventbridgev2 as v2;
use harness::{
    Broker, Sink, Usage,
    bench::median,
    bus::{self, Bus},
    isolate,
    orders::{Format, order},
    scratch,
};
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FORMATS: [Format; 4] = [Format::Json, Format::Zstd, Format::Avro, Format::Protobuf];
const DISTINCT_ORDERS: usize = 1000;
const BUS_DELAY: Duration = Duration::from_millis(20);
/// The sink's default `maxInFlight`.
const CALLS_IN_FLIGHT: usize = 256;
const NAME: &str = "bench";

struct Measured {
    elapsed: Duration,
    usage: Usage,
}

impl Measured {
    /// The median times, and the highest peak.
    fn summary(rounds: &[Self]) -> Self {
        let peak_bytes = rounds.iter().map(|round| round.usage.peak_bytes).max().unwrap();
        let cpu = median(rounds.iter().map(|round| round.usage.cpu).collect());
        let elapsed = median(rounds.iter().map(|round| round.elapsed).collect());
        Self { elapsed, usage: Usage { cpu, peak_bytes, ..rounds[0].usage } }
    }
}

#[tokio::main]
async fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let [flag, details, topic, events, bus] = &arguments[..]
        && flag == "--sdk-alone"
    {
        return send_with_sdk(details, topic, events.parse().unwrap(), bus == bus::V2_ARN).await;
    }
    let option = |name: &str, default: usize| {
        arguments.iter().skip_while(|argument| *argument != name).nth(1).map_or(default, |n| n.parse().unwrap())
    };
    let (events, batch, items) = (option("--events", 300_000), option("--batch", 100), option("--items", 12));
    // The sink and the SDK take turns, since the speed of a shared machine drifts.
    let rounds = option("--rounds", 5);
    let is_named = |format: &Format| arguments.iter().any(|name| name.eq_ignore_ascii_case(&format!("{format:?}")));
    let formats = FORMATS.into_iter().filter(|format| is_named(format) || !FORMATS.iter().any(is_named));
    let bus_name = if arguments.iter().any(|name| name == "v2") { bus::V2_ARN } else { bus::NAME };

    let broker = Broker::start("bench-broker", &[]).await;
    println!("{events} events, in producer batches of {batch}, to a bus that answers after {BUS_DELAY:?}");
    println!(
        "{:<20}{:>12}{:>12}{:>14}{:>10}{:>12}",
        "", "detail B", "events/s", "CPU µs/event", "peak MB", "CPU vs SDK"
    );
    for format in formats {
        let topic = format.topic();
        if let partitions @ 1.. = option("--partitions", 0) {
            broker.create_partitioned(&topic, partitions as u32).await;
        }
        for round in 0..rounds {
            broker.on_topic("PUT", &format!("{topic}/subscription/{round}"), None).await.unwrap();
        }
        let payloads = format.encode((0..DISTINCT_ORDERS as u64).map(|id| order(id, items)));
        format.publish(&broker, &topic, payloads.into_iter().cycle().take(events), batch as u32).await;

        let (mut sink, mut sdk, mut details) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..rounds {
            let measured;
            (measured, details) = run_sink(&broker, &topic, &round.to_string(), events, bus_name).await;
            sink.push(measured);
            sdk.push(run_sdk(&details, &topic, events, bus_name).await);
        }
        let (sink, sdk) = (Measured::summary(&sink), Measured::summary(&sdk));
        let detail_bytes = details.iter().map(String::len).sum::<usize>() / details.len();
        for (sender, Measured { elapsed, usage }) in [("sink", &sink), ("SDK alone", &sdk)] {
            println!(
                "{:<20}{detail_bytes:>12}{:>12.0}{:>14.1}{:>10.0}{:>12.2}",
                format!("{format:?}, {sender}"),
                events as f64 / elapsed.as_secs_f64(),
                usage.cpu.as_secs_f64() * 1e6 / events as f64,
                usage.peak_bytes as f64 / 1e6,
                usage.cpu.div_duration_f64(sdk.usage.cpu),
            );
        }
    }
}

async fn slow_bus() -> Bus {
    let bus = Bus::start().await;
    bus.script().delay = BUS_DELAY;
    bus.script().keep_at_most = Some(DISTINCT_ORDERS);
    bus
}

/// The time runs from the start of the process to the last event. Also returns some of the events' details.
async fn run_sink(
    broker: &Broker,
    topic: &str,
    subscription: &str,
    events: usize,
    bus_name: &str,
) -> (Measured, Vec<String>) {
    let bus = slow_bus().await;
    let settings = json!({
        "name": NAME,
        "inputs": [topic],
        "sourceSubscriptionName": subscription,
        "pulsar": { "serviceUrl": broker.url },
        "configs": { "eventBusName": bus_name, "endpoint": bus.url },
    });
    let start = Instant::now();
    let mut sink = Sink::start(env!("CARGO_BIN_EXE_pulsar-eventbridge-sink"), &settings);
    bus.wait_for(events).await;
    let elapsed = start.elapsed();
    broker.wait_for_backlog(topic, subscription, 0).await;
    let usage = sink.usage();
    sink.stop().await;
    assert_eq!(bus.script().accepted_count, events);
    (Measured { elapsed, usage }, bus.accepted().into_iter().map(|entry| entry.detail).collect())
}

async fn run_sdk(details: &[String], topic: &str, events: usize, bus_name: &str) -> Measured {
    let bus = slow_bus().await;
    let file = scratch("bench-sdk").join("details");
    fs::write(&file, details.join("\n")).unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    isolate(&mut command).env("AWS_ENDPOINT_URL", &bus.url).stdin(Stdio::piped()).stdout(Stdio::piped());
    let start = Instant::now();
    let mut child = command.arg("--sdk-alone").arg(file).args([topic, &events.to_string(), bus_name]).spawn().unwrap();
    bus.wait_for(events).await;
    let elapsed = start.elapsed();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let usage = Usage::of(child.id());
    assert!(child.wait().unwrap().success());
    Measured { elapsed, usage }
}

/// The least that any sender on this SDK must do. It then stays, to be measured, until its input closes.
async fn send_with_sdk(details: impl AsRef<Path>, topic: &str, events: usize, is_v2: bool) {
    let details: Arc<[String]> = fs::read_to_string(details).unwrap().lines().map(String::from).collect();
    let config = aws_config::defaults(BehaviorVersion::latest())
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    let (config, sent) = (config.load().await, Arc::new(AtomicUsize::new(0)));
    let clients = (classic::Client::new(&config), v2::Client::new(&config));
    let largest_entry = details.iter().map(String::len).max().unwrap() + 256;
    let per_call = ((1 << 20) / largest_entry).min(if is_v2 { 100 } else { 10 });
    let mut senders = tokio::task::JoinSet::new();
    for _ in 0..CALLS_IN_FLIGHT {
        let (clients, sent, details) = (clients.clone(), sent.clone(), details.clone());
        let detail_type = format!("persistent://public/default/{topic}");
        senders.spawn(async move {
            while let Some(first) = Some(sent.fetch_add(per_call, Ordering::Relaxed)).filter(|&first| first < events) {
                let batch =
                    (first..events.min(first + per_call)).map(|index| (index, &*details[index % details.len()]));
                let failed = match is_v2 {
                    true => put_on_v2(&clients.1, &detail_type, batch).await,
                    false => put_on_classic(&clients.0, &detail_type, batch).await,
                };
                assert_eq!(failed, 0);
            }
        });
    }
    senders.join_all().await;
    println!("sent");
    std::io::stdin().lines().for_each(drop);
}

async fn put_on_classic(client: &classic::Client, kind: &str, batch: impl Iterator<Item = (usize, &str)>) -> i32 {
    let entries = batch.map(|(_, detail)| {
        let entry = classic::types::PutEventsRequestEntry::builder().event_bus_name(bus::NAME).source(NAME);
        entry.detail_type(kind).time(SystemTime::now().into()).detail(detail).build()
    });
    client.put_events().set_entries(Some(entries.collect())).send().await.unwrap().failed_entry_count()
}

async fn put_on_v2(client: &v2::Client, kind: &str, batch: impl Iterator<Item = (usize, &str)>) -> i32 {
    let entries = batch.map(|(index, detail)| {
        let metadata = v2::types::PutEventsSystemMetadata::builder().deduplication_id(format!("{index:036}")).build();
        let entry = v2::types::PutEventsRequestEntry::builder().source(NAME).system_metadata(metadata);
        entry.detail_type(kind).time(SystemTime::now().into()).detail(detail).build().unwrap()
    });
    let call = client.put_events().event_bus_arn(bus::V2_ARN).set_entries(Some(entries.collect()));
    call.send().await.unwrap().failed_entry_count()
}
