//! The settings of a target: the Java sink's sixteen properties, and ours.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::{DAY_MS, TemplateSettings};
use crate::secret::Secret;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TargetSettings {
    #[serde(rename = "type")]
    pub cloud: Cloud,
    pub event_bus_name: String,
    pub endpoint_id: Option<String>,
    pub account_id: Option<String>,
    pub security_token: Option<Secret>,
    pub format: Option<Format>,
    pub validate_event_spec: bool,
    pub registry: Option<PathBuf>,
    pub allowed_event_sources: Option<String>,
    pub validate_event_source: bool,
    pub validate_event_type: bool,
    #[schemars(range(max = DAY_MS))]
    pub event_source_cache_ttl: u64,
    #[serde(flatten)]
    pub aws: AwsSettings,
    #[serde(flatten)]
    pub templates: TemplateSettings,
    pub event_bus_resource_name: Option<String>,
    pub meta_data_field: Vec<MetadataField>,
    #[schemars(range(min = 1, max = 10_000_000))]
    pub batch_pending_queue_size: usize,
    pub batch_max_size: i64,
    pub batch_max_bytes_size: i64,
    #[schemars(range(max = DAY_MS))]
    pub batch_max_time_ms: i64,
    pub endpoint: Option<String>,
    #[schemars(range(min = 1))]
    pub max_in_flight: usize,
    #[serde(flatten)]
    pub calls: CallSettings,
    pub omit_nulls: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AwsSettings {
    pub region: Option<String>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub role: Option<String>,
    pub role_session_name: String,
    pub sts_endpoint: Option<String>,
    pub sts_region: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CallSettings {
    #[schemars(range(min = 1))]
    pub max_calls_per_second: Option<u64>,
    pub max_retry_count: u64,
    #[schemars(range(max = DAY_MS))]
    pub interval_retry_time_ms: u64,
}

impl Default for AwsSettings {
    fn default() -> Self {
        Self {
            region: None,
            access_key_id: None,
            secret_access_key: None,
            role: None,
            role_session_name: env!("CARGO_PKG_NAME").into(),
            sts_endpoint: None,
            sts_region: None,
        }
    }
}

impl Default for CallSettings {
    fn default() -> Self {
        Self { max_calls_per_second: None, max_retry_count: 100, interval_retry_time_ms: 1000 }
    }
}

impl Default for TargetSettings {
    fn default() -> Self {
        Self {
            cloud: Cloud::Aws,
            event_bus_name: String::new(),
            endpoint_id: None,
            account_id: None,
            security_token: None,
            format: None,
            validate_event_spec: true,
            registry: None,
            allowed_event_sources: None,
            validate_event_source: false,
            validate_event_type: false,
            event_source_cache_ttl: 300_000,
            aws: AwsSettings::default(),
            templates: TemplateSettings::default(),
            event_bus_resource_name: None,
            meta_data_field: vec![MetadataField::EventTime, MetadataField::MessageId],
            batch_pending_queue_size: 1000,
            batch_max_size: 0,
            batch_max_bytes_size: 0,
            batch_max_time_ms: 10,
            endpoint: None,
            max_in_flight: 256,
            calls: CallSettings::default(),
            omit_nulls: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Alibaba,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Pulsar,
    Cloudevents,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Classic,
    V2,
    Alibaba,
}

impl TargetSettings {
    pub fn service(&self) -> Service {
        match self.cloud {
            Cloud::Alibaba => Service::Alibaba,
            Cloud::Aws if self.event_bus_name.contains(":event-busv2/") => Service::V2,
            Cloud::Aws => Service::Classic,
        }
    }

    pub fn format(&self) -> Format {
        self.format.unwrap_or(if self.cloud == Cloud::Alibaba { Format::Cloudevents } else { Format::Pulsar })
    }

    /// `None` leaves it to the AWS default chain.
    pub fn region(&self) -> Option<&str> {
        self.aws.region.as_deref().or(self.bus_region())
    }

    /// The region in the bus's ARN, if it is named by one.
    pub fn bus_region(&self) -> Option<&str> {
        self.event_bus_name.strip_prefix("arn:")?.split(':').nth(2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MetadataField {
    SchemaVersion,
    Partition,
    EventTime,
    PublishTime,
    MessageId,
    SequenceId,
    ProducerName,
    Key,
    Properties,
}

impl MetadataField {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}
