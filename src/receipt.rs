//! The link from an event back to its message. Only `Receipt::settle` leads to an ack.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Instant,
};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::{
    budget::Charge,
    event::Leg,
    failure::{Code, Failure},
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
    /// Kept only if someone wants to hear how the message ends.
    record: Option<Box<(Mutex<Ending>, OnEnd)>>,
}

pub struct Ending {
    pub started: Instant,
    /// That of each leg.
    pub routes: Vec<Arc<str>>,
    pub failures: Vec<(Leg, Failure)>,
}

/// Called once, when the last of a message's receipts is gone.
pub type OnEnd = Box<dyn Fn(&Message, &Ending) + Send + Sync>;

impl Drop for Outstanding {
    fn drop(&mut self) {
        if let Some((ending, on_end)) = self.record.as_deref_mut() {
            let ending = ending.get_mut();
            if *self.receipts.get_mut() > 0 && ending.failures.is_empty() {
                ending.failures.push((Leg::default(), Code::LetGo.because("it was not settled")));
            }
            on_end(&self.message, ending);
        }
    }
}

impl Receipt {
    pub fn new(message: Message, handle: Handle, turn: Option<Turn>, on_end: Option<OnEnd>) -> Self {
        let ending = || Ending { started: Instant::now(), routes: Vec::new(), failures: Vec::new() };
        let record = on_end.map(|on_end| Box::new((ending().into(), on_end)));
        let outstanding = Outstanding { message, handle, turn, receipts: 1.into(), has_failed: false.into(), record };
        Self { outstanding: outstanding.into(), leg: Leg::default(), _memory: None }
    }

    /// Another receipt that the message waits for.
    pub fn fork(&self, leg: Leg, memory: Charge) -> Self {
        self.outstanding.receipts.fetch_add(1, Ordering::Relaxed);
        self.record(|ending| ending.routes.extend(leg.route.clone()));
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

    fn record(&self, change: impl FnOnce(&mut Ending)) {
        if let Some((ending, _)) = self.outstanding.record.as_deref() {
            change(&mut ending.lock());
        }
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
        receipt.record(|ending| ending.failures.push((receipt.leg.clone(), failure.clone())));
        // Closed only when work is abandoned, and then the message is redelivered.
        let _ = self.0.send(Rejected { receipt, failure });
    }
}
