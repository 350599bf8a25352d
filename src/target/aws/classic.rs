//! The calls of a Classic bus.

use aws_config::SdkConfig;
pub use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::{config::Builder, operation::RequestId, primitives::DateTime, types::PutEventsRequestEntry};

use super::errors;
use crate::{event::Event, failure::Failure, settings::TargetSettings, target::Results};

pub fn client(config: &SdkConfig, settings: &TargetSettings) -> Client {
    Client::from_conf(settings.endpoint.iter().fold(Builder::from(config), Builder::endpoint_url).build())
}

pub async fn put(client: &Client, settings: &TargetSettings, events: &[&Event]) -> Result<Results, Failure> {
    let entries = events.iter().map(|event| {
        PutEventsRequestEntry::builder()
            .event_bus_name(&settings.event_bus_name)
            .source(&*event.source)
            .detail_type(&*event.detail_type)
            .time(DateTime::from_millis(event.time.timestamp_millis()))
            .set_resources(event.resource.as_deref().map(|resource| vec![resource.into()]))
            .set_trace_header(event.trace_header.clone())
            .detail(event.detail.text())
            .build()
    });
    let call = client.put_events().set_endpoint_id(settings.endpoint_id.clone()).set_entries(Some(entries.collect()));
    let answer = call.send().await.map_err(errors::of_call)?;
    let (request_id, results) = (answer.request_id().map(String::from), answer.entries.into_iter().flatten());
    let outcomes = results.map(|result| errors::of_entry(result.event_id, result.error_code, result.error_message));
    Ok(Results { outcomes: outcomes.collect(), request_id })
}

pub async fn describe(client: &Client, bus: &str) -> Result<(), Failure> {
    client.describe_event_bus().name(bus).send().await.map(drop).map_err(errors::of_call)
}
