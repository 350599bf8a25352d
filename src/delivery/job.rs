//! An event on its way to the bus.

use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{event::Event, receipt::Receipt, turn::Lane};

/// An event's source and detail type, which are all that a policy can tell events apart by.
pub type Kind = (Arc<str>, Arc<str>);

/// Takes over the receipt of an accepted event, with the answer to it.
pub type Sequel = Box<dyn FnOnce(Receipt, String) -> BoxFuture<'static, ()> + Send>;

pub struct Job {
    pub(super) event: Event,
    pub(super) size: usize,
    pub(super) receipt: Receipt,
    pub(super) sequel: Option<Sequel>,
    /// Spent in this round.
    pub(super) retries: u64,
    pub(super) rounds_spent: i64,
    /// Set from a blocked attempt until the answer to the next.
    pub(super) blocked: Option<Arc<()>>,
    /// Whether it goes first to see if the held events may follow.
    pub(super) is_trial: bool,
}

impl Job {
    pub fn new(event: Event, size: usize, receipt: Receipt, sequel: Option<Sequel>) -> Self {
        Self { event, size, receipt, sequel, retries: 0, rounds_spent: 0, blocked: None, is_trial: false }
    }

    pub(super) fn kind(&self) -> Kind {
        (self.event.source.clone(), self.event.detail_type.clone())
    }

    pub(super) fn lane(&self) -> Option<Lane> {
        self.receipt.lane()
    }
}
