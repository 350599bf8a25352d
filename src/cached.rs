//! A value that is fetched again when it has expired.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use crate::failure::Failure;

/// A failure is kept only so long that those who waited for it do not each ask in turn.
const FAILURE_LIFE: Duration = Duration::from_secs(1);

pub struct Cached<T>(Mutex<Option<(Result<T, Failure>, Instant)>>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Cached<T> {
    /// `fetch` gives the value and how long it lasts.
    pub async fn get(&self, fetch: impl Future<Output = Result<(T, Duration), Failure>>) -> Result<T, Failure> {
        let mut kept = self.0.lock().await;
        if let Some((value, _)) = kept.as_ref().filter(|(_, expiry)| Instant::now() < *expiry) {
            return value.clone();
        }
        let fetched = fetch.await;
        let life = fetched.as_ref().map_or(FAILURE_LIFE, |(_, life)| *life);
        kept.insert((fetched.map(|(value, _)| value), Instant::now() + life)).0.clone()
    }

    /// For a value that has turned out to be stale.
    pub async fn expire_soon(&self) {
        if let Some((_, expiry)) = &mut *self.0.lock().await {
            *expiry = (*expiry).min(Instant::now() + FAILURE_LIFE);
        }
    }
}
