//! Keeping events back from a bus that does not exist, since EventBridge would accept them and drop them.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use crate::{
    backoff::Backoff,
    failure::{Code, Failure},
    observe::{Observer, Occurrence, Status},
    target::Target,
};

const INTERVAL: Duration = Duration::from_secs(30);

/// The first and the last of some publish times.
#[derive(Clone, Copy)]
pub struct Span(u64, u64);

impl Span {
    pub fn of(times: impl Iterator<Item = u64>) -> Option<Self> {
        times.map(|time| Self(time, time)).reduce(Self::join)
    }

    fn join(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

/// The messages of every call that was in flight since the bus was last seen.
#[derive(Default)]
pub struct Unconfirmed(Mutex<Option<Span>>);

impl Unconfirmed {
    pub fn record(&self, span: Option<Span>) {
        let mut all = self.0.lock();
        *all = all.iter().copied().chain(span).reduce(Span::join);
    }

    fn take(&self) -> Option<Span> {
        self.0.lock().take()
    }
}

/// Whether a probe failed because the sink may not ask. The least policy that users grant has PutEvents alone.
fn is_unknowable(failure: &Failure) -> bool {
    matches!(failure.code, Code::AccessDenied | Code::EventRefused | Code::CallRefused)
}

/// Says through `open` whether calls may be made. It never returns. Any bus is asked for once, for readiness.
pub async fn watch_bus(
    target: &dyn Target,
    drops_silently: bool,
    open: watch::Sender<bool>,
    unconfirmed: &Unconfirmed,
    mut status: Status,
    observer: &Observer,
) {
    let (mut backoff, mut warned) = (Backoff::default(), false);
    loop {
        let (was_open, sent_before) = (*open.borrow(), unconfirmed.take());
        let probe = target.probe().await;
        if probe.is_err() && was_open {
            unconfirmed.record(sent_before);
        }
        let obstacle = match probe {
            Ok(()) => None,
            Err(failure) if is_unknowable(&failure) => {
                if drops_silently && !std::mem::replace(&mut warned, true) {
                    observer.note(Occurrence::BusUnchecked(&failure));
                }
                None
            }
            // Any other failure says nothing about the bus, which stays as it was last known.
            Err(failure) => Some(failure).filter(|failure| failure.code == Code::BusMissing || !was_open),
        };
        open.send_replace(obstacle.is_none());
        if let Some(failure) = obstacle {
            status.block(&failure);
            if let Some(Span(first, last)) = unconfirmed.take().filter(|_| was_open) {
                observer.note(Occurrence::BusVanished { first, last });
            }
            sleep(backoff.next_wait()).await;
        } else {
            status.clear();
            backoff = Backoff::default();
            sleep(if drops_silently { INTERVAL } else { Duration::MAX }).await;
        }
    }
}
