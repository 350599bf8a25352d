//! The calls of a v2 bus.

use std::convert::Infallible;

use aws_config::SdkConfig;
pub use aws_sdk_eventbridgev2::Client;
use aws_sdk_eventbridgev2::{config::Builder, operation::RequestId};
use minicbor::{Encoder, data::IanaTag, encode};

use super::{
    body::{self, WrittenBody},
    errors,
};
use crate::{
    destination::CallResults,
    model::{event::Event, failure::Failure},
    settings::TargetSettings,
};

/// Makes an SDK client that calls the target's `endpoint`, if that is set.
pub fn client(config: &SdkConfig, settings: &TargetSettings) -> Client {
    let mut builder = Builder::from(config).interceptor(WrittenBody);
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.endpoint_url(endpoint);
    }
    Client::from_conf(builder.build())
}

/// Sends events in one PutEvents call. Each event has a deduplication id, by which the bus recognizes a repeat, and may
/// have an event group, within which the bus keeps the order.
pub async fn put(client: &Client, settings: &TargetSettings, events: &[&Event]) -> Result<CallResults, Failure> {
    let bus = &settings.event_bus_name;
    let mut cbor = Encoder::new(Vec::with_capacity(body::estimated_bytes(events)));
    write_put_events_body(bus, events, &mut cbor).expect("writing to a vector cannot fail");
    let call = client.put_events().event_bus_arn(bus);
    let answer = body::send_with(cbor.into_writer(), call.send()).await.map_err(errors::call_failure)?;
    let request_id = answer.request_id().map(String::from);
    let results = answer.entries.unwrap_or_default().into_iter();
    let outcomes = results.map(|result| {
        // An event that the bus drops as a repeat has a success code, but may have no id. An empty id makes
        // `event_outcome` count the event as accepted.
        let id = result.event_id.or(result.success_code.map(|_| String::new()));
        errors::event_outcome(id, result.error_code, result.error_message)
    });
    Ok(CallResults { outcomes: outcomes.collect(), request_id })
}

/// Writes the body of a PutEvents call, in CBOR.
fn write_put_events_body(
    bus: &str,
    events: &[&Event],
    cbor: &mut Encoder<Vec<u8>>,
) -> Result<(), encode::Error<Infallible>> {
    cbor.begin_map()?.str("EventBusArn")?.str(bus)?;
    cbor.str("Entries")?.array(events.len() as u64)?;
    for event in events {
        write_entry(event, cbor)?;
    }
    cbor.end()?.ok()
}

/// Appends one entry of a PutEvents call.
fn write_entry(event: &Event, cbor: &mut Encoder<Vec<u8>>) -> Result<(), encode::Error<Infallible>> {
    cbor.begin_map()?.str("Source")?.str(&event.source)?;
    cbor.str("DetailType")?.str(&event.detail_type)?;
    cbor.str("Detail")?.str_len(event.detail.len() as u64)?;
    for part in event.detail.parts() {
        cbor.writer_mut().extend_from_slice(part);
    }
    if let Some(resource) = &event.resource {
        cbor.str("Resources")?.array(1)?.str(resource)?;
    }
    cbor.str("Time")?.tag(IanaTag::Timestamp)?.f64(body::time_of(event).as_secs_f64())?;

    cbor.str("SystemMetadata")?.begin_map()?;
    if let Some(group) = &event.group {
        cbor.str("EventGroupId")?.str(group)?;
    }
    if let Some(id) = &event.id {
        cbor.str("DeduplicationId")?.str(id)?;
    }
    cbor.end()?.end()?.ok()
}

/// Calls DescribeEventBus, which fails if the bus does not exist.
pub async fn describe(client: &Client, bus: &str) -> Result<(), Failure> {
    client.describe_event_bus().event_bus_arn(bus).send().await.map(drop).map_err(errors::call_failure)
}
