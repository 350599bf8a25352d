//! Tests that a PutEvents request with the sink's own body equals the request that the SDK makes by itself.

use std::{collections::BTreeMap, sync::Arc, time::UNIX_EPOCH};

use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use aws_sdk_eventbridge::{
    config::{ConfigBag, Intercept, RuntimeComponents, interceptors::BeforeTransmitInterceptorContextRef},
    error::BoxError,
};
use aws_smithy_async::time::StaticTimeSource;
use chrono::DateTime;
use fastrand::Rng;
use parking_lot::Mutex;

use super::{body::time_of, classic, v2};
use crate::{
    model::event::{Detail, Event},
    settings::TargetSettings,
};

/// A signed request, as it would have been sent.
#[derive(Debug, PartialEq)]
struct SignedRequest {
    url: String,
    headers: BTreeMap<String, String>,
    body: bytes::Bytes,
}

/// An interceptor that records each signed request, and stops it from being sent.
#[derive(Clone, Debug, Default)]
struct Recorder(Arc<Mutex<Vec<SignedRequest>>>);

impl Intercept for Recorder {
    fn name(&self) -> &'static str {
        "Recorder"
    }

    fn read_after_signing(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request();
        self.0.lock().push(SignedRequest {
            url: request.uri().into(),
            headers: request.headers().iter().map(|(name, value)| (name.into(), value.into())).collect(),
            body: request.body().bytes().unwrap().to_vec().into(),
        });
        Err("recorded".into())
    }
}

impl Recorder {
    /// Returns the two requests that were made since the last call.
    fn take_pair(&self) -> [SignedRequest; 2] {
        std::mem::take(&mut *self.0.lock()).try_into().unwrap()
    }
}

/// Returns a configuration whose clock stands still, so that equal requests have equal signatures.
fn config() -> SdkConfig {
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .endpoint_url("http://127.0.0.1:9")
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("dummy", "dummy", None, None, "test")))
        .retry_config(RetryConfig::disabled())
        .time_source(StaticTimeSource::new(UNIX_EPOCH))
        .build()
}

/// Returns text with many escapes. Its length is on either side of the lengths at which CBOR's header grows.
fn random_text(random: &mut Rng) -> String {
    let length = if random.u16(..2000) == 0 { 70_000 } else { random.choice([0, 1, 12, 23, 24, 150, 300]).unwrap() };
    let character = |_| match random.u8(..8) {
        0 => random.char('\0'..='\u{7f}'),
        1 => random.char(..),
        2 => '"',
        _ => random.alphanumeric(),
    };
    (0..length).map(character).collect()
}

fn random_event(random: &mut Rng) -> Event {
    let mut optional_text = || random.bool().then(|| random_text(random));
    let resource = optional_text().map(Arc::from);
    let id = optional_text();
    let group = optional_text();
    let trace_header = optional_text();
    let detail = match optional_text() {
        Some(data) => Detail::with_shared_data(data.into(), random_text(random)),
        None => random_text(random).into(),
    };
    // The unit makes whole seconds and fractions of each length likely.
    let unit = random.choice([1, 10, 100, 1000]).unwrap();
    let time = DateTime::from_timestamp_millis(random.i64(-1000..253_402_300_800_000) / unit * unit).unwrap();
    let source = random_text(random).into();
    let detail_type = random_text(random).into();
    Event { source, detail_type, time, resource, detail, id, group, trace_header, ..Event::default() }
}

fn resources_of(event: &Event) -> Option<Vec<String>> {
    event.resource.as_deref().map(|resource| vec![resource.into()])
}

#[tokio::test]
async fn a_classic_request_is_the_sdks_own_byte_for_byte() {
    use aws_sdk_eventbridge::types::PutEventsRequestEntry;
    let recorder = Recorder::default();
    let client = classic::client(&config(), &TargetSettings::default());
    let client = classic::Client::from_conf(client.config().to_builder().interceptor(recorder.clone()).build());
    let mut random = Rng::with_seed(1);
    for _ in 0..500 {
        let events: Vec<_> = (0..random.usize(1..=10)).map(|_| random_event(&mut random)).collect();
        let settings = TargetSettings {
            event_bus_name: random_text(&mut random),
            endpoint_id: (random.u8(..10) == 0).then(|| "abcde.veo".into()),
            ..TargetSettings::default()
        };
        let entries = events.iter().map(|event| {
            PutEventsRequestEntry::builder()
                .event_bus_name(&settings.event_bus_name)
                .source(&*event.source)
                .detail_type(&*event.detail_type)
                .time(time_of(event))
                .set_resources(resources_of(event))
                .set_trace_header(event.trace_header.clone())
                .detail(event.detail.text())
                .build()
        });
        let call = client.put_events().set_endpoint_id(settings.endpoint_id.clone());
        let _ = call.set_entries(Some(entries.collect())).send().await;
        let _ = classic::put(&client, &settings, &Vec::from_iter(&events)).await;
        let [expected, written] = recorder.take_pair();
        assert_eq!(written, expected);
    }
}

#[tokio::test]
async fn a_v2_request_is_the_sdks_own_byte_for_byte() {
    use aws_sdk_eventbridgev2::types::{PutEventsRequestEntry, PutEventsSystemMetadata};
    let recorder = Recorder::default();
    let client = v2::client(&config(), &TargetSettings::default());
    let client = v2::Client::from_conf(client.config().to_builder().interceptor(recorder.clone()).build());
    let settings = TargetSettings { event_bus_name: harness::bus::V2_ARN.into(), ..TargetSettings::default() };
    let mut random = Rng::with_seed(2);
    for _ in 0..100 {
        let events: Vec<_> = (0..random.usize(1..=100)).map(|_| random_event(&mut random)).collect();
        let entries = events.iter().map(|event| {
            let metadata = PutEventsSystemMetadata::builder().set_deduplication_id(event.id.clone());
            PutEventsRequestEntry::builder()
                .source(&*event.source)
                .detail_type(&*event.detail_type)
                .time(time_of(event))
                .set_resources(resources_of(event))
                .system_metadata(metadata.set_event_group_id(event.group.clone()).build())
                .detail(event.detail.text())
                .build()
                .unwrap()
        });
        let call = client.put_events().event_bus_arn(&settings.event_bus_name);
        let _ = call.set_entries(Some(entries.collect())).send().await;
        let _ = v2::put(&client, &settings, &Vec::from_iter(&events)).await;
        let [expected, written] = recorder.take_pair();
        assert_eq!(written, expected);
    }
}
