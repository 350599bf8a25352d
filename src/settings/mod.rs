//! The settings: Pulsar IO's sink file, with sections of our own. `docs/settings.md` describes each key.

mod conform;
mod load;
mod pulsar;
mod target;
mod validate;

use std::{fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    load::{Layers, Loaded, Purpose},
    pulsar::PulsarSettings,
    target::{MetadataField, TargetSettings},
};
use crate::{
    limits::MIB,
    topic::{Partition, Pattern, Topic},
};

const DAY_MS: u64 = 86_400_000;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub tenant: String,
    pub namespace: String,
    pub name: String,
    pub inputs: Vec<String>,
    pub topics_pattern: Option<String>,
    pub source_subscription_name: Option<String>,
    pub source_subscription_position: Option<SubscriptionPosition>,
    pub processing_guarantees: Guarantee,
    pub dead_letter_topic: Option<String>,
    pub on_rejected: OnRejected,
    /// Negative for no limit, as in Pulsar.
    pub max_message_retries: i64,
    #[schemars(range(max = DAY_MS))]
    pub negative_ack_redelivery_delay_ms: u64,
    #[schemars(range(min = MIB))]
    pub max_buffered_bytes: usize,
    #[schemars(range(max = DAY_MS))]
    pub shutdown_timeout_ms: u64,
    pub protobuf_descriptor_set: Option<PathBuf>,
    pub pulsar: PulsarSettings,
    pub admin: AdminSettings,
    pub configs: TargetSettings,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AdminSettings {
    pub listen: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum SubscriptionPosition {
    Latest,
    Earliest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[expect(clippy::enum_variant_names, reason = "the names are Pulsar's")]
pub enum Guarantee {
    AtleastOnce,
    AtmostOnce,
    EffectivelyOnce,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnRejected {
    DeadLetter,
    Hold,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tenant: "public".into(),
            namespace: "default".into(),
            name: String::new(),
            inputs: Vec::new(),
            topics_pattern: None,
            source_subscription_name: None,
            source_subscription_position: None,
            processing_guarantees: Guarantee::AtleastOnce,
            dead_letter_topic: None,
            on_rejected: OnRejected::DeadLetter,
            max_message_retries: -1,
            negative_ack_redelivery_delay_ms: 60_000,
            max_buffered_bytes: 64 * MIB,
            shutdown_timeout_ms: 25_000,
            protobuf_descriptor_set: None,
            pulsar: PulsarSettings::default(),
            admin: AdminSettings::default(),
            configs: TargetSettings::default(),
        }
    }
}

impl Default for AdminSettings {
    fn default() -> Self {
        Self { listen: "127.0.0.1:9094".into() }
    }
}

impl Settings {
    /// The inputs by their full names, once each.
    pub fn topics(&self) -> Vec<Topic> {
        let mut topics: Vec<Topic> = self.inputs.iter().filter_map(|input| input.parse().ok()).collect();
        topics.sort();
        topics.dedup();
        topics
    }

    pub fn pattern(&self) -> Option<Pattern> {
        self.topics_pattern.as_ref()?.parse().ok()
    }

    /// Whether the dead letters of `from` go to `to`, or to one of its partitions.
    pub fn sends_dead_letters(&self, from: &Topic, to: &Topic) -> bool {
        Partition::named(self.dead_letter_topic_of(from)).topic == *to
    }

    pub fn subscription_name(&self) -> String {
        let Self { tenant, namespace, name, .. } = self;
        self.source_subscription_name.clone().unwrap_or_else(|| format!("{tenant}/{namespace}/{name}"))
    }

    pub fn dead_letter_topic_of(&self, input: &Topic) -> Topic {
        let named = self.dead_letter_topic.as_ref().and_then(|topic| topic.parse().ok());
        // An event's source may have slashes, which a topic's own name may not.
        named.unwrap_or_else(|| input.sibling(&format!("{}-DLQ", self.name.replace('/', "-"))))
    }
}

/// What is wrong with one setting, and the fix.
#[derive(Debug, PartialEq)]
pub struct Fault {
    key: String,
    text: String,
}

impl Fault {
    fn new(key: &str, text: impl fmt::Display) -> Self {
        Self { key: key.into(), text: text.to_string() }
    }

    /// Shows the value, as JSON.
    fn of(key: &str, value: impl Serialize, fix: impl fmt::Display) -> Self {
        Self::new(key, format_args!("is {}: {fix}", serde_json::json!(value)))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.key.escape_debug(), self.text)
    }
}

#[cfg(test)]
mod tests;
