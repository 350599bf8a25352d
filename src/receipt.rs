//! The link from an event back to its message. Only `Receipt::settle` leads to an ack.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::mpsc;

use crate::{budget::Charge, failure::Failure, message::Message};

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

/// Stands for one event of a message. Dropping it leaves the message to be redelivered.
pub struct Receipt(Arc<Outstanding>);

struct Outstanding {
    message: Message,
    handle: Handle,
    events: AtomicUsize,
    _memory: Charge,
}

impl Receipt {
    /// One receipt for each of a message's events. A message with none settles at once.
    pub fn issue(message: Message, handle: Handle, memory: Charge, events: usize) -> impl Iterator<Item = Self> {
        if events == 0 {
            handle.entry.settle(handle.slot);
        }
        let outstanding = Arc::new(Outstanding { message, handle, events: events.into(), _memory: memory });
        std::iter::repeat_n(outstanding, events).map(Self)
    }

    pub fn message(&self) -> &Message {
        &self.0.message
    }

    pub fn is_taken_back(&self) -> bool {
        self.0.handle.entry.is_taken_back()
    }

    /// The bus accepted the event, or the broker confirmed its dead letter.
    pub fn settle(self) {
        if self.0.events.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.0.handle.entry.settle(self.0.handle.slot);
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
