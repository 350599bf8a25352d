//! What the benchmarks share.

use std::{env, time::Duration};

use serde_json::{Value, json};

use crate::{
    Broker,
    bus::{self, Bus},
    orders::{Format, order},
};

/// Whether the command line names this part, or none.
pub fn is_chosen(part: &str) -> bool {
    let named: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    named.is_empty() || named.iter().any(|chosen| chosen == part)
}

pub fn median<T: Ord>(mut values: Vec<T>) -> T {
    values.sort();
    values.swap_remove(values.len() / 2)
}

/// Publishes `count` orders of `items` each, and retains them.
pub async fn fill(broker: &Broker, topic: &str, count: usize, items: usize, batch: u32) {
    broker.on_topic("PUT", &format!("{topic}/subscription/retaining"), None).await.unwrap();
    let payloads = Format::Json.encode((0..1000.min(count as u64 / 40)).map(|id| order(id, items)));
    Format::Json.publish(broker, topic, payloads.into_iter().cycle().take(count), batch).await;
}

/// A bus that answers after 20 ms, and the settings of a new subscription that goes there.
pub async fn stage(broker: &Broker, topic: &str) -> (Bus, Value) {
    let bus = Bus::start().await;
    bus.script().delay = Duration::from_millis(20);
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
