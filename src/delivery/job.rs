//! An event on its way to the bus.

use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{budget::Charge, event::Event, observe::Attempt, receipt::Receipt, turn::Lane};

/// An event's source and detail type, which are all that a policy can tell events apart by.
pub type Kind = (Arc<str>, Arc<str>);

/// Takes over the receipt of an accepted event, with the answer to it.
pub type Sequel = Box<dyn FnOnce(Receipt, String) -> BoxFuture<'static, ()> + Send>;

pub struct Job {
    pub(super) event: Event,
    pub(super) size: usize,
    pub(super) origin: Origin,
    /// Calls that it has been in.
    pub(super) attempts: u64,
    /// Spent in this round.
    pub(super) retries: u64,
    pub(super) rounds_spent: i64,
    /// Set from a blocked attempt until the answer to the next.
    pub(super) blocked: Option<Arc<()>>,
    /// Whether it goes first to see if the held events may follow.
    pub(super) is_trial: bool,
}

pub enum Origin {
    Message(Receipt, Option<Sequel>),
    /// One of the daemon's own events.
    Daemon {
        _place: Charge,
    },
}

impl Job {
    pub fn new(event: Event, size: usize, receipt: Receipt, sequel: Option<Sequel>) -> Self {
        Self::of(event, size, Origin::Message(receipt, sequel))
    }

    pub fn of_own_event(event: Event, size: usize, place: Charge) -> Self {
        Self::of(event, size, Origin::Daemon { _place: place })
    }

    fn of(event: Event, size: usize, origin: Origin) -> Self {
        Self { event, size, origin, attempts: 0, retries: 0, rounds_spent: 0, blocked: None, is_trial: false }
    }

    pub(super) fn receipt(&self) -> Option<&Receipt> {
        if let Origin::Message(receipt, _) = &self.origin { Some(receipt) } else { None }
    }

    pub(super) fn attempt(&self) -> Option<Attempt<'_>> {
        Some(Attempt { receipt: self.receipt()?, number: self.attempts })
    }

    pub(super) fn kind(&self) -> Kind {
        (self.event.source.clone(), self.event.detail_type.clone())
    }

    pub(super) fn lane(&self) -> Option<Lane> {
        self.receipt()?.lane()
    }
}
