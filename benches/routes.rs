//! Measures what patterns, transforms, templates, enrichment, formats, targets, own events, decoding and the claim
//! check cost. Most orders have 1 KB.
//!
//! `cargo bench --bench routes -- [filter] [send] [transforms] [forms] [inputs] [decoding] [large]
//! [--case TEXT] [--scale N] [--rounds N] [--delay MS]`. Linux only.

use std::{
    io::Write,
    iter,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use harness::{
    Broker, RsaKey, Sink,
    bench::{bus_and_settings, is_case_chosen, is_chosen, publish_backlog, rounds, scale},
    bus::{Bus, Service},
    clients::JAVA,
    orders::{Format, order},
    web::Web,
};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_pulsar-eventbridge-sink");
/// How long one run may take.
const LONGEST_RUN: Duration = Duration::from_secs(600);
/// The items that make an order about 1 KB of JSON.
const ITEMS: usize = 12;

/// Returns the number of messages in a topic that the Java client fills.
fn java_messages() -> usize {
    100_000 * scale()
}

/// Returns a route whose pattern applies `data` to the message's data.
fn route(name: impl ToString, data: Value) -> Value {
    json!({ "name": name.to_string(), "pattern": { "detail": { "data": data } } })
}

#[tokio::main]
async fn main() {
    let broker = Broker::start("bench-broker", &[]).await;
    println!("{:<44}{:>12}{:>16}{:>10}", "", "messages/s", "CPU µs/message", "peak MB");
    if is_chosen("filter") {
        measure_filtering(&broker).await;
    }
    if is_chosen("send") {
        measure_sending(&broker).await;
    }
    if is_chosen("transforms") {
        measure_transforms(&broker).await;
    }
    if is_chosen("forms") {
        measure_event_forms(&broker).await;
    }
    if is_chosen("inputs") {
        measure_inputs(&broker).await;
    }
    if is_chosen("decoding") {
        measure_decoding(&broker).await;
    }
    if is_chosen("large") {
        measure_claim_check(&broker).await;
    }
}

/// Measures patterns that match no message, so that nothing is sent.
async fn measure_filtering(broker: &Broker) {
    let messages = 500_000 * scale();
    publish_backlog(broker, "filtered", messages, ITEMS, 100).await;
    let exact = |count| (0..count).map(|n| route(n, json!({ "status": [format!("other-{n}")] }))).collect();
    for (case, routes) in [
        ("filtered out by 1 exact route", exact(1)),
        ("filtered out by 300 exact routes", exact(300)),
        (
            "filtered out by a number in each item",
            json!([route(0, json!({ "items.price": [{ "numeric": ["<", 0] }] }))]),
        ),
        (
            "filtered out by 30 prefixes",
            (0..30).map(|n| route(n, json!({ "status": [{ "prefix": n.to_string() }] }))).collect(),
        ),
    ] {
        measure(broker, case, "filtered", messages, |settings, _| settings["routes"] = routes.clone()).await;
    }
}

/// Measures routes that send every message: by patterns, with templates, twice, and through an enrichment.
async fn measure_sending(broker: &Broker) {
    let messages = 100_000 * scale();
    publish_backlog(broker, "sent", messages, ITEMS, 100).await;
    let web = Web::start(|request| (200, request.body.clone())).await;
    web.keep_no_requests();
    let template = r#"{"id": <$.detail.data.id>, "items": <$.detail.data.items>, "from": "<$.pulsar.topic>"}"#;
    let look_up = json!({ "method": "GET", "url": format!("{}/<$.detail.data.id>", web.url), "into": "found" });
    for (case, routes) in [
        ("sent with no routes", json!([])),
        ("sent by one of 1000 exact routes", (0..1000).map(|id| route(id, json!({ "id": [id] }))).collect()),
        (
            "sent with templates",
            json!([{ "name": "r", "detailType": "<$.detail.data.status>", "inputTemplate": template }]),
        ),
        ("sent by two routes", json!([{ "name": "a" }, { "name": "b" }])),
        ("enriched and sent", json!([{ "name": "r", "enrich": { "url": web.url } }])),
        ("looked up with GET and sent", json!([{ "name": "r", "enrich": look_up }])),
    ] {
        measure(broker, case, "sent", messages, |settings, _| settings["routes"] = routes.clone()).await;
    }
}

/// Measures transforms, on orders of 1 KB and of 20 KB.
async fn measure_transforms(broker: &Broker) {
    for (topic, messages, items) in [("1-KB", 100_000 * scale(), ITEMS), ("20-KB", 5000 * scale(), 20 * ITEMS)] {
        publish_backlog(broker, topic, messages, items, (1200 / items) as u32).await;
        for (case, program) in [
            ("with no transform", None),
            ("without one field", Some("del(.status)")),
            ("with one field hashed", Some(".status |= (ascii_downcase | hmac)")),
            ("with each item changed", Some(".items[] |= (.price *= 100)")),
            ("with every value visited", Some(r#"walk(if type == "string" then ascii_upcase else . end)"#)),
            ("split into its items", Some(".id as $id | .items[] | .order = $id")),
            ("dropped", Some(r#"select(.status == "other")"#)),
        ] {
            let adjust = |settings: &mut Value, _: &Bus| {
                settings["transform"] = program.into();
                settings["hashKey"] = "key".into();
            };
            measure(broker, &format!("{topic} {case}"), topic, messages, adjust).await;
        }
    }
}

/// Measures subscriptions to the sink's own events, the CloudEvents format and an Alibaba Cloud target.
async fn measure_event_forms(broker: &Broker) {
    let messages = 200_000 * scale();
    publish_backlog(broker, "formed", messages, ITEMS, 100).await;
    let listen = |types| json!([{ "types": types, "backpressurePolicy": "Block", "to": { "target": "default" } }]);
    for (case, service, format, events) in [
        ("with no subscriber to own events", Service::Classic, "", json!([])),
        ("with a subscriber to Sink* and Service*", Service::Classic, "", listen("Sink*,Service*")),
        ("with a subscriber to MessageFailed", Service::Classic, "", listen("MessageFailed")),
        ("with each MessageCompleted sent too", Service::Classic, "", listen("MessageCompleted")),
        ("wrapped as CloudEvents", Service::Classic, "cloudevents", json!([])),
        ("to Alibaba Cloud", Service::Alibaba, "", json!([])),
    ] {
        let adjust = |settings: &mut Value, bus: &Bus| {
            settings["configs"] = bus.target(service);
            settings["events"] = events.clone();
            settings["configs"]["format"] = format.into();
        };
        measure(broker, case, "formed", messages, adjust).await;
    }
}

/// Measures compression codecs, key-value messages and `retainKeyOrdering`. The Java client publishes the messages,
/// each with one of 1,000 keys.
async fn measure_inputs(broker: &Broker) {
    let text = json!({ "type": "STRING" });
    let pair = json!({ "type": "KEY_VALUE", "encoding": "INLINE", "key": text, "value": text });
    let codecs = ["NONE", "LZ4", "ZLIB", "SNAPPY"].map(|codec| (codec, text.clone()));
    for (codec, schema) in codecs.into_iter().chain([("NONE", pair)]) {
        let topic = format!("{}-{codec}", schema["type"].as_str().unwrap());
        let message = |id: u64| {
            let key = id.to_string();
            let value = order(id, ITEMS).to_string();
            json!({ "key": key, "value": if schema == text { json!(value) } else { json!([key, value]) } })
        };
        publish_with_java(broker, json!({ "topic": topic, "schema": schema, "compression": codec }), message).await;
        measure(broker, &topic, &topic, java_messages(), |_, _| {}).await;
    }
    let by_key = |settings: &mut Value, _: &Bus| settings["retainKeyOrdering"] = true.into();
    measure(broker, "in the order of their keys", "STRING-NONE", java_messages(), by_key).await;
}

/// Measures decryption, `content-encoding` and a schema registry, beside the same orders as plain JSON.
async fn measure_decoding(broker: &Broker) {
    let key = RsaKey::generate("bench");
    let schema = json!({ "schema": include_str!("../tests/harness/proto/order.avsc") }).to_string();
    let registry = Web::start(move |_| (200, schema.clone())).await;
    let plain = |id| json!({ "value": order(id, ITEMS).to_string() });
    let gzipped = |id| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(order(id, ITEMS).to_string().as_bytes()).unwrap();
        let base64 = BASE64_STANDARD.encode(encoder.finish().unwrap());
        json!({ "value": { "base64": base64 }, "properties": { "content-encoding": "gzip" } })
    };
    let framed = |id| {
        let frame = [vec![0, 0, 0, 0, 1], Format::Avro.encode(iter::once(order(id, ITEMS))).remove(0)].concat();
        json!({ "value": { "base64": BASE64_STANDARD.encode(frame) } })
    };
    let cases: [(Value, &dyn Fn(u64) -> Value); 4] = [
        (json!({ "topic": "plain" }), &plain),
        (json!({ "topic": "encrypted", "encrypt": { "key": key.public_file } }), &plain),
        (json!({ "topic": "gzipped" }), &gzipped),
        (json!({ "topic": "framed-avro" }), &framed),
    ];
    for (request, message) in cases {
        let topic = request["topic"].as_str().unwrap();
        // Publishing takes longer than the measurement.
        if !is_case_chosen(topic) {
            continue;
        }
        publish_with_java(broker, request.clone(), message).await;
        let adjust = |settings: &mut Value, _: &Bus| {
            settings["pulsar"]["decryptionKeys"] = json!({ "key": key.private_url() });
            settings["schemaRegistry"] = json!({ "url": registry.url });
        };
        measure(broker, topic, topic, java_messages(), adjust).await;
    }
}

/// Measures the claim check on 1 GB of orders of 5 MB, with a stand-in for S3.
async fn measure_claim_check(broker: &Broker) {
    let messages = 200 * scale();
    const ITEMS_IN_5_MB: usize = 58_000;
    publish_backlog(broker, "large", messages, ITEMS_IN_5_MB, 1).await;
    let s3 = Web::start(|_| (200, String::new())).await;
    s3.keep_no_requests();
    let adjust = |settings: &mut Value, _: &Bus| {
        settings["configs"]["claimCheck"] = json!({ "bucket": "large", "endpoint": s3.url });
    };
    measure(broker, "5 MB, through a claim check", "large", messages, adjust).await;
}

/// Has the Java client publish `java_messages` in producer batches of 100, as `request` says. `message` makes each of
/// 1,000 different messages.
async fn publish_with_java(broker: &Broker, mut request: Value, message: impl Fn(u64) -> Value) {
    const MESSAGES_PER_REQUEST: usize = 10_000;
    let distinct: Vec<Value> = (0..1000).map(message).collect();
    request["messages"] = distinct.into_iter().cycle().take(MESSAGES_PER_REQUEST).collect();
    request["batch"] = 100.into();
    let topic = request["topic"].as_str().unwrap();
    broker.on_topic("PUT", &format!("{topic}/subscription/retaining"), None).await.unwrap();
    for _ in 0..java_messages() / MESSAGES_PER_REQUEST {
        JAVA.request(broker, request.clone()).await;
    }
}

/// Drains `topic` several times, with settings that `adjust` has changed, and prints the run whose CPU time is the
/// median. The figures include the start of the process.
async fn measure(broker: &Broker, case: &str, topic: &str, messages: usize, adjust: impl Fn(&mut Value, &Bus)) {
    if !is_case_chosen(case) {
        return;
    }
    let mut runs = Vec::new();
    for _ in 0..rounds() {
        let (bus, mut settings) = bus_and_settings(broker, topic).await;
        adjust(&mut settings, &bus);
        let start = Instant::now();
        let sink = Sink::start(BINARY, &settings);
        let is_done =
            async || sink.metric("received_total").await == messages as u64 && sink.metric("buffered_bytes").await == 0;
        harness::within(LONGEST_RUN, "all have settled", is_done).await;
        runs.push((sink.usage(), start.elapsed()));
        assert_eq!(sink.metric("dead_letters_total").await, 0);
    }
    runs.sort_by_key(|(usage, _)| usage.cpu);
    let (usage, elapsed) = runs[runs.len() / 2];
    let rate = messages as f64 / elapsed.as_secs_f64();
    let cpu = usage.cpu.as_secs_f64() * 1e6 / messages as f64;
    println!("{case:<44}{rate:>12.0}{cpu:>16.1}{:>10}", usage.peak_bytes / 1_000_000);
}
