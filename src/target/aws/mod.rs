//! Amazon EventBridge's PutEvents.

mod client;
mod errors;

use aws_sdk_eventbridge::{Client, primitives::DateTime, types::PutEventsRequestEntry};

pub use self::client::NoRegion;
use super::{Limits, Outcome, Target};
use crate::{
    event::Event,
    failure::{Code, Failure},
    json, limits,
    settings::TargetSettings,
};

/// What an entry's Time counts for.
const TIME_BYTES: usize = 14;

pub struct EventBridge {
    client: Client,
    bus: String,
}

impl EventBridge {
    pub async fn new(settings: &TargetSettings) -> Result<Self, NoRegion> {
        Ok(Self { client: client::build(settings).await?, bus: settings.event_bus_name.clone() })
    }

    fn entry(&self, event: &Event) -> PutEventsRequestEntry {
        PutEventsRequestEntry::builder()
            .event_bus_name(&self.bus)
            .source(&*event.source)
            .detail_type(&*event.detail_type)
            .time(DateTime::from_millis(event.time.timestamp_millis()))
            .set_resources(event.resource.as_deref().map(|resource| vec![resource.into()]))
            .detail(&event.detail)
            .build()
    }
}

impl Target for EventBridge {
    const LIMITS: Limits = Limits { entries: 10, bytes: limits::MIB - 1 };

    fn admit(event: &Event) -> Result<usize, Failure> {
        let resource = event.resource.as_deref().map_or(0, str::len);
        let size = TIME_BYTES + event.source.len() + event.detail_type.len() + resource + event.detail.len();
        if size > Self::LIMITS.bytes {
            let limit = Self::LIMITS.bytes;
            return Err(
                Code::TooLarge.because(format!("the event has {size} bytes, and EventBridge's limit is {limit}"))
            );
        }
        if json::nests_deeper(&event.detail, limits::DEPTH) {
            limits::check_depth(limits::DEPTH + 1)?;
        }
        Ok(size)
    }

    async fn put(&self, events: &[&Event]) -> Result<Vec<Outcome>, Failure> {
        let entries = events.iter().map(|event| self.entry(event)).collect();
        let answer = self.client.put_events().set_entries(Some(entries)).send().await.map_err(errors::of_call)?;
        if answer.entries().len() != events.len() {
            return Err(Code::BusError.because("the answer does not have one result for each entry"));
        }
        Ok(answer.entries().iter().map(errors::of_entry).collect())
    }

    async fn probe(&self) -> Outcome {
        self.client.describe_event_bus().name(&self.bus).send().await.map(drop).map_err(errors::of_call)
    }
}
