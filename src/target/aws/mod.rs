//! Amazon EventBridge's PutEvents.

mod client;
mod errors;

use std::time::Duration;

use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_eventbridge::{Client, primitives::DateTime, types::PutEventsRequestEntry};
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::client::NoRegion;
use self::client::Session;
use super::{Limits, Outcome, Target};
use crate::{
    event::Event,
    failure::{Code, Failure},
    json, limits,
    settings::TargetSettings,
};

/// What an entry's Time counts for.
const TIME_BYTES: usize = 14;
const RELOAD_INTERVAL: Duration = Duration::from_secs(5);

pub struct EventBridge {
    settings: TargetSettings,
    /// With the time when it was loaded.
    session: Mutex<(Session, Instant)>,
}

impl EventBridge {
    pub async fn new(settings: &TargetSettings) -> Result<Self, NoRegion> {
        Ok(Self { session: Mutex::new((client::build(settings).await?, Instant::now())), settings: settings.clone() })
    }

    /// This also assumes the role.
    pub async fn find_credentials(&self) -> Outcome {
        let provider = self.session.lock().0.credentials.clone();
        let found = provider.provide_credentials().await;
        found.map(drop).map_err(|error| Code::BadCredentials.because(errors::explain(&error)))
    }

    fn client(&self) -> Client {
        self.session.lock().0.client.clone()
    }

    /// The SDK would go on with refused credentials that it has cached, though their file or role has better ones.
    async fn reload_if_refused<T>(&self, answer: Result<T, Failure>) -> Result<T, Failure> {
        let is_due = answer.as_ref().is_err_and(|failure| failure.code == Code::BadCredentials) && self.claim_reload();
        if is_due && let Ok(session) = Box::pin(client::build(&self.settings)).await {
            self.session.lock().0 = session;
        }
        answer
    }

    fn claim_reload(&self) -> bool {
        let loaded = &mut self.session.lock().1;
        (loaded.elapsed() >= RELOAD_INTERVAL).then(|| *loaded = Instant::now()).is_some()
    }

    fn entry(&self, event: &Event) -> PutEventsRequestEntry {
        PutEventsRequestEntry::builder()
            .event_bus_name(&self.settings.event_bus_name)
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
        let answer = self.client().put_events().set_entries(Some(entries)).send().await;
        let answer = self.reload_if_refused(answer.map_err(errors::of_call)).await?;
        if answer.entries().len() != events.len() {
            return Err(Code::BusError.because("the answer does not have one result for each entry"));
        }
        Ok(answer.entries().iter().map(errors::of_entry).collect())
    }

    async fn probe(&self) -> Outcome {
        let answer = self.client().describe_event_bus().name(&self.settings.event_bus_name).send().await;
        self.reload_if_refused(answer.map(drop).map_err(errors::of_call)).await
    }
}
