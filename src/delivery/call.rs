//! One call, and the settling of what it delivered.

use std::{mem, sync::Arc};

use tokio::time::Instant;

use super::Job;
use crate::{
    failure::Failure,
    observe::{Observer, Occurrence},
    target::Target,
};

pub struct Answer {
    pub started: Instant,
    /// How many of its events had been held as blocked.
    pub released: usize,
    pub failed: Vec<(Job, Failure)>,
    /// Whether the call failed as a whole.
    pub whole_call: bool,
}

pub async fn call(target: Arc<impl Target>, mut jobs: Vec<Job>, observer: Arc<Observer>, started: Instant) -> Answer {
    let released = jobs.iter_mut().filter_map(|job| mem::take(&mut job.held).then_some(())).count();
    let events: Vec<_> = jobs.iter().map(|job| &job.event).collect();
    let answer = target.put(&events).await;
    let (count, whole_call) = (jobs.len(), answer.is_err());

    let mut failed = Vec::new();
    for (job, outcome) in jobs.into_iter().zip(answer.unwrap_or_else(|failure| vec![Err(failure); count])) {
        match outcome {
            Ok(()) => job.receipt.settle(),
            Err(failure) => failed.push((job, failure)),
        }
    }
    observer.note(Occurrence::Delivered { events: count - failed.len() });
    Answer { started, released, failed, whole_call }
}
