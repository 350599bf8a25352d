//! Events that were blocked. One is tried each second, so that they use none of the quota that the rest need.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::job::{Job, Kind};
use crate::{backoff::jitter, failure::Failure, observe::Status};

const TRIAL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Held {
    jobs: BTreeMap<Kind, VecDeque<Job>>,
    /// Kinds take turns, since a policy may come to allow only some.
    last_tried: Kind,
    next_trial: Instant,
    /// Shared with each job that counts as blocked, here or on its next attempt.
    blocked: Arc<()>,
    status: Status,
}

impl Held {
    pub fn new(status: Status) -> Self {
        Self {
            jobs: BTreeMap::new(),
            last_tried: Kind::default(),
            next_trial: Instant::now(),
            blocked: Arc::default(),
            status,
        }
    }

    pub fn hold(&mut self, mut job: Job, failure: &Failure) {
        if self.jobs.is_empty() {
            self.next_trial = Instant::now() + jitter(TRIAL_INTERVAL);
        }
        job.blocked = Some(self.blocked.clone());
        self.jobs.entry(job.kind()).or_default().push_back(job);
        self.status.block(failure);
    }

    /// `None` if nothing is held.
    pub fn next_trial(&self) -> Option<Instant> {
        (!self.jobs.is_empty()).then_some(self.next_trial)
    }

    pub fn take_trial(&mut self) -> Option<Job> {
        self.next_trial = Instant::now() + jitter(TRIAL_INTERVAL);
        let mut kinds = self.jobs.range((Excluded(&self.last_tried), Unbounded)).chain(&self.jobs);
        self.last_tried = kinds.next()?.0.clone();
        let mut jobs = self.jobs.remove(&self.last_tried)?;
        let mut job = jobs.pop_front()?;
        if !jobs.is_empty() {
            self.jobs.insert(self.last_tried.clone(), jobs);
        }
        job.is_trial = true;
        Some(job)
    }

    pub fn release(&mut self) -> impl Iterator<Item = Job> + use<> {
        mem::take(&mut self.jobs).into_values().flatten()
    }

    pub fn clear_if_none_is_blocked(&mut self) {
        if self.status.is_blocked() && Arc::strong_count(&self.blocked) == 1 {
            self.status.clear();
        }
    }
}
