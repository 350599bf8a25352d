//! What `replay` and `redrive` share: the production path, from sources that end.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{sync::mpsc, time::sleep};
use tracing::info;

use super::{Error, connect_all, start_pipeline, stop_signal};
use crate::{
    delivery::Patience,
    failure::{Class, Code, Failure},
    observe::{Observer, Occurrence},
    pipeline::Pipeline,
    receipt::{Rejected, Rejects},
    route::Router,
    settings::Settings,
    source::{Context, SourceError},
    tasks::Tasks,
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Tally {
    pub messages: u64,
    pub events: u64,
    /// Messages with an event that was not sent.
    pub failed: u64,
    /// The last failure that was not the message's own.
    obstacle: Option<Failure>,
}

impl Tally {
    pub fn verdict(self) -> Result<(), Error> {
        match self.obstacle {
            None => Ok(()),
            Some(failure) if failure.code == Code::RetriesExhausted => Err(Error::Failed(failure.to_string())),
            Some(failure) => Err(failure.into()),
        }
    }
}

/// Sends what `feed` runs through the pipeline, and waits until the broker has confirmed any acks.
pub async fn send(
    settings: &Settings,
    router: Router,
    context: &Context,
    feed: impl AsyncFnOnce(Arc<Pipeline>, &Tasks) -> Result<(), SourceError>,
) -> Result<Tally, Error> {
    let (stop, targets) = (stop_signal()?, connect_all(settings).await?);
    for (destination, target) in settings.destinations().zip(&targets) {
        // The daemon would wait for these to clear.
        if let Some(failure) = target.probe().await.err().filter(|failure| failure.code != Code::AccessDenied) {
            return Err(failure.code.because(format_args!("{destination}: {}", failure.reason)).into());
        }
    }
    let (tasks, (rejects, rejected)) = (Tasks::default(), Rejects::channel());
    let pipeline = start_pipeline(settings, router, context, targets, Patience::OneRound, rejects, &tasks);
    let observer = &*context.observer;
    let finished = tokio::select! {
        finished = async { tokio::join!(feed(pipeline, &tasks), count_failures(rejected, observer)) } => Some(finished),
        () = stop => None,
        never = show_progress(observer) => match never {},
    };
    let drained = tasks.drain(Duration::from_millis(settings.shutdown_timeout_ms)).await;

    let (messages, events) = observer.metrics.received_and_written();
    match finished {
        None => Err(Error::Failed(format!("interrupted, with {events} events sent"))),
        Some((Err(error), _)) => Err(Error::Environment(format!("after {events} events: {error}"))),
        Some(_) if !drained => Err(Error::Failed(format!("{events} events were sent, but not all were acked"))),
        Some((Ok(()), tally)) => Ok(Tally { messages, events, ..tally }),
    }
}

async fn count_failures(mut rejected: mpsc::UnboundedReceiver<Rejected>, observer: &Observer) -> Tally {
    let mut tally = Tally::default();
    while let Some(Rejected { receipt, failure }) = rejected.recv().await {
        observer.note(Occurrence::NotSent(&receipt, &failure));
        tally.failed += u64::from(receipt.note_failure());
        if failure.code.class() == Class::Blocked || failure.code == Code::RetriesExhausted {
            tally.obstacle = Some(failure);
        }
    }
    tally
}

async fn show_progress(observer: &Observer) -> Infallible {
    loop {
        sleep(PROGRESS_INTERVAL).await;
        let (messages_read, events_sent) = observer.metrics.received_and_written();
        info!(messages_read, events_sent, "in progress");
    }
}
