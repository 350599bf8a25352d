//! The metrics, under the prefix that Pulsar's Java runtime uses for sinks.

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::failure::Code;

#[derive(Default)]
pub struct Identity<'a> {
    pub tenant: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

#[derive(Default)]
pub struct Metrics {
    registry: Registry,
    pub(super) received: Counter,
    pub(super) filtered: Counter,
    pub(super) dropped: Counter,
    pub(super) written: Counter,
    pub(super) resends: ByCode,
    pub(super) dead_letters: ByCode,
    pub(super) held: ByCode,
    buffered: Gauge,
}

#[derive(Default)]
pub(super) struct ByCode(Family<[(&'static str, &'static str); 1], Counter>);

impl ByCode {
    pub fn count(&self, code: Code) {
        self.0.get_or_create(&[("code", code.name())]).inc();
    }
}

impl Metrics {
    pub fn new(identity: &Identity) -> Self {
        let labels = [("tenant", identity.tenant), ("namespace", identity.namespace), ("name", identity.name)];
        // The encoder writes label values as they are.
        let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = labels.into_iter().map(|(label, value)| (label.into(), escape(value).into()));
        let mut registry = Registry::with_prefix_and_labels("pulsar_sink", labels);

        let metrics = Self::default();
        registry.register("received", "Messages taken from Pulsar", metrics.received.clone());
        registry.register("filtered", "Messages that matched no route", metrics.filtered.clone());
        registry.register("dropped", "Events that an enrichment dropped", metrics.dropped.clone());
        registry.register("written", "Events that the bus accepted", metrics.written.clone());
        registry.register("resends", "Events that failed and were queued again", metrics.resends.0.clone());
        registry.register("dead_letters", "Dead letters that the broker confirmed", metrics.dead_letters.0.clone());
        registry.register("held", "Rejected messages that were left unacked", metrics.held.0.clone());
        registry.register("buffered_bytes", "Bytes received and not yet settled", metrics.buffered.clone());
        Self { registry, ..metrics }
    }

    pub fn received_and_written(&self) -> (u64, u64) {
        (self.received.get(), self.written.get())
    }

    /// In the OpenMetrics text format.
    pub fn render(&self, buffered_bytes: usize) -> String {
        self.buffered.set(buffered_bytes as i64);
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("a string takes any write");
        page
    }
}
