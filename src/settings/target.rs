//! The settings of a target: the Java sink's sixteen properties, and ours.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DAY_MS;
use crate::secret::Secret;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TargetSettings {
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub region: Option<String>,
    pub event_bus_name: String,
    pub role: Option<String>,
    pub role_session_name: String,
    pub sts_endpoint: Option<String>,
    pub sts_region: Option<String>,
    pub event_bus_resource_name: Option<String>,
    pub meta_data_field: Vec<MetadataField>,
    #[schemars(range(min = 1, max = 10_000_000))]
    pub batch_pending_queue_size: usize,
    #[schemars(range(max = 10))]
    pub batch_max_size: i64,
    pub batch_max_bytes_size: i64,
    #[schemars(range(max = DAY_MS))]
    pub batch_max_time_ms: i64,
    pub max_retry_count: u64,
    #[schemars(range(max = DAY_MS))]
    pub interval_retry_time_ms: u64,
    pub endpoint: Option<String>,
    #[schemars(range(min = 1))]
    pub max_in_flight: usize,
    #[schemars(range(min = 1))]
    pub max_calls_per_second: Option<u64>,
    pub omit_nulls: bool,
}

impl Default for TargetSettings {
    fn default() -> Self {
        Self {
            access_key_id: None,
            secret_access_key: None,
            region: None,
            event_bus_name: String::new(),
            role: None,
            role_session_name: env!("CARGO_PKG_NAME").into(),
            sts_endpoint: None,
            sts_region: None,
            event_bus_resource_name: None,
            meta_data_field: vec![MetadataField::EventTime, MetadataField::MessageId],
            batch_pending_queue_size: 1000,
            batch_max_size: 0,
            batch_max_bytes_size: 0,
            batch_max_time_ms: 10,
            max_retry_count: 100,
            interval_retry_time_ms: 1000,
            endpoint: None,
            max_in_flight: 256,
            max_calls_per_second: None,
            omit_nulls: false,
        }
    }
}

impl TargetSettings {
    /// The region in the bus's ARN, if it is named by one.
    pub fn bus_region(&self) -> Option<&str> {
        self.event_bus_name.strip_prefix("arn:")?.split(':').nth(2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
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
