//! Keeping events back from a bus that does not exist, since EventBridge would accept them and drop them.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::sleep};

use crate::{
    backoff::Backoff,
    failure::Code,
    observe::{Observer, Occurrence, Status},
    target::Target,
};

const INTERVAL: Duration = Duration::from_secs(30);

/// Says through `open` whether calls may be made. It never returns.
pub async fn watch_bus(target: &impl Target, open: watch::Sender<bool>, mut status: Status, observer: Arc<Observer>) {
    let (mut backoff, mut warned) = (Backoff::default(), false);
    loop {
        let obstacle = match target.probe().await {
            Ok(()) => None,
            // The least policy that users grant has PutEvents alone.
            Err(failure) if matches!(failure.code, Code::AccessDenied | Code::EventRefused | Code::CallRefused) => {
                if !std::mem::replace(&mut warned, true) {
                    observer.note(Occurrence::BusUnchecked(&failure));
                }
                None
            }
            // Any other failure says nothing about the bus, which stays as it was last known.
            Err(failure) => Some(failure).filter(|failure| failure.code == Code::BusMissing || !*open.borrow()),
        };
        open.send_replace(obstacle.is_none());
        if let Some(failure) = obstacle {
            status.block(&failure);
            sleep(backoff.next_wait()).await;
        } else {
            status.clear();
            backoff = Backoff::default();
            sleep(INTERVAL).await;
        }
    }
}
