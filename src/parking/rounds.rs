//! The rounds in which parked messages are tried again.
//!
//! A parked message is a copy, in the retry topic, of a message whose event kept failing.
//!
//! In each round, one replica reads the retry topic's backlog, gives each message one attempt, and acks the messages
//! that get through. The others stay where they are, so a failed attempt does not normally write another copy.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::warn;

use super::{
    ParkedMessageWriter,
    source::{ParkedSource, RoundCounts},
};
use crate::{
    flow::{receipt::MessageOutcome, share::StuckPolicy},
    model::{
        failure::{Class, Code, Failure},
        message::Message,
        topic::Topic,
    },
    observe::{Dependency, Observer, Occurrence},
    pipeline::Pipeline,
    runtime::tasks::Tasks,
    settings::OnUnmatched,
    source::{ReaderSource, SourceError},
};

/// The pause between rounds while parked messages are getting through. `docs/stuck-events.md` states the value.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause between rounds. Rounds also keep the retry topic's subscription from expiring, which a broker can
/// be set to do after a minute with no consumer.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// After a round in which nothing got through, the pause is at least this many times as long as the round, up to
/// `LONGEST_PAUSE`. That bounds the share of its time that a replica spends on attempts that fail.
const PAUSE_TO_ROUND_RATIO: u32 = 8;

/// The task that tries the parked messages of every retry topic.
pub struct Rounds {
    /// The writer to the retry topics. Rounds use its Pulsar client and settings, and its signal of new messages.
    pub writer: Arc<ParkedMessageWriter>,
    /// The daemon's pipeline, through which the parked messages are sent.
    pub pipeline: Arc<Pipeline>,
    pub tasks: Tasks,
}

/// What one round achieved.
struct RoundSummary {
    /// How many messages no longer need to stay parked.
    removed: u64,
    /// How many messages stay parked.
    left: u64,
    /// Why a retry topic could not be read, which leaves the counts incomplete. It is no failure that another replica
    /// is reading the topic, since that replica counts the messages.
    failure: Option<Failure>,
}

impl Rounds {
    /// Makes one round after another, with pauses between them, until the drain (the orderly shutdown) begins.
    pub async fn run(self) {
        let observer = &self.writer.context.observer;
        // A round that fails is simply made again, so its failures must not make the sink unready. This observer logs
        // them, but does not change `/readyz` or `/metrics`, and emits no own events.
        let log_only_observer = Arc::new(observer.log_only());
        let mut pause = SHORTEST_PAUSE;
        let mut was_refused = false;
        while !self.tasks.draining.is_cancelled() {
            let started = Instant::now();
            let parked_before = self.writer.parked_so_far.load(Relaxed);
            let round = self.run_round(&log_only_observer).await;
            // Only a refusal is worth a warning, and a run of refused rounds is logged only once.
            let refusal = round.failure.as_ref().filter(|failure| failure.code == Code::BrokerRefused);
            if !was_refused && let Some(refusal) = refusal {
                warn!(reason = &*refusal.reason, hint = Code::ParkingRefused.hint(), "parked messages cannot be read");
            }
            was_refused = refusal.is_some();
            if round.failure.is_none() {
                // A round reads only what was stored when it began, so it has not counted what was parked meanwhile.
                let parked_meanwhile = self.writer.parked_so_far.load(Relaxed) - parked_before;
                observer.record(Occurrence::RoundEnded { left: round.left + parked_meanwhile });
            }

            pause = next_pause(pause, &round, started.elapsed());
            tokio::select! {
                () = sleep(pause) => {}
                // The pause after a round that left nothing can be long, so a newly parked event cuts it short.
                () = self.wait_for_newly_parked(), if round.left == 0 => pause = SHORTEST_PAUSE,
                () = self.tasks.draining.cancelled() => {}
            }
        }
    }

    /// Waits until this replica has parked an event, and then for the shortest pause.
    async fn wait_for_newly_parked(&self) {
        self.writer.newly_parked.notified().await;
        sleep(SHORTEST_PAUSE).await;
    }

    /// Makes one round over all retry topics. A topic that cannot be read is left for the next round.
    ///
    /// `log_only_observer` is told when a reader loses its subscription.
    async fn run_round(&self, log_only_observer: &Arc<Observer>) -> RoundSummary {
        let counts = Arc::new(RoundCounts::default());
        let mut first_failure = None;
        for topic in self.writer.context.plan.topics.retry_topics() {
            if let Err(failure) = self.try_topic(&topic, &counts, log_only_observer).await
                && failure.code != Code::SubscriptionBusy
            {
                first_failure.get_or_insert(failure.with_context(topic));
            }
        }
        RoundSummary { removed: counts.removed.load(Relaxed), left: counts.left.load(Relaxed), failure: first_failure }
    }

