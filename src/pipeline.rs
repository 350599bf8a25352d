//! The path of a message from a source to the pending queue, or to the dead letters.

use std::sync::Arc;

use tokio::sync::mpsc;

use crate::{
    budget::Budget,
    delivery::{Job, Turns},
    event::Event,
    failure::Failure,
    message::Order,
    observe::{Observer, Occurrence},
    receipt::{Receipt, Rejects},
    route::Router,
    source::{Received, Source, SourceError},
    target::Target,
};

/// A message's events with their sizes, if `T` would take them.
pub fn convert<T: Target>(received: &Received, router: &Router) -> Result<Vec<(Event, usize)>, Failure> {
    let decoder = received.decoder.as_deref().map_err(Failure::clone)?;
    let events = router.route(&received.message, decoder)?;
    events.into_iter().map(|event| T::admit(&event).map(|size| (event, size))).collect()
}

#[derive(Clone)]
pub struct Pipeline {
    pub router: Arc<Router>,
    pub order: Order,
    pub budget: Arc<Budget>,
    pub queue: mpsc::Sender<Job>,
    pub rejects: Rejects,
    pub observer: Arc<Observer>,
}

impl Pipeline {
    pub async fn run<T: Target>(&self, mut source: impl Source) -> Result<(), SourceError> {
        let turns = Turns::new(self.order, self.queue.max_capacity());
        while let Some(received) = source.next().await? {
            self.observer.note(Occurrence::Received);
            let converted = convert::<T>(&received, &self.router);
            let Received { message, handle, .. } = received;

            let bytes = match &converted {
                Ok(events) => events.iter().map(|(event, _)| size_of::<Job>() + event.detail.capacity()).sum(),
                Err(failure) => failure.reason.len(),
            };
            let memory = self.budget.charge(bytes + message.overhead()).await;

            match converted {
                Ok(events) => {
                    for (receipt, (event, size)) in Receipt::issue(message, handle, memory, events.len()).zip(events) {
                        let turn = turns.take(receipt.message()).await;
                        // Closed only when work is abandoned.
                        let _ = self.queue.send(Job::new(event, size, receipt, turn)).await;
                    }
                }
                Err(failure) => {
                    Receipt::issue(message, handle, memory, 1)
                        .for_each(|receipt| self.rejects.reject(receipt, failure.clone()));
                }
            }
        }
        Ok(())
    }
}
