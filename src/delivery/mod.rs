//! From the pending queue to the bus: batching, pacing and retrying, for any target.

mod batch;
mod call;
mod pace;
mod watch;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::StreamExt;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::time::DelayQueue;

use self::{
    batch::Batcher,
    call::{Answer, call},
    pace::Pace,
};
use crate::{
    backoff::jitter,
    budget::Budgets,
    event::Event,
    failure::{Class, Code, Failure},
    observe::{Observer, Occurrence, Status},
    receipt::{Receipt, Rejects},
    settings::Settings,
    target::{Limits, Target},
};

const BLOCKED_RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// With no time trigger, how often to see whether waiting events are what keeps memory full.
const FULL_BUDGET_POLL: Duration = Duration::from_millis(100);

/// An event on its way to the bus.
pub struct Job {
    event: Event,
    size: usize,
    receipt: Receipt,
    /// Spent in this round.
    retries: u64,
    rounds_spent: i64,
    /// Whether its last attempt was blocked.
    held: bool,
}

impl Job {
    pub fn new(event: Event, size: usize, receipt: Receipt) -> Self {
        Self { event, size, receipt, retries: 0, rounds_spent: 0, held: false }
    }
}

pub struct Delivery<T> {
    target: Arc<T>,
    settings: Arc<Settings>,
    budgets: Budgets,
    rejects: Rejects,
    observer: Arc<Observer>,
    batcher: Batcher<Job>,
    /// The halves of refused calls.
    splits: VecDeque<Vec<Job>>,
    calls: JoinSet<Answer>,
    retries: DelayQueue<Job>,
    pace: Pace,
    held: usize,
    status: Status,
}

impl<T: Target> Delivery<T> {
    pub fn new(
        target: T,
        settings: Arc<Settings>,
        budgets: Budgets,
        rejects: Rejects,
        observer: Arc<Observer>,
    ) -> Self {
        let configs = &settings.configs;
        // A trigger of 0 or less is off.
        let trigger = |value: i64| usize::try_from(value).ok().filter(|&value| value > 0);
        let within = |value, limit: usize| trigger(value).map_or(limit, |value| value.min(limit));
        let limits = Limits {
            entries: within(configs.batch_max_size, T::LIMITS.entries),
            bytes: within(configs.batch_max_bytes_size, T::LIMITS.bytes),
        };
        let linger = trigger(configs.batch_max_time_ms).map(|millis| Duration::from_millis(millis as u64));
        Self {
            target: target.into(),
            batcher: Batcher::new(limits, linger),
            splits: VecDeque::new(),
            calls: JoinSet::new(),
            retries: DelayQueue::new(),
            pace: Pace::new(configs.max_calls_per_second, Instant::now()),
            held: 0,
            status: observer.status(format!("events for bus {}", configs.event_bus_name)),
            settings,
            budgets,
            rejects,
            observer,
        }
    }

    /// Ends when the queue is closed and every event has settled. `bus` is the status of the bus itself.
    pub async fn run(mut self, queue: mpsc::Receiver<Job>, bus: Status) {
        let (target, observer) = (self.target.clone(), self.observer.clone());
        let (opener, open) = tokio::sync::watch::channel(false);
        tokio::select! {
            biased;
            () = self.dispatch(queue, open) => {}
            () = watch::watch_bus(&*target, opener, bus, observer) => {}
        }
    }

    async fn dispatch(&mut self, mut queue: mpsc::Receiver<Job>, mut bus_open: tokio::sync::watch::Receiver<bool>) {
        let (mut arrived, mut queue_open) = (Vec::new(), true);
        loop {
            let may_call = *bus_open.borrow_and_update();
            let wake_at = if may_call { self.start_calls(queue_open) } else { None };
            let idle = self.calls.is_empty() && self.retries.is_empty();
            if !queue_open && idle && self.batcher.is_empty() && self.splits.is_empty() {
                return;
            }

            let room = self.batcher.room();
            tokio::select! {
                biased;
                Some(answer) = self.calls.join_next() => self.conclude(answer.expect("a panic ends the process")),
                Some(due) = self.retries.next(), if !self.retries.is_empty() => self.enqueue([due.into_inner()]),
                count = queue.recv_many(&mut arrived, room), if queue_open && room > 0 => {
                    queue_open = count > 0;
                    self.enqueue(arrived.drain(..));
                }
                () = async { sleep_until(wake_at.unwrap_or_else(Instant::now)).await }, if wake_at.is_some() => {}
                _ = bus_open.changed(), if !may_call => {}
            }
        }
    }

