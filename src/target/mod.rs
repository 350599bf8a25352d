//! Where events go.

mod alibaba;
mod aws;
mod contract;
mod enrichment;
mod webhook;

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

pub use self::contract::{Contract, Limits};
use self::{alibaba::Alibaba, aws::EventBridge, enrichment::Enrichment};
use crate::{
    event::Event,
    failure::Failure,
    settings::{Destination, Service, target_key},
};

/// For an event that was accepted, the id that its bus gave it, or an enrichment's answer.
pub type Outcome = Result<String, Failure>;

pub type Reply<'a, T> = BoxFuture<'a, Result<T, Failure>>;

pub trait Target: Send + Sync {
    /// Makes one call, with no retry. Unless that fails as a whole, there is one outcome for each event, in order.
    fn put<'a>(&'a self, events: &'a [&Event]) -> Reply<'a, Vec<Outcome>>;

    /// This also assumes any role.
    fn find_credentials(&self) -> Reply<'_, ()>;

    /// Asks whether the bus exists.
    fn probe(&self) -> Reply<'_, ()> {
        async { Ok(()) }.boxed()
    }
}

/// It makes no call yet. What fails here is a fault of the settings.
pub async fn connect(destination: Destination<'_>) -> Result<Arc<dyn Target>, String> {
    Ok(match destination {
        Destination::Target(_, settings) if settings.service() == Service::Alibaba => {
            Arc::new(Alibaba::new(settings).map_err(|why| format!("{destination}: {why}"))?)
        }
        Destination::Target(name, settings) => {
            Arc::new(EventBridge::new(settings).await.map_err(|error| format!("{}.{error}", target_key(name)))?)
        }
        Destination::Enrichment(_, settings) => {
            Arc::new(Enrichment::new(settings).await.map_err(|why| format!("{destination}: {why}"))?)
        }
    })
}
