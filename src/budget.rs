//! Bounds on the bytes held in memory.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::Notify;

use crate::limits;

/// Each stage has a budget of its own, so that what waits for the next stage cannot leave that no room.
#[derive(Clone)]
pub struct Budgets {
    /// Entries that have arrived.
    pub packed: Arc<Budget>,
    pub chunks: Arc<Budget>,
    /// Entries whose messages have not all settled.
    pub unpacked: Arc<Budget>,
    pub events: Arc<Budget>,
    /// Events that were made from an enrichment's answer.
    pub enriched: Arc<Budget>,
}

impl Budgets {
    pub fn new(max_buffered_bytes: usize, enriches: bool) -> Self {
        let eighths = |count| Budget::new(max_buffered_bytes / 8 * count);
        let chunks = Budget::new(limits::UNFINISHED_CHUNK_BYTES);
        let events = eighths(if enriches { 3 } else { 4 });
        Self { packed: eighths(1), chunks, unpacked: eighths(3), events, enriched: eighths(1) }
    }

    pub fn used(&self) -> usize {
        self.packed.used() + self.chunks.used() + self.unpacked.used() + self.events.used() + self.enriched.used()
    }

    /// Whether further events may have to wait until some settle.
    pub fn are_full(&self) -> bool {
        self.unpacked.free() == 0 || self.events.free() == 0 || self.enriched.free() == 0
    }
}

/// Admits a charge of any size while it is not full, so that nothing is too large to pass. It therefore overshoots by
/// at most one charge.
#[derive(Debug)]
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    freed: Notify,
}

/// Bytes that count against a budget until this is dropped.
#[derive(Debug)]
pub struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), freed: Notify::new() })
    }

    pub fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    pub fn free(&self) -> usize {
        self.limit.saturating_sub(self.used())
    }

    /// Waits for room.
    pub async fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let attempt = || self.charge_if(bytes, |used| used < self.limit);
        if let Some(charge) = attempt() {
            return charge;
        }
        loop {
            let freed = self.freed.notified();
            match attempt() {
                Some(charge) => return charge,
                None => freed.await,
            }
        }
    }

    /// Charges only what fits whole.
    pub fn try_charge(self: &Arc<Self>, bytes: usize) -> Option<Charge> {
        self.try_charge_past(bytes, 0)
    }

    /// The same, with the limit raised by `extra`.
    pub fn try_charge_past(self: &Arc<Self>, bytes: usize, extra: usize) -> Option<Charge> {
        self.charge_if(bytes, |used| used + bytes <= self.limit + extra)
    }

    fn charge_if(self: &Arc<Self>, bytes: usize, admits: impl Fn(usize) -> bool) -> Option<Charge> {
        self.used.fetch_update(SeqCst, SeqCst, |used| admits(used).then_some(used + bytes)).ok()?;
        Some(Charge { budget: self.clone(), bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.budget.used.fetch_sub(self.bytes, SeqCst) >= self.budget.limit {
            self.budget.freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_charge_of_any_size_passes_and_the_next_waits_for_it() {
        let budget = Budget::new(10);
        let large = budget.charge(100).now_or_never().unwrap();
        let mut other = Box::pin(budget.charge(1));
        assert!((&mut other).now_or_never().is_none());

        drop(large);
        assert!(other.now_or_never().is_some());
        assert_eq!(budget.used(), 0);
    }
}
