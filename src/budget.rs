//! A bound on the bytes held in memory.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::Notify;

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

    /// Waits for room. `own` is what the caller holds and cannot free before it goes on: waiting for that would never
    /// end.
    pub async fn charge(self: &Arc<Self>, bytes: usize, own: usize) -> Charge {
        let attempt = || self.charge_if(bytes, |used| used < self.limit.saturating_add(own));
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
        self.charge_if(bytes, |used| used + bytes <= self.limit)
    }

    fn charge_if(self: &Arc<Self>, bytes: usize, admits: impl Fn(usize) -> bool) -> Option<Charge> {
        self.used.fetch_update(SeqCst, SeqCst, |used| admits(used).then_some(used + bytes)).ok()?;
        Some(Charge { budget: self.clone(), bytes })
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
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
    fn a_full_budget_makes_others_wait_but_not_its_holder() {
        let budget = Budget::new(10);
        let large = budget.charge(100, 0).now_or_never().unwrap();
        let mut other = Box::pin(budget.charge(1, 0));
        assert!((&mut other).now_or_never().is_none());
        assert!(budget.charge(1, large.bytes()).now_or_never().is_some());

        drop(large);
        assert!(other.now_or_never().is_some());
        assert_eq!(budget.used(), 0);
    }
}
