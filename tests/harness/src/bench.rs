//! The setup and the arithmetic that the benchmarks share.

use std::{env, time::Duration};

use serde_json::{Value, json};

use crate::{
    Broker,
    bus::{self, Bus},
    orders::{Format, order},
};

/// The most different orders in a backlog. A longer backlog repeats them.
pub const DISTINCT_ORDERS: u64 = 1000;

/// Returns whether to run a part of a benchmark. All parts run if the command line names none.
pub fn is_chosen(part: &str) -> bool {
    let is_name = |argument: &String| argument.starts_with(char::is_alphabetic);
    let named: Vec<_> = env::args().skip(1).filter(is_name).collect();
    named.is_empty() || named.iter().any(|chosen| chosen == part)
}

/// Returns whether to measure a case within a part. With `--case TEXT`, which may be repeated, only the cases whose
/// names contain such a text are measured.
pub fn is_case_chosen(case: &str) -> bool {
    let arguments: Vec<_> = env::args().collect();
    let texts: Vec<_> = arguments.windows(2).filter(|pair| pair[0] == "--case").map(|pair| &pair[1]).collect();
    texts.is_empty() || texts.iter().any(|text| case.contains(*text))
}

/// Returns the number that follows `flag` on the command line, or else `default`.
pub fn number(flag: &str, default: usize) -> usize {
    let value = env::args().skip_while(|argument| argument != flag).nth(1);
    value.map_or(default, |value| value.parse().unwrap())
}

/// Returns how long the stand-in bus takes to answer a call, from `--delay MS`.
pub fn bus_delay() -> Duration {
    Duration::from_millis(number("--delay", 20) as u64)
}

/// Returns how often each measurement is repeated for its median, from `--rounds N`.
pub fn rounds() -> usize {
    number("--rounds", 5)
}

/// Returns the factor by which to multiply the usual number of messages, from `--scale N`.
pub fn scale() -> usize {
    number("--scale", 1)
}

/// Returns the middle value, or the greater of the two middle values.
pub fn median<T: Ord>(mut values: Vec<T>) -> T {
    values.sort();
    values.swap_remove(values.len() / 2)
}

/// Publishes `count` orders of `items` items each as JSON, in producer batches of `batch`. A subscription that nothing
/// reads retains them, so that each measurement can read them again.
pub async fn publish_backlog(broker: &Broker, topic: &str, count: usize, items: usize, batch: u32) {
    broker.on_topic("PUT", &format!("{topic}/subscription/retaining"), None).await.unwrap();
    // A short backlog has fewer distinct orders: each is used at least 40 times.
    let distinct_orders = DISTINCT_ORDERS.min(count as u64 / 40);
    let payloads = Format::Json.encode((0..distinct_orders).map(|id| order(id, items)));
    Format::Json.publish(broker, topic, payloads.into_iter().cycle().take(count), batch).await;
}

/// Starts a bus that answers over TLS after `bus_delay`, and keeps no events. Returns the bus, and the settings of a
/// sink that sends `topic` there from its first message, on a new subscription.
pub async fn bus_and_settings(broker: &Broker, topic: &str) -> (Bus, Value) {
    let bus = Bus::start_with_tls().await;
    bus.script().delay = bus_delay();
    bus.script().keep_at_most = Some(0);
    let settings = json!({
        "name": format!("bench-{}", fastrand::u32(..)),
        "inputs": [topic],
        "sourceSubscriptionPosition": "Earliest",
        "pulsar": { "serviceUrl": broker.url },
        "configs": { "eventBusName": bus::NAME, "endpoint": bus.url },
    });
    (bus, settings)
}
