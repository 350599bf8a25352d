//! An event on its way to the bus.

use std::sync::Arc;

use super::order::{Lane, Turn};
use crate::{event::Event, receipt::Receipt};

/// An event's source and detail type, which are all that a policy can tell events apart by.
pub type Kind = (Arc<str>, Arc<str>);

pub struct Job {
    pub(super) event: Event,
    pub(super) size: usize,
    pub(super) receipt: Receipt,
    /// With none, it may overtake and be overtaken.
    turn: Option<Turn>,
    /// Spent in this round.
    pub(super) retries: u64,
    pub(super) rounds_spent: i64,
    /// Set from a blocked attempt until the answer to the next.
    pub(super) blocked: Option<Arc<()>>,
    /// Whether it goes first to see if the held events may follow.
    pub(super) is_trial: bool,
}

impl Job {
    pub fn new(event: Event, size: usize, receipt: Receipt, turn: Option<Turn>) -> Self {
        Self { event, size, receipt, turn, retries: 0, rounds_spent: 0, blocked: None, is_trial: false }
    }

    pub(super) fn kind(&self) -> Kind {
        (self.event.source.clone(), self.event.detail_type.clone())
    }

    pub(super) fn lane(&self) -> Option<Lane> {
        self.turn.as_ref().map(|turn| turn.lane)
    }

    /// Another consumer may have its message by now, and have sent later ones.
    pub(super) fn has_lost_its_turn(&self) -> bool {
        self.turn.is_some() && self.receipt.is_taken_back()
    }
}
