//! One call, and the settling of what it delivered.

use std::{mem, sync::Arc};

use tokio::time::Instant;

use super::{Job, watch::Span};
use crate::{
    failure::{Code, Failure},
    observe::{Observer, Occurrence},
    target::Target,
    turn::Lane,
};

pub struct Call {
    pub started: Instant,
    pub events: usize,
    /// Once each.
    pub lanes: Vec<Lane>,
    pub published: Span,
}

pub struct Answer {
    pub call: Call,
    pub failed: Vec<(Job, Failure)>,
    /// Whether the call failed as a whole.
    pub whole_call: bool,
    pub trial_passed: bool,
}

impl Call {
    pub async fn make(self, target: Arc<dyn Target>, jobs: Vec<Job>, observer: Option<Arc<Observer>>) -> Answer {
        let events: Vec<_> = jobs.iter().map(|job| &job.event).collect();
        let answer = target.put(&events).await.and_then(|outcomes| match outcomes.len() == events.len() {
            true => Ok(outcomes),
            false => Err(Code::BusError.because("the answer does not have one result for each entry")),
        });
        let whole_call = answer.is_err();
        let outcomes = answer.unwrap_or_else(|failure| vec![Err(failure); self.events]);

        let (mut failed, mut trial_passed) = (Vec::new(), false);
        for (mut job, outcome) in jobs.into_iter().zip(outcomes) {
            trial_passed |= mem::take(&mut job.is_trial) && outcome.is_ok();
            match outcome {
                Ok(answer) if let Some(sequel) = job.sequel.take() => sequel(job.receipt, answer).await,
                Ok(_) => job.receipt.settle(),
                Err(failure) => failed.push((job, failure)),
            }
        }
        observer.inspect(|observer| observer.note(Occurrence::Delivered { events: self.events - failed.len() }));
        Answer { call: self, failed, whole_call, trial_passed }
    }
}
