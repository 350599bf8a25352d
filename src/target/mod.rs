//! Where events go.

pub mod aws;

use crate::{event::Event, failure::Failure};

/// What one call may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub entries: usize,
    pub bytes: usize,
}

pub type Outcome = Result<(), Failure>;

pub trait Target: Send + Sync + 'static {
    const LIMITS: Limits;

    /// The size that the event counts for, or why no call can hold it.
    fn admit(event: &Event) -> Result<usize, Failure>;

    /// Makes one call, with no retry. Unless that fails as a whole, there is one outcome for each event, in order.
    fn put(&self, events: &[&Event]) -> impl Future<Output = Result<Vec<Outcome>, Failure>> + Send;

    /// Asks whether the bus exists.
    fn probe(&self) -> impl Future<Output = Outcome> + Send;
}
