//! Drains a backlog of 1 KB orders into a stand-in bus over TLS, then has the AWS SDK alone send the same events on
//! one thread.
//!
//! `cargo bench --bench throughput -- [json] [zstd] [avro] [protobuf] [v2] [--events N] [--batch N] [--items N]
//! [--partitions N] [--rounds N] [--delay MS]`. Linux only.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use aws_config::{
    BehaviorVersion, retry::RetryConfig, stalled_stream_protection::StalledStreamProtectionConfig,
    timeout::TimeoutConfig,
};
use aws_sdk_eventbridge as classic;
use aws_sdk_eventbridgev2 as v2;
use harness::{
    Broker, Sink, Usage,
    bench::{DISTINCT_ORDERS, bus_delay, median, number, rounds},
    bus::{self, Bus},
    isolate,
    orders::{Format, order},
    scratch,
};
use serde_json::json;
use tokio::runtime::{self, Runtime};

/// The sink's allocator, so that the SDK alone is measured on equal terms.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FORMATS: [Format; 4] = [Format::Json, Format::Zstd, Format::Avro, Format::Protobuf];
/// How many calls the SDK alone makes at a time. The sink allows as many to a bus that is near.
const CALLS_IN_FLIGHT: usize = 256;
/// The sink's name, which is also the source of its events.
const SINK_NAME: &str = "bench";
/// The first argument with which this program runs itself as the sender that uses the SDK alone.
const SDK_ALONE_FLAG: &str = "--sdk-alone";
/// AWS's limit on the size of a call's events together.
const MAX_CALL_BYTES: usize = 1 << 20;
/// An allowance for the fields of an event other than its detail.
const EVENT_OVERHEAD_BYTES: usize = 256;

/// What the command line asks for.
struct Options {
    formats: Vec<Format>,
    /// The name of the Classic bus, or the ARN of the v2 bus.
    bus_name: &'static str,
    events: usize,
    /// The messages in each producer batch.
    batch: usize,
    /// The items in each order.
    items: usize,
    /// With 0, the topic is not partitioned.
    partitions: usize,
    /// How often each measurement is repeated.
    runs: usize,
    /// How long the bus takes to answer.
    delay: Duration,
}

impl Options {
    fn parse(arguments: &[String]) -> Self {
        let is_named = |format: &Format| arguments.iter().any(|name| name.eq_ignore_ascii_case(&format!("{format:?}")));
        let named_formats: Vec<_> = FORMATS.into_iter().filter(is_named).collect();
        Self {
            formats: if named_formats.is_empty() { FORMATS.into() } else { named_formats },
            bus_name: if arguments.iter().any(|name| name == "v2") { bus::V2_ARN } else { bus::NAME },
            events: number("--events", 300_000),
            batch: number("--batch", 100),
            items: number("--items", 12),
            partitions: number("--partitions", 0),
            runs: rounds(),
            delay: bus_delay(),
        }
    }
}

/// What one sender took to deliver all events.
struct Measurement {
    /// The time from the start of the process to the last event.
    elapsed: Duration,
    usage: Usage,
}

impl Measurement {
    /// Combines several runs into their median times and their highest peak of memory.
    fn summary(runs: &[Self]) -> Self {
        let peak_bytes = runs.iter().map(|run| run.usage.peak_bytes).max().unwrap();
        let cpu = median(runs.iter().map(|run| run.usage.cpu).collect());
        let elapsed = median(runs.iter().map(|run| run.elapsed).collect());
        Self { elapsed, usage: Usage { cpu, peak_bytes, ..runs[0].usage } }
    }
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let [flag, details, topic, events, bus] = &arguments[..]
        && flag == SDK_ALONE_FLAG
    {
        let one_thread = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        one_thread.block_on(send_with_sdk(details, topic, events.parse().unwrap(), bus == bus::V2_ARN));
    } else {
        Runtime::new().unwrap().block_on(compare_formats(Options::parse(&arguments)));
    }
}

/// Prints a table that compares the sink with the SDK alone, in each format that was asked for.
async fn compare_formats(options: Options) {
    let Options { events, batch, delay, .. } = options;
    let broker = Broker::start("bench-broker", &[]).await;
    println!("{events} events, in producer batches of {batch}, to a bus that answers after {delay:?}");
    println!(
        "{:<20}{:>12}{:>12}{:>14}{:>10}{:>12}",
        "", "detail B", "events/s", "CPU µs/event", "peak MB", "CPU vs SDK"
    );
    for &format in &options.formats {
        publish_orders(&broker, format, &options).await;
        compare(&broker, format, &options).await;
    }
}

/// Fills the topic of `format`. Each run gets a subscription of its own, which is named by the run's number.
async fn publish_orders(broker: &Broker, format: Format, options: &Options) {
    let topic = format.topic();
    if options.partitions > 0 {
        broker.create_partitioned(&topic, options.partitions as u32).await;
    }
    for run in 0..options.runs {
        broker.on_topic("PUT", &format!("{topic}/subscription/{run}"), None).await.unwrap();
    }
    let payloads = format.encode((0..DISTINCT_ORDERS).map(|id| order(id, options.items)));
    format.publish(broker, &topic, payloads.into_iter().cycle().take(options.events), options.batch as u32).await;
}

