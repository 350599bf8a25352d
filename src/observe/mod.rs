//! What the operator sees. Each occurrence is one typed value, which writes its log line and its metric.

mod health;
mod log;
mod metrics;

use std::time::Duration;

use tracing::{error, info, warn};

use self::{health::Health, log::Limiter};
pub use self::{
    health::Status,
    log::start_logging,
    metrics::{Identity, Metrics},
};
use crate::{
    failure::{Class, Failure},
    message::rfc3339,
    receipt::Receipt,
    topic::Topic,
};

pub enum Occurrence<'a> {
    Received,
    /// A message matches no route.
    Filtered,
    /// An enrichment's answer is empty.
    Dropped,
    Delivered {
        events: usize,
    },
    Resending(&'a Failure),
    RetriesSpent {
        receipt: &'a Receipt,
        failure: &'a Failure,
        pause: Duration,
    },
    DeadLettered {
        receipt: &'a Receipt,
        failure: &'a Failure,
        topic: &'a Topic,
    },
    /// A rejected message is left unacked.
    Held {
        receipt: &'a Receipt,
        failure: &'a Failure,
    },
    /// A replay or a redrive passes over a message.
    NotSent {
        receipt: &'a Receipt,
        failure: &'a Failure,
    },
    /// The bus may be missing without the sink knowing.
    BusUnchecked(&'a Failure),
    /// Events were sent since the bus was last seen. These are their messages' first and last publish times.
    BusVanished {
        first: u64,
        last: u64,
    },
    Blocked {
        service: &'a str,
        failure: &'a Failure,
    },
    Recovered {
        service: &'a str,
    },
    Ready,
}

pub struct Observer {
    pub metrics: Metrics,
    health: Health,
    limiter: Limiter,
}

/// Warns of a failure, with its code and hint, unless there have been too many such lines of late.
macro_rules! warn_of {
    ($observer:expr, $failure:expr, $message:literal $(, $($fields:tt)+)?) => {
        if let Some(unlogged) = $observer.limiter.admit($message, Some($failure.code)) {
            let (code, reason, hint) = ($failure.code.name(), &*$failure.reason, $failure.code.hint());
            warn!($($($fields)+,)? code, reason, hint, unlogged = (unlogged > 0).then_some(unlogged), $message);
        }
    };
}

/// The same, with the topic and id of the message that failed.
macro_rules! warn_of_message {
    ($observer:expr, $failure:expr, $failed:expr, $message:literal $(, $($fields:tt)+)?) => {
        warn_of!(
            $observer,
            $failure,
            $message,
            topic = &**$failed.message().envelope.partition.name.name(),
            message_id = %$failed.message().id(),
            route = $failed.leg.route.as_deref(),
            target = $failed.leg.target.as_deref()
            $(, $($fields)+)?
        )
    };
}

impl Observer {
    pub fn new(identity: &Identity) -> Self {
        Self { metrics: Metrics::new(identity), health: Health::default(), limiter: Limiter::default() }
    }

    pub fn note(&self, occurrence: Occurrence<'_>) {
        match occurrence {
            Occurrence::Received => {
                self.metrics.received.inc();
            }
            Occurrence::Filtered => {
                self.metrics.filtered.inc();
            }
            Occurrence::Dropped => {
                self.metrics.dropped.inc();
            }
            Occurrence::Delivered { events } => {
                self.metrics.written.inc_by(events as u64);
            }
            Occurrence::Resending(failure) => {
                self.metrics.resends.count(failure.code);
                // What is blocked is logged once, as that.
                if failure.code.class() != Class::Blocked {
                    warn_of!(self, failure, "an event will be sent again");
                }
            }
            Occurrence::RetriesSpent { receipt, failure, pause } => {
                warn_of_message!(self, failure, receipt, "an event has spent its retries, and will start another round", after = ?pause)
            }
            Occurrence::DeadLettered { receipt, failure, topic } => {
                self.metrics.dead_letters.count(failure.code);
                warn_of_message!(self, failure, receipt, "a message became a dead letter", kept_in = &**topic.name());
            }
            Occurrence::Held { receipt, failure } => {
                self.metrics.held.count(failure.code);
                warn_of_message!(self, failure, receipt, "a rejected message is left unacked");
            }
            Occurrence::NotSent { receipt, failure } => {
                warn_of_message!(self, failure, receipt, "a message was not sent")
            }
            Occurrence::BusUnchecked(failure) => warn!(
                reason = &*failure.reason,
                hint = "Allow events:DescribeEventBus on the bus.",
                "cannot tell whether the bus exists, and EventBridge drops events for a missing bus without an error"
            ),
            Occurrence::BusVanished { first, last } => error!(
                replay = format!("replay --from {} --to {}", rfc3339(first), rfc3339(last + 1)),
                hint = "Create the bus again, and run this command with the sink's settings.",
                "the bus has vanished, and EventBridge may have dropped the events that were sent since it was last seen"
            ),
            Occurrence::Blocked { service, failure } => warn_of!(self, failure, "blocked", service),
            Occurrence::Recovered { service } => {
                if self.limiter.admit("recovered", None).is_some() {
                    info!(service, "recovered");
                }
            }
            Occurrence::Ready => info!("ready"),
        }
    }
}
