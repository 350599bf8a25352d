//! Amazon EventBridge's PutEvents.

mod errors;
mod identity;
mod signer;

use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_eventbridge::{Client, config::Builder, primitives::DateTime, types::PutEventsRequestEntry};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::identity::NoRegion;
pub use self::signer::Signer;
use super::{Outcome, Reply, Target};
use crate::{
    event::Event,
    failure::{Code, Failure},
    settings::TargetSettings,
};

const RELOAD_INTERVAL: Duration = Duration::from_secs(5);

pub struct EventBridge {
    settings: TargetSettings,
    session: Mutex<Session>,
}

struct Session {
    config: SdkConfig,
    client: Client,
    loaded: Instant,
}

impl Session {
    async fn new(settings: &TargetSettings) -> Result<Self, NoRegion> {
        let config = identity::load(&settings.aws, settings.region()).await?;
        let mut client = Builder::from(&config);
        if let Some(endpoint) = &settings.endpoint {
            client = client.endpoint_url(endpoint);
        }
        Ok(Self { client: Client::from_conf(client.build()), config, loaded: Instant::now() })
    }
}

impl EventBridge {
    pub async fn new(settings: &TargetSettings) -> Result<Self, NoRegion> {
        Ok(Self { session: Session::new(settings).await?.into(), settings: settings.clone() })
    }

    fn client(&self) -> Client {
        self.session.lock().client.clone()
    }

    /// The SDK would go on with refused credentials that it has cached, though their file or role has better ones.
    async fn reload_if_refused<T>(&self, answer: Result<T, Failure>) -> Result<T, Failure> {
        let is_due = answer.as_ref().is_err_and(|failure| failure.code == Code::BadCredentials) && self.claim_reload();
        if is_due && let Ok(session) = Box::pin(Session::new(&self.settings)).await {
            *self.session.lock() = session;
        }
        answer
    }

    fn claim_reload(&self) -> bool {
        let loaded = &mut self.session.lock().loaded;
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
    fn put<'a>(&'a self, events: &'a [&Event]) -> Reply<'a, Vec<Outcome>> {
        let call = async {
            let entries = events.iter().map(|event| self.entry(event)).collect();
            let answer = self.client().put_events().set_entries(Some(entries)).send().await;
            let answer = self.reload_if_refused(answer.map_err(errors::of_call)).await?;
            Ok(answer.entries.into_iter().flatten().map(errors::of_entry).collect())
        };
        call.boxed()
    }

    fn find_credentials(&self) -> Reply<'_, ()> {
        let config = self.session.lock().config.clone();
        async move { identity::credentials(&config).await.map(drop) }.boxed()
    }

    fn probe(&self) -> Reply<'_, ()> {
        let call = async {
            let answer = self.client().describe_event_bus().name(&self.settings.event_bus_name).send().await;
            self.reload_if_refused(answer.map(drop).map_err(errors::of_call)).await
        };
        call.boxed()
    }
}