/// Measures the sink and the SDK alone on the topic of `format`, and prints a row for each.
async fn compare(broker: &Broker, format: Format, options: &Options) {
    let &Options { events, runs, .. } = options;
    let topic = format.topic();
    let mut sink_runs = Vec::new();
    let mut sdk_runs = Vec::new();
    let mut detail_bytes = 0;
    // The sink and the SDK take turns, since the speed of a shared machine drifts.
    for run in 0..runs {
        let (measurement, details) = run_sink(broker, &topic, &run.to_string(), options).await;
        sink_runs.push(measurement);
        sdk_runs.push(run_sdk(&details, &topic, options).await);
        detail_bytes = details.iter().map(String::len).sum::<usize>() / details.len();
    }

    let sink = Measurement::summary(&sink_runs);
    let sdk = Measurement::summary(&sdk_runs);
    for (sender, Measurement { elapsed, usage }) in [("sink", &sink), ("SDK alone", &sdk)] {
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

/// Starts a bus that answers after `delay`, and keeps a sample of the events for the SDK to send again.
async fn start_bus(delay: Duration) -> Bus {
    let bus = Bus::start_with_tls().await;
    bus.script().delay = delay;
    bus.script().keep_at_most = Some(DISTINCT_ORDERS as usize);
    bus
}

/// Measures the sink as it drains one subscription. Also returns the details of the events that the bus kept.
async fn run_sink(broker: &Broker, topic: &str, subscription: &str, options: &Options) -> (Measurement, Vec<String>) {
    let &Options { events, bus_name, delay, .. } = options;
    let bus = start_bus(delay).await;
    let settings = json!({
        "name": SINK_NAME,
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
    (Measurement { elapsed, usage }, bus.accepted().into_iter().map(|event| event.detail).collect())
}

/// Measures a child process that sends `events` events with the SDK alone, taking `details` in turn.
async fn run_sdk(details: &[String], topic: &str, options: &Options) -> Measurement {
    let &Options { events, bus_name, delay, .. } = options;
    let bus = start_bus(delay).await;
    let file = scratch("bench-sdk").join("details");
    fs::write(&file, details.join("\n")).unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    isolate(&mut command).env("AWS_ENDPOINT_URL", &bus.url).stdin(Stdio::piped()).stdout(Stdio::piped());
    let start = Instant::now();
    let mut child = command.arg(SDK_ALONE_FLAG).arg(file).args([topic, &events.to_string(), bus_name]).spawn().unwrap();
    bus.wait_for(events).await;
    let elapsed = start.elapsed();
    // The child prints a line when it has all its answers.
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let usage = Usage::of(child.id());
    assert!(child.wait().unwrap().success());
    Measurement { elapsed, usage }
}

/// The child process of `run_sdk`, which does the least that any sender on this SDK must do. It then stays alive until
/// its standard input closes, so that its usage can be read.
async fn send_with_sdk(details: impl AsRef<Path>, topic: &str, events: usize, is_v2: bool) {
    let details: Arc<[String]> = fs::read_to_string(details).unwrap().lines().map(String::from).collect();
    // On a slow machine, the one thread takes so long to write many large calls that connecting would time out.
    let timeouts = TimeoutConfig::builder().connect_timeout(Duration::from_secs(60)).build();
    let config = aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts)
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    let config = config.load().await;
    let next_event = Arc::new(AtomicUsize::new(0));
    let classic_client = classic::Client::new(&config);
    let v2_client = v2::Client::new(&config);
    let largest_event = details.iter().map(String::len).max().unwrap() + EVENT_OVERHEAD_BYTES;
    let most_events_per_call = if is_v2 { 100 } else { 10 };
    let per_call = (MAX_CALL_BYTES / largest_event).min(most_events_per_call);
    let mut senders = tokio::task::JoinSet::new();
    for _ in 0..CALLS_IN_FLIGHT {
        let classic_client = classic_client.clone();
        let v2_client = v2_client.clone();
        let next_event = next_event.clone();
        let details = details.clone();
        let detail_type = format!("persistent://public/default/{topic}");
        senders.spawn(async move {
            loop {
                let first = next_event.fetch_add(per_call, Ordering::Relaxed);
                if first >= events {
                    break;
                }
                let batch =
                    (first..events.min(first + per_call)).map(|index| (index, &*details[index % details.len()]));
                let failed = if is_v2 {
                    put_on_v2(&v2_client, &detail_type, batch).await
                } else {
                    put_on_classic(&classic_client, &detail_type, batch).await
                };
                assert_eq!(failed, 0);
            }
        });
    }
    senders.join_all().await;
    println!("sent");
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
}

/// Sends one call to the Classic bus, and returns how many events failed. `batch` has each event's number and detail.
async fn put_on_classic(
    client: &classic::Client,
    detail_type: &str,
    batch: impl Iterator<Item = (usize, &str)>,
) -> i32 {
    let entries = batch.map(|(_, detail)| {
        let entry = classic::types::PutEventsRequestEntry::builder().event_bus_name(bus::NAME).source(SINK_NAME);
        entry.detail_type(detail_type).time(SystemTime::now().into()).detail(detail).build()
    });
    client.put_events().set_entries(Some(entries.collect())).send().await.unwrap().failed_entry_count()
}

/// Sends one call to the v2 bus, and returns how many events failed. Each event's number is its deduplication id.
async fn put_on_v2(client: &v2::Client, detail_type: &str, batch: impl Iterator<Item = (usize, &str)>) -> i32 {
    let entries = batch.map(|(index, detail)| {
        let metadata = v2::types::PutEventsSystemMetadata::builder().deduplication_id(format!("{index:036}")).build();
        let entry = v2::types::PutEventsRequestEntry::builder().source(SINK_NAME).system_metadata(metadata);
        entry.detail_type(detail_type).time(SystemTime::now().into()).detail(detail).build().unwrap()
    });
    let call = client.put_events().event_bus_arn(bus::V2_ARN).set_entries(Some(entries.collect()));
    call.send().await.unwrap().failed_entry_count()
}
