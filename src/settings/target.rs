//! The settings of a target: the Java sink's sixteen properties, and those that this sink adds.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::{DAY_MS, TemplateSettings};
use crate::io::secret::Secret;

/// The name of the target in `configs`.
pub const DEFAULT_TARGET: &str = "default";

/// A target: a bus, together with the settings for sending to it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TargetSettings {
    /// The cloud that the bus is in. [Targets](targets.md#the-three-services) compares the services.
    #[serde(rename = "type")]
    pub cloud: Cloud,
    /// The bus's name, or on AWS its ARN. It is required for every target that gets events. An `event-busv2` ARN
    /// selects the v2 API.
    pub event_bus_name: String,
    /// The id of a [global endpoint](targets.md#global-endpoints) to send through, such as `abcde.veo`. It works only
    /// with a Classic bus.
    pub endpoint_id: Option<String>,
    /// Whether the sink acks a message only after [the bus check](targets.md#the-bus-check) has confirmed that the
    /// Classic bus exists. With `false`, a missing bus loses events without any error.
    pub check_bus: bool,
    /// The number of the Alibaba Cloud account, in quotes. On Alibaba Cloud it is required, unless `endpoint` is set.
    pub account_id: Option<String>,
    /// The STS token that goes with temporary keys on Alibaba Cloud. It may be `file:///PATH`.
    pub security_token: Option<Secret>,
    /// The format of the events: [the sink's own](payloads.md#the-event), or [CloudEvents](cloudevents.md). If unset,
    /// it is `pulsar` on AWS and `cloudevents` on Alibaba Cloud.
    pub format: Option<Format>,
    /// Whether the sink rejects a CloudEvent that breaks the CloudEvents specification.
    pub validate_event_spec: bool,
    /// The path of an [xRegistry document](cloudevents.md#a-registry). The sink rejects a CloudEvent that fits none of
    /// the document's definitions.
    pub registry: Option<PathBuf>,
    /// The [sources and detail types](targets.md#allowed-sources) that the target may send. The sink rejects any other
    /// event. If unset, every source and type is allowed.
    pub allowed_event_sources: Option<String>,
    /// Whether the sink rejects an event whose source matches no enabled rule of the bus. It works only on Alibaba
    /// Cloud.
    pub validate_event_source: bool,
    /// Whether the sink rejects an event unless an enabled rule of the bus matches both its source and its type. It
    /// works only on Alibaba Cloud.
    pub validate_event_type: bool,
    /// How long the sink caches the bus's rules for `validateEventSource` and `validateEventType`, in milliseconds.
    #[schemars(range(max = DAY_MS))]
    pub event_source_cache_ttl: u64,
    #[serde(flatten)]
    pub aws: AwsSettings,
    #[serde(flatten)]
    pub templates: TemplateSettings,
    /// The text, usually an ARN, that each event has as its only resource. It works only on AWS.
    pub event_bus_resource_name: Option<String>,
    /// The [fields of the message's metadata](payloads.md#the-event) that the detail has beside `data`, in the format
    /// `pulsar`. Write `[]` for no fields.
    pub meta_data_field: Vec<MetadataField>,
    /// The most events that may wait in the target's queue for their first call. It must be greater than
    /// `batchMaxSize`.
    #[schemars(range(min = 1, max = 10_000_000))]
    pub batch_pending_queue_size: usize,
    /// The most events in one call. With 0 or less, the service's limit applies.
    pub batch_max_size: i64,
    /// The most bytes in one call. A larger event gets a call to itself. With 0 or less, the service's limit applies.
    pub batch_max_bytes_size: i64,
    /// How long an event waits for others to share its call, in milliseconds. If unset, an event is
    /// [sent at once under a light load](targets.md#batching), and otherwise waits up to 10 ms. With 0 or less, the
    /// event waits until the call is full, the buffer is full or the sink stops.
    #[schemars(range(max = DAY_MS))]
    pub batch_max_time_ms: Option<i64>,
    /// The URL at which the sink calls EventBridge, for an emulator or a VPC endpoint. If unset, the sink uses the
    /// service's usual address.
    pub endpoint: Option<String>,
    /// The most calls to this target that one replica has in flight at once. If unset, the sink allows
    /// [256 to 1,024](targets.md#calls-in-flight), by how far away the bus is.
    #[schemars(range(min = 1))]
    pub max_in_flight: Option<usize>,
    #[serde(flatten)]
    pub calls: CallSettings,
    /// Whether the sink leaves out every field of `data` that is null, at any depth. Nulls in arrays stay.
    pub omit_nulls: bool,
    /// The target's [claim check](large-messages.md), which stores the detail of a large event in S3. It works only on
    /// AWS.
    pub claim_check: Option<ClaimCheckSettings>,
}