    /// Tries the parked messages of one retry topic, one partition after another. Stops early if the drain begins.
    async fn try_topic(
        &self,
        topic: &Topic,
        counts: &Arc<RoundCounts>,
        log_only_observer: &Arc<Observer>,
    ) -> Result<(), Failure> {
        let context = &*self.writer.context;
        let draining = &self.tasks.draining;
        let names = [self.writer.subscription_name().to_owned()];
        // Only the partitions that already exist on the broker are listed, so that a round creates no retry topic.
        let Some(partitions) = draining.run_until_cancelled(context.client.used_partitions(topic)).await else {
            return Ok(());
        };
        for partition in partitions? {
            // The status is blocked if the reader loses its subscription. That is only logged, and never reaches
            // `/readyz`.
            let status =
                log_only_observer.add_readiness_part(Dependency::Broker, format!("subscription on {}", partition.name));
            let open =
                ReaderSource::open_backlog(context, partition, &names, StuckPolicy::ParkAtOnce, status, &self.tasks);
            let Some(backlog) = draining.run_until_cancelled(open).await else { break };
            self.try_backlog(backlog?, counts).await?;
        }
        Ok(())
    }

    /// Sends the parked messages of one partition through the pipeline. Returns only when every message that was read
    /// has ended, even if reading fails. A message ends when the sink has finished with it, whether or not it is acked.
    async fn try_backlog(&self, backlog: ReaderSource, counts: &Arc<RoundCounts>) -> Result<(), Failure> {
        let all_ended = CancellationToken::new();
        let counter = OutcomeCounter {
            counts: counts.clone(),
            observer: self.writer.context.observer.clone(),
            _signal_all_ended: all_ended.clone().drop_guard(),
        };
        let pipeline = Pipeline {
            // The parked message is the only copy, so it becomes a dead letter if it no longer matches a route.
            on_unmatched: OnUnmatched::DeadLetter,
            on_end: Some(Arc::new(move |message, outcome| counter.count(message, outcome))),
            ..(*self.pipeline).clone()
        };
        let result = pipeline.run(ParkedSource::new(backlog, &self.writer, counts, &self.tasks.draining)).await;
        // From here on, only the messages that have not ended keep the counter alive.
        drop(pipeline);
        all_ended.cancelled().await;
        match result {
            Err(SourceError::Broker(failure)) => Err(failure),
            // Only a source that reads a file gives `File`, so that error cannot occur here.
            Ok(()) | Err(SourceError::File(_)) => Ok(()),
        }
    }
}

/// Returns the pause that follows a round. The pause grows while messages stay parked and none gets through.
fn next_pause(last_pause: Duration, round: &RoundSummary, round_duration: Duration) -> Duration {
    if round.removed > 0 {
        SHORTEST_PAUSE
    } else if round.left == 0 {
        LONGEST_PAUSE
    } else {
        (last_pause * 2).max(round_duration * PAUSE_TO_ROUND_RATIO).min(LONGEST_PAUSE)
    }
}

/// The listener that adds the outcome of each parked message to its round's counts.
///
/// The pipeline and every message that has not ended share the counter. So once the pipeline is gone, the counter is
/// dropped exactly when the last message has ended.
struct OutcomeCounter {
    counts: Arc<RoundCounts>,
    observer: Arc<Observer>,
    /// Cancels the token for which the round waits, when the counter is dropped.
    _signal_all_ended: DropGuard,
}

impl OutcomeCounter {
    fn count(&self, message: &Message, outcome: &MessageOutcome) {
        // A rejected event becomes a dead letter. Any other failure leaves the message parked.
        match outcome.failures.iter().find(|(_, failure)| failure.code.class() != Class::Rejected) {
            Some((_, failure)) => {
                self.counts.left.fetch_add(1, Relaxed);
                // `LetGo` says only that the sink left the message unacked, and not that an attempt failed.
                if failure.code != Code::LetGo {
                    self.counts.failed_attempts.fetch_add(1, Relaxed);
                }
            }
            None => {
                self.counts.removed.fetch_add(1, Relaxed);
                self.observer.record(Occurrence::MessageEnded(message, outcome));
            }
        }
    }
}
