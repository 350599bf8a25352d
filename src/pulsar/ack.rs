//! When an entry is acked. The broker deletes a whole entry on any plain ack, so that waits for all its messages.

use std::{mem, sync::Arc};

use parking_lot::Mutex;
use pulsar::proto::MessageIdData;
use tokio::sync::mpsc;

use super::switchboard::Tenure;
use crate::{message::Position, receipt::Unsettled};

/// One bit for each message, set while it is unsettled: the form of Pulsar's `ack_set`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slots(Vec<i64>);

impl Slots {
    /// Of `count` messages, those that a delivery's `ack_set` leaves open. An empty one leaves them all.
    pub fn open(count: usize, ack_set: &[i64]) -> Self {
        let words = (0..count.div_ceil(64)).map(|word| {
            let present = (u64::MAX >> 64_usize.saturating_sub(count - word * 64)) as i64;
            if ack_set.is_empty() { present } else { present & ack_set.get(word).unwrap_or(&0) }
        });
        Self(words.collect())
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.0.get(slot / 64).is_some_and(|word| word & (1 << (slot % 64)) != 0)
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}

/// Where acks go, each with the ids that must reach the broker together. With none, nothing is acked.
pub type Acks = Option<mpsc::UnboundedSender<Vec<MessageIdData>>>;

/// Sends the ack that has been earned when the last message lets go of it.
pub struct Ack {
    state: Mutex<State>,
    acks: Acks,
}

struct State {
    /// Several for a chunked message, which stalls its subscription if it is partly acked.
    positions: Vec<Position>,
    slots: usize,
    unsettled: Slots,
    any_settled: bool,
    tenure: Option<Tenure>,
}

impl Ack {
    pub fn new(positions: Vec<Position>, slots: usize, unsettled: Slots, acks: &Acks) -> Arc<Self> {
        let state = State { positions, slots, unsettled, any_settled: false, tenure: None };
        Arc::new(Self { state: Mutex::new(state), acks: acks.clone() })
    }

    /// For an entry that is settled as one.
    pub fn whole(positions: Vec<Position>, acks: &Acks) -> Arc<Self> {
        Self::new(positions, 1, Slots::open(1, &[]), acks)
    }

    /// Ties one more entry to this ack, and returns its slot.
    pub fn include(&self, position: Position) -> usize {
        let mut state = self.state.lock();
        let slot = state.slots;
        state.slots += 1;
        state.positions.push(position);
        state.unsettled.0.resize(slot / 64 + 1, 0);
        state.unsettled.0[slot / 64] |= 1 << (slot % 64);
        slot
    }

    /// An entry that needs no ack is ours for good.
    pub fn expect_within(&self, tenure: Option<Tenure>) {
        self.state.lock().tenure = tenure.filter(|_| self.acks.is_some());
    }

    pub fn positions(&self) -> Vec<Position> {
        self.state.lock().positions.clone()
    }
}

impl Unsettled for Ack {
    fn settle(&self, slot: usize) {
        let mut state = self.state.lock();
        state.unsettled.0[slot / 64] &= !(1 << (slot % 64));
        state.any_settled = true;
    }

    fn is_taken_back(&self) -> bool {
        self.state.lock().tenure.as_ref().is_some_and(|tenure| tenure.strong_count() == 0)
    }
}

impl Drop for Ack {
    fn drop(&mut self) {
        let (Some(acks), state) = (&self.acks, self.state.get_mut()) else { return };
        let ids = if state.unsettled.count() == 0 {
            state.positions.iter().map(|&position| position.into()).collect()
        } else if let ([position], true) = (state.positions.as_slice(), state.any_settled) {
            let ack_set = mem::take(&mut state.unsettled.0);
            vec![MessageIdData { ack_set, batch_size: Some(state.slots as i32), ..(*position).into() }]
        } else {
            return;
        };
        // If the subscription's task is gone, the entry is redelivered.
        let _ = acks.send(ids);
    }
}

impl From<Position> for MessageIdData {
    fn from(position: Position) -> Self {
        Self { ledger_id: position.ledger, entry_id: position.entry, ..Default::default() }
    }
}

impl From<&MessageIdData> for Position {
    fn from(id: &MessageIdData) -> Self {
        Self { ledger: id.ledger_id, entry: id.entry_id }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ack_never_covers_a_message_that_has_not_settled() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let count = random.choice([1, 2, 63, 64, 65, 128, 200]).unwrap();
            let chance = random.choice([0.0, 0.5, 0.99, 1.0]).unwrap();
            let settled: Vec<bool> = (0..count).map(|_| random.f64() < chance).collect();
            let (sender, mut sent) = mpsc::unbounded_channel();

            let ack = Ack::new(vec![Position::default()], count, Slots::open(count, &[]), &Some(sender));
            (0..count).filter(|&slot| settled[slot]).for_each(|slot| ack.settle(slot));
            assert!(sent.try_recv().is_err());
            drop(ack);

            let covered: Vec<bool> = match sent.try_recv().map(|mut ids| ids.remove(0)) {
                Err(_) => vec![false; count],
                Ok(id) if id.ack_set.is_empty() => vec![true; count],
                Ok(id) => (0..count).map(|slot| !Slots::open(count, &id.ack_set).contains(slot)).collect(),
            };
            assert_eq!(covered, settled);
        }
    }
}