/// The settings of a claim check: the bucket that takes the detail of each large event.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimCheckSettings {
    /// The name of the S3 bucket, which must be in the target's region. It is required.
    pub bucket: String,
    /// The text that each object's key starts with, such as `orders/`.
    pub prefix: String,
    /// The size in bytes above which an event's detail is stored in the bucket. If unset, it is the most that the bus
    /// takes.
    #[schemars(range(min = 1))]
    pub above_bytes: Option<usize>,
    /// The URL at which the sink calls S3, for an emulator or a VPC endpoint. If unset, the sink uses the service's
    /// usual address.
    pub endpoint: Option<String>,
}

/// The region and the credentials for calling a cloud. Alibaba Cloud targets use some of these keys too.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AwsSettings {
    /// The code of the region to call, such as `us-east-1`. If unset on AWS, the region comes from a target's bus ARN,
    /// or else from the AWS default chain.
    pub region: Option<String>,
    /// The id of the access key. It may be `file:///PATH`. Set it together with `secretAccessKey`, or leave both unset
    /// to take credentials from the [environment](targets.md#credentials).
    pub access_key_id: Option<Secret>,
    /// The secret of the access key in `accessKeyId`. It may be `file:///PATH`.
    pub secret_access_key: Option<Secret>,
    /// The ARN of an IAM role that the sink assumes, using the access key or the environment's credentials. It works
    /// only on AWS.
    pub role: Option<String>,
    /// The external id that the sink gives when it assumes `role`, for a role whose trust policy asks for one.
    pub external_id: Option<String>,
    /// The session name that the sink gives when it assumes a role.
    pub role_session_name: String,
    /// The URL of the Security Token Service (STS) at which the sink assumes a role. If unset, the sink uses the
    /// cloud's usual address.
    pub sts_endpoint: Option<String>,
    /// The AWS region whose STS the sink calls to assume `role`. If unset, it is the same as `region`.
    pub sts_region: Option<String>,
}

/// The settings for pacing and retrying the calls to one destination.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CallSettings {
    /// The most calls that one replica makes to this destination in a second. Set it to leave part of a quota to other
    /// callers. If unset, there is no fixed limit.
    #[schemars(range(min = 1))]
    pub max_calls_per_second: Option<u64>,
    /// The number of retries in one [series of retries](targets.md#retries). Only a [transient
    /// failure](troubleshooting.md#classes) uses up a retry.
    pub max_retry_count: u64,
    /// The wait between two retries of a series, in milliseconds. Each wait varies at random by up to 20%.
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
            external_id: None,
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
            check_bus: true,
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
            batch_max_time_ms: None,
            endpoint: None,
            max_in_flight: None,
            calls: CallSettings::default(),
            omit_nulls: false,
            claim_check: None,
        }
    }
}

/// The cloud that a bus is in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Alibaba,
}

/// The format of a target's events.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Pulsar,
    Cloudevents,
}

impl TargetSettings {
    /// Returns the target's region: the setting `region`, or else the region in the bus's ARN. With `None`, the AWS
    /// default chain decides.
    pub fn region(&self) -> Option<&str> {
        self.aws.region.as_deref().or(self.bus_region())
    }

    /// Returns the region in `eventBusName`, if that setting is an ARN.
    pub fn bus_region(&self) -> Option<&str> {
        region_of_arn(&self.event_bus_name)
    }
}

/// Returns the region in `text`, if `text` is an ARN.
pub fn region_of_arn(text: &str) -> Option<&str> {
    text.strip_prefix("arn:")?.split(':').nth(2)
}

/// A field of a message's metadata that an event's detail can include.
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
    EventId,
}

impl MetadataField {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// Returns the field's name in the settings and in the detail, such as `message_id`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
