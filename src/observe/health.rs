//! Readiness: the sink is ready when nothing that it depends on is starting or blocked.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Once,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use super::{Observer, Occurrence};
use crate::{
    backoff::Backoff,
    failure::{Code, Failure},
};

pub struct Health {
    /// A line for the operator, by the id of the `Status` that wrote it.
    obstacles: Mutex<BTreeMap<u64, String>>,
    next_id: AtomicU64,
    first_ready: Once,
}

impl Default for Health {
    fn default() -> Self {
        Self { obstacles: Mutex::default(), next_id: AtomicU64::default(), first_ready: Once::new() }
    }
}

/// The state of one service that the sink depends on. It stops counting when it is dropped.
pub struct Status {
    observer: Arc<Observer>,
    id: u64,
    service: String,
    blocked_by: Option<Code>,
}

impl Observer {
    /// The status of a service that is taken to work until it fails.
    pub fn status(self: &Arc<Self>, service: String) -> Status {
        let id = self.health.next_id.fetch_add(1, Ordering::Relaxed);
        Status { observer: self.clone(), id, service, blocked_by: None }
    }

    /// The status of a service that must work once before the sink is ready.
    pub fn starting(self: &Arc<Self>, service: String) -> Status {
        let status = self.status(service);
        status.obstruct("starting");
        status
    }

    /// Why the sink is not ready.
    pub fn obstacles(&self) -> Vec<String> {
        self.health.obstacles.lock().values().cloned().collect()
    }
}

impl Status {
    fn obstruct(&self, why: &str) {
        self.observer.health.obstacles.lock().insert(self.id, format!("{}: {why}", self.service));
    }

    pub fn block(&mut self, failure: &Failure) {
        if self.blocked_by.replace(failure.code) != Some(failure.code) {
            self.obstruct(&failure.with_hint());
            self.observer.note(Occurrence::Blocked { service: &self.service, failure });
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked_by.is_some()
    }

    pub fn clear(&mut self) {
        if self.blocked_by.take().is_some() {
            self.observer.note(Occurrence::Recovered { service: &self.service });
        }
        let mut obstacles = self.observer.health.obstacles.lock();
        if obstacles.remove(&self.id).is_some() && obstacles.is_empty() {
            drop(obstacles);
            self.observer.health.first_ready.call_once(|| self.observer.note(Occurrence::Ready));
        }
    }

    /// Tries until it works, and is blocked meanwhile. The caller clears the status.
    pub async fn persist<T, F>(&mut self, mut attempt: impl FnMut() -> F) -> T
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut backoff = Backoff::default();
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(failure) => self.block(&failure),
            }
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.observer.health.obstacles.lock().remove(&self.id);
    }
}
