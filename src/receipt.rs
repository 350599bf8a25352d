//! The link from an event back to its message. Only `Receipt::settle` leads to an ack.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use tokio::sync::mpsc;

use crate::{
    budget::Charge,
    event::Leg,
    failure::Failure,
    message::Message,
    turn::{Lane, Turn},
};

/// An entry at its source, which waits for each of its messages to settle.
pub trait Unsettled: Send + Sync {
    fn settle(&self, slot: usize);

    /// Whether the source will hand out again, perhaps to another replica, whatever of it has not settled.
    fn is_taken_back(&self) -> bool {
        false
    }
}

/// One message's place in its entry.
pub struct Handle {
    pub entry: Arc<dyn Unsettled>,
    pub slot: usize,
    /// The memory of the whole entry, which lives as long as any of its messages.
    pub _memory: Arc<Charge>,
}

/// Stands for a message, or for one of its legs. Dropping it leaves the message to be redelivered.
pub struct Receipt {
    outstanding: Arc<Outstanding>,
    pub leg: Leg,
    _memory: Option<Charge>,
}

struct Outstanding {
    message: Message,
    handle: Handle,
    /// With none, its events may overtake and be overtaken.
    turn: Option<Turn>,
    receipts: AtomicUsize,
    has_failed: AtomicBool,
}

impl Receipt {
    pub fn new(message: Message, handle: Handle, turn: Option<Turn>) -> Self {
        let outstanding = Outstanding { message, handle, turn, receipts: 1.into(), has_failed: false.into() };
        Self { outstanding: outstanding.into(), leg: Leg::default(), _memory: None }
    }

    /// Another receipt that the message waits for.
    pub fn fork(&self, leg: Leg, memory: Charge) -> Self {
        self.outstanding.receipts.fetch_add(1, Ordering::Relaxed);
        Self { outstanding: self.outstanding.clone(), leg, _memory: Some(memory) }
    }

    pub fn message(&self) -> &Message {
        &self.outstanding.message
    }

    pub fn lane(&self) -> Option<Lane> {
        self.outstanding.turn.as_ref().map(|turn| turn.lane)
    }

    /// Another consumer may have its message by now, and have sent later ones.
    pub fn has_lost_its_turn(&self) -> bool {
        self.outstanding.turn.is_some() && self.outstanding.handle.entry.is_taken_back()
    }

    /// Tells whether it is the first of its message to fail.
    pub fn note_failure(&self) -> bool {
        !self.outstanding.has_failed.swap(true, Ordering::Relaxed)
    }

    /// The bus accepted the event, it was filtered out, the broker confirmed its dead letter, or forks stand for it.
    pub fn settle(self) {
        let Outstanding { handle, receipts, .. } = &*self.outstanding;
        if receipts.fetch_sub(1, Ordering::AcqRel) == 1 {
            handle.entry.settle(handle.slot);
        }
    }
}

/// A message on its way to the dead letters.
pub struct Rejected {
    pub receipt: Receipt,
    pub failure: Failure,
}

/// Needs no bound of its own: each receipt holds a charge.
#[derive(Clone)]
pub struct Rejects(mpsc::UnboundedSender<Rejected>);

impl Rejects {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Rejected>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn reject(&self, receipt: Receipt, failure: Failure) {
        // Closed only when work is abandoned, and then the message is redelivered.
        let _ = self.0.send(Rejected { receipt, failure });
    }
}
