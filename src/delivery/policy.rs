//! How one destination is called.

use std::time::Duration;

use crate::{
    observe::Dependency,
    settings::{CallSettings, Destination, EventsSettings, Recipient, Service, Settings, WebhookSettings},
    target::{Contract, Limits},
};

const TOPIC_BATCH: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Endless,
    /// For a command that must end: what is blocked, or has spent one round of retries, is rejected.
    OneRound,
}

pub struct Policy {
    pub dependency: Dependency,
    /// As the operator reads it.
    pub(super) service: String,
    /// `None` for what is no bus.
    pub(super) kind: Option<Service>,
    pub(super) limits: Limits,
    pub(super) linger: Option<Duration>,
    pub(super) max_in_flight: usize,
    /// No call starts while so many are in flight, since each is a copy. Less would make a drain take several rounds.
    pub(super) bytes_in_flight: usize,
    pub(super) calls: CallSettings,
    pub(super) patience: Patience,
    /// After the first. Negative for no limit.
    pub(super) most_rounds: i64,
    pub(super) round_pause: Duration,
}

impl Policy {
    pub fn new(destination: Destination<'_>, settings: &Settings, patience: Patience) -> Self {
        let policy = match destination {
            Destination::Target(_, target) => {
                // A trigger of 0 or less is off.
                let trigger = |value: i64| usize::try_from(value).ok().filter(|&value| value > 0);
                let within = |value, limit: usize| trigger(value).map_or(limit, |value| value.min(limit));
                let Limits { entries, bytes } = Contract::of(target).limits;
                Self {
                    kind: Some(target.service()),
                    limits: Limits {
                        entries: within(target.batch_max_size, entries),
                        bytes: within(target.batch_max_bytes_size, bytes),
                    },
                    linger: trigger(target.batch_max_time_ms).map(|millis| Duration::from_millis(millis as u64)),
                    ..Self::one_by_one(target.max_in_flight, target.calls, settings)
                }
            }
            Destination::Enrichment(_, enrich) => {
                Self::one_by_one(enrich.webhook.max_in_flight, enrich.webhook.calls, settings)
            }
        };
        let most_rounds = if patience == Patience::Endless { settings.max_message_retries } else { 0 };
        Self { dependency: destination.into(), service: destination.to_string(), patience, most_rounds, ..policy }
    }

    pub fn for_own_events(name: &str, events: &EventsSettings, settings: &Settings) -> Self {
        let WebhookSettings { max_in_flight, calls, .. } = events.to.webhook;
        let (policy, most) = match events.recipient(settings) {
            Ok(Recipient::Target(name, target)) => {
                let policy = Self::new(Destination::Target(name, target), settings, Patience::Endless);
                (policy, Contract::of(target).limits.entries)
            }
            // One call at a time keeps them in order.
            Ok(Recipient::Topic(_)) => (Self::one_by_one(1, calls, settings), TOPIC_BATCH),
            _ => (Self::one_by_one(max_in_flight, calls, settings), events.batch_size.unwrap_or(1)),
        };
        Self {
            dependency: Dependency::Target(name.into()),
            service: name.into(),
            limits: Limits { entries: events.batch_size.unwrap_or(most).min(most), ..policy.limits },
            linger: Some(Duration::from_millis(events.batch_size.map_or(0, |_| events.batch_timeout))),
            most_rounds: -1,
            ..policy
        }
    }

    fn one_by_one(max_in_flight: usize, calls: CallSettings, settings: &Settings) -> Self {
        Self {
            dependency: Dependency::Broker,
            service: String::new(),
            kind: None,
            limits: Limits { entries: 1, bytes: usize::MAX },
            linger: None,
            max_in_flight,
            bytes_in_flight: settings.max_buffered_bytes / 2,
            calls,
            patience: Patience::Endless,
            most_rounds: -1,
            round_pause: Duration::from_millis(settings.negative_ack_redelivery_delay_ms),
        }
    }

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
