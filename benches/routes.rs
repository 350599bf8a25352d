//! What patterns, templates, enrichment, formats, targets, own events and codecs cost, on 1 KB orders.
//!
//! `cargo bench --bench routes -- [filter] [send] [forms] [inputs]`. Linux only.

use std::time::Instant;

use harness::{
    Broker, Sink,
    bench::{fill, is_chosen, stage},
    bus::{Bus, Service},
    clients::JAVA,
    orders::order,
    web::Web,
};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_pulsar-eventbridge-sink");
const ROUNDS: usize = 5;

fn route(name: impl ToString, data: Value) -> Value {
    json!({ "name": name.to_string(), "pattern": { "detail": { "data": data } } })
}

#[tokio::main]
async fn main() {
    let broker = Broker::start("bench-broker", &[]).await;
    println!("{:<44}{:>12}{:>16}{:>10}", "", "messages/s", "CPU µs/message", "peak MB");
    if is_chosen("filter") {
        fill(&broker, "filtered", 500_000, 12, 100).await;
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
            measure(&broker, case, "filtered", 500_000, |settings, _| settings["routes"] = routes.clone()).await;
        }
    }
    if is_chosen("send") {
        fill(&broker, "sent", 100_000, 12, 100).await;
        let web = Web::start(|request| (200, request.body.clone())).await;
        web.keep_no_requests();
        let template = r#"{"id": <$.detail.data.id>, "items": <$.detail.data.items>, "from": "<$.pulsar.topic>"}"#;
        for (case, routes) in [
            ("sent with no routes", json!([])),
            ("sent by one of 1000 exact routes", (0..1000).map(|id| route(id, json!({ "id": [id] }))).collect()),
            (
                "sent with templates",
                json!([{ "name": "r", "detailType": "<$.detail.data.status>", "inputTemplate": template }]),
            ),
            ("sent by two routes", json!([{ "name": "a" }, { "name": "b" }])),
            ("enriched and sent", json!([{ "name": "r", "enrich": { "url": web.url } }])),
        ] {
            measure(&broker, case, "sent", 100_000, |settings, _| settings["routes"] = routes.clone()).await;
        }
    }
    if is_chosen("forms") {
        fill(&broker, "formed", 200_000, 12, 100).await;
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
                (settings["configs"], settings["events"]) = (bus.target(service), events.clone());
                settings["configs"]["format"] = format.into();
            };
            measure(&broker, case, "formed", 200_000, adjust).await;
        }
    }
    if is_chosen("inputs") {
        inputs(&broker).await;
    }
}

/// The Java client publishes these, each with one of 1,000 keys.
async fn inputs(broker: &Broker) {
    let text = json!({ "type": "STRING" });
    let pair = json!({ "type": "KEY_VALUE", "encoding": "INLINE", "key": text, "value": text });
    let codecs = ["NONE", "LZ4", "ZLIB", "SNAPPY"].map(|codec| (codec, text.clone()));
    for (codec, schema) in codecs.into_iter().chain([("NONE", pair)]) {
        let topic = format!("{}-{codec}", schema["type"].as_str().unwrap());
        let message = |id: u64| {
            let (key, value) = (id.to_string(), order(id, 12).to_string());
            json!({ "key": key, "value": if schema == text { json!(value) } else { json!([key, value]) } })
        };
        let messages: Value = (0..1000).map(message).cycle().take(10_000).collect();
        let request =
            json!({ "topic": topic, "schema": schema, "compression": codec, "batch": 100, "messages": messages });
        broker.on_topic("PUT", &format!("{topic}/subscription/retaining"), None).await.unwrap();
        for _ in 0..10 {
            JAVA.ask(broker, request.clone()).await;
        }
        measure(broker, &topic, &topic, 100_000, |_, _| {}).await;
    }
    let by_key = |settings: &mut Value, _: &Bus| settings["retainKeyOrdering"] = true.into();
    measure(broker, "in the order of their keys", "STRING-NONE", 100_000, by_key).await;
}

/// Prints the round whose CPU time is the median. It includes the start of the process.
async fn measure(broker: &Broker, case: &str, topic: &str, messages: usize, adjust: impl Fn(&mut Value, &Bus)) {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (bus, mut settings) = stage(broker, topic).await;
        adjust(&mut settings, &bus);
        let (start, sink) = (Instant::now(), Sink::start(BINARY, &settings));
        let is_done =
            async || sink.metric("received_total").await == messages as u64 && sink.metric("buffered_bytes").await == 0;
        harness::eventually("all have settled", is_done).await;
        rounds.push((sink.usage(), start.elapsed()));
    }
    rounds.sort_by_key(|(usage, _)| usage.cpu);
    let ((usage, elapsed), messages) = (rounds[ROUNDS / 2], messages as f64);
    let (rate, cpu) = (messages / elapsed.as_secs_f64(), usage.cpu.as_secs_f64() * 1e6 / messages);
    println!("{case:<44}{rate:>12.0}{cpu:>16.1}{:>10}", usage.peak_bytes / 1_000_000);
}
