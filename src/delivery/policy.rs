//! How one destination is called.

use std::time::Duration;

use crate::{
    settings::{CallSettings, Destination, Service, Settings},
    target::{Contract, Limits},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Endless,
    /// For a command that must end: what is blocked, or has spent one round of retries, is rejected.
    OneRound,
}

pub struct Policy {
    /// As the operator reads it.
    pub(super) service: String,
    /// `None` for an enrichment.
    pub(super) kind: Option<Service>,
    pub(super) limits: Limits,
    pub(super) linger: Option<Duration>,
    pub(super) max_in_flight: usize,
    pub(super) calls: CallSettings,
    pub(super) patience: Patience,
    /// After the first. Negative for no limit.
    pub(super) most_rounds: i64,
    pub(super) round_pause: Duration,
}

impl Policy {
    pub fn new(destination: Destination<'_>, settings: &Settings, patience: Patience) -> Self {
        // A trigger of 0 or less is off.
        let trigger = |value: i64| usize::try_from(value).ok().filter(|&value| value > 0);
        let within = |value, limit: usize| trigger(value).map_or(limit, |value| value.min(limit));
        let (limits, linger, max_in_flight, calls) = match destination {
            Destination::Target(_, target) => {
                let Limits { entries, bytes } = Contract::of(target).limits;
                let (entries, bytes) =
                    (within(target.batch_max_size, entries), within(target.batch_max_bytes_size, bytes));
                (Limits { entries, bytes }, trigger(target.batch_max_time_ms), target.max_in_flight, target.calls)
            }
            Destination::Enrichment(_, enrich) => {
                (Limits { entries: 1, bytes: usize::MAX }, None, enrich.max_in_flight, enrich.calls)
            }
        };
        Self {
            service: destination.to_string(),
            kind: if let Destination::Target(_, target) = destination { Some(target.service()) } else { None },
            limits,
            linger: linger.map(|millis| Duration::from_millis(millis as u64)),
            max_in_flight,
            calls,
            patience,
            most_rounds: if patience == Patience::Endless { settings.max_message_retries } else { 0 },
            round_pause: Duration::from_millis(settings.negative_ack_redelivery_delay_ms),
        }
    }
}

impl Policy {
    /// Whether a call holds one event of a lane at most. The bus keeps order, and may fail any one entry.
    pub(super) fn sends_lanes_singly(&self) -> bool {
        self.kind == Some(Service::V2)
    }

    /// Whether results are told apart by the events' ids.
    pub(super) fn needs_distinct_ids(&self) -> bool {
        self.kind == Some(Service::Alibaba)
    }

    /// Whether a bus that does not exist accepts events.
    pub(super) fn drops_silently(&self) -> bool {
        self.kind == Some(Service::Classic)
    }
}