    fn enqueue(&mut self, jobs: impl IntoIterator<Item = Job>) {
        let now = Instant::now();
        for job in jobs {
            let size = job.size;
            self.batcher.push(job, size, now);
        }
    }

    /// A batch is formed only when its call may start. Returns when to look again, if time is what is lacking.
    fn start_calls(&mut self, more_may_come: bool) -> Option<Instant> {
        while self.calls.len() < self.settings.configs.max_in_flight
            && !(self.batcher.is_empty() && self.splits.is_empty())
        {
            let now = Instant::now();
            if now < self.pace.next_call() {
                return Some(self.pace.next_call());
            }
            if self.splits.is_empty() && self.batcher.room() > 0 && more_may_come && !self.budgets.are_full() {
                let deadline = self.batcher.deadline().unwrap_or(now + FULL_BUDGET_POLL);
                if now < deadline {
                    return Some(deadline);
                }
            }
            let jobs = self.splits.pop_front().unwrap_or_else(|| self.batcher.take());
            self.pace.started(now);
            self.calls.spawn(call(self.target.clone(), jobs, self.observer.clone(), now));
        }
        None
    }

    fn conclude(&mut self, Answer { started, released, failed, whole_call }: Answer) {
        let now = Instant::now();
        let any = |class| failed.iter().any(|(_, failure)| failure.code.class() == class);
        let refused_for_content = whole_call && any(Class::Rejected);
        if any(Class::Throttled) {
            self.pace.throttled(started, now);
        } else if whole_call && !refused_for_content {
            self.pace.failed(started, now);
        } else {
            self.pace.answered();
        }

        self.held -= released;
        if refused_for_content && failed.len() > 1 {
            let mut first: Vec<_> = failed.into_iter().map(|(job, _)| job).collect();
            let second = first.split_off(first.len() / 2);
            self.splits.extend([first, second]);
        } else {
            failed.into_iter().for_each(|(job, failure)| self.follow_up(job, failure));
        }
        if released > 0 && self.held == 0 {
            self.status.clear();
        }
    }

    fn follow_up(&mut self, mut job: Job, failure: Failure) {
        let configs = &self.settings.configs;
        let wait = match failure.code.class() {
            Class::Rejected => return self.rejects.reject(job.receipt, failure),
            Class::Throttled => Duration::ZERO,
            Class::Blocked => {
                job.held = true;
                self.held += 1;
                self.status.block(&failure);
                jitter(BLOCKED_RETRY_INTERVAL)
            }
            Class::Transient if job.retries < configs.max_retry_count => {
                job.retries += 1;
                jitter(Duration::from_millis(configs.interval_retry_time_ms))
            }
            Class::Transient if job.rounds_spent == self.settings.max_message_retries => {
                return self.rejects.reject(job.receipt, Code::RetriesExhausted.because(failure));
            }
            // The round is waited out here, because the broker would redeliver the whole producer batch.
            Class::Transient => {
                (job.retries, job.rounds_spent) = (0, job.rounds_spent + 1);
                let pause = Duration::from_millis(self.settings.negative_ack_redelivery_delay_ms);
                let message = job.receipt.message();
                self.observer.note(Occurrence::RetriesSpent { message, failure: &failure, pause });
                pause
            }
        };
        self.observer.note(Occurrence::Resending(&failure));
        self.retries.insert(job, wait);
    }
}

#[cfg(test)]
mod tests;
