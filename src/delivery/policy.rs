//! The rules by which one destination is called: how large its calls are, how many run at once, and how it is retried.

use std::time::Duration;

use super::{
    bus_check::{BusCheck, QUIET_CHECK_INTERVAL},
    in_flight::Ceiling,
};
use crate::{
    observe::Dependency,
    plan::{CallLimits, Destination, OwnEventsSubscription, Recipient, Target},
    settings::{CallSettings, Settings},
};

/// The most own events (the daemon's reports about itself) in one write to a topic.
const EVENTS_PER_TOPIC_WRITE: usize = 1000;
/// How long an event may wait for others to share its call, if `batchMaxTimeMs` is unset.
const DEFAULT_LINGER_MS: i64 = 10;
/// The time between checks of a bus that takes the daemon's own events. No ack waits for these checks. They are
/// therefore rare, which leaves the account's quota to the checks that acks do wait for.
const OWN_EVENTS_CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// How long a drain waits for blocked events. A block needs an operator, so it rarely ends in a drain. But an event is
/// parked once it has been stuck for five seconds, and its message can then be acked, which prevents duplicates.
const WAIT_FOR_BLOCKED_IN_DRAIN: Duration = Duration::from_secs(6);

/// Whether a delivery may wait for as long as it takes.
#[derive(Clone, Copy, PartialEq)]
pub enum RunMode {
    /// The daemon waits until a destination works again.
    Daemon,
    /// A command such as `replay` must end. It gives up on an event that is blocked, or has used up `maxRetryCount`.
    OneShot,
}

/// The rules of one delivery, with every default filled in.
pub struct Policy {
    /// The destination as metrics and own events name it.
    pub dependency: Dependency,
    /// The destination's name in the log and in `/readyz`.
    pub(super) display_name: String,
    /// When the destination is asked whether its bus exists.
    pub(super) bus_check: BusCheck,
    /// The time between checks of the bus at low rates.
    pub(super) quiet_check_interval: Duration,
    /// The most events and the most bytes in one call.
    pub(super) limits: CallLimits,
    /// How long an event waits for others to share its call. With `None`, it waits until the call is full.
    pub(super) linger: Option<Duration>,
    /// Whether an event skips `linger` while the load is light.
    pub(super) sends_at_once_under_light_load: bool,
    /// Whether a call may hold only one event of an ordered partition or key.
    pub(super) sends_ordered_events_singly: bool,
    /// Whether the events in one call must have different ids.
    pub(super) needs_distinct_ids: bool,
    /// The most calls in flight.
    pub(super) max_in_flight: Ceiling,
    /// No call starts while this many bytes are in flight, since each request holds a copy of its events in memory. The
    /// limit is half of `maxBufferedBytes`. With less, sending what is in memory at shutdown would take several round
    /// trips.
    pub(super) bytes_in_flight: usize,
    /// The settings for retries and for the rate of calls.
    pub(super) calls: CallSettings,
    /// Whether stuck events are parked when they fill their partition's share, even if no later event has got through.
    /// A few events that wait for a bucket can fill a share, and the small events behind them would never be read.
    pub(super) parks_to_make_room: bool,
    pub(super) run_mode: RunMode,
    /// How long after its last new event a draining delivery still waits for blocked events. With `None`, it waits
    /// until it is abandoned.
    pub(super) wait_for_blocked_in_drain: Option<Duration>,
    /// How many series of `maxRetryCount` retries may follow the first series. A negative number means no limit.
    pub(super) most_further_series: i64,
    /// The pause between two series of retries.
    pub(super) series_pause: Duration,
}

impl Policy {
    /// Returns the policy for a destination of the routes.
    pub fn new(destination: &Destination, settings: &Settings, run_mode: RunMode) -> Self {
        let base = Self::base(destination.into(), destination.to_string(), settings);
        let policy = match destination {
            Destination::Target(target) => base.calling_bus(target),
            Destination::Bucket(bucket) => {
                let calls = CallSettings { max_calls_per_second: None, ..bucket.target.settings.calls };
                Self { max_in_flight: Ceiling::Fixed(bucket.max_in_flight), calls, parks_to_make_room: true, ..base }
            }
            Destination::Enrichment(enrichment) => {
                let webhook = &enrichment.settings.webhook;
                Self { max_in_flight: Ceiling::Fixed(webhook.max_in_flight), calls: webhook.calls, ..base }
            }
        };
        let most_further_series = match run_mode {
            RunMode::Daemon => settings.max_message_retries,
            RunMode::OneShot => 0,
        };
        let wait_for_blocked_in_drain = (run_mode == RunMode::Daemon).then_some(WAIT_FOR_BLOCKED_IN_DRAIN);
        Self { run_mode, most_further_series, wait_for_blocked_in_drain, ..policy }
    }

    /// Returns the policy for the recipient of a subscription to the daemon's own events.
    pub fn for_own_events(subscription: &OwnEventsSubscription, settings: &Settings) -> Self {
        let key = &subscription.key;
        let base = Self::base(Dependency::Target(key.as_str().into()), key.clone(), settings);
        let batch_size = subscription.settings.batch_size;
        let (policy, most_events) = match &subscription.recipient {
            Recipient::Target(target) => (base.calling_bus(target), target.service.call_limits.events),
            // The base policy makes one call at a time, which keeps the events in order.
            Recipient::Topic(_) => {
                (Self { calls: subscription.settings.to.webhook.calls, ..base }, EVENTS_PER_TOPIC_WRITE)
            }
            Recipient::Webhook { settings: webhook, .. } => (
                Self { max_in_flight: Ceiling::Fixed(webhook.max_in_flight), calls: webhook.calls, ..base },
                batch_size.unwrap_or(1),
            ),
        };
        // With no batch size set, an event does not wait for others to share its call.
        let linger_ms = if batch_size.is_some() { subscription.settings.batch_timeout } else { 0 };
        Self {
            limits: CallLimits { events: batch_size.unwrap_or(most_events).min(most_events), ..policy.limits },
            linger: Some(Duration::from_millis(linger_ms)),
            sends_at_once_under_light_load: false,
            quiet_check_interval: OWN_EVENTS_CHECK_INTERVAL,
            ..policy
        }
    }

    /// Returns the policy that the others start from: one event in one call at a time, retried without limit.
    fn base(dependency: Dependency, display_name: String, settings: &Settings) -> Self {
        Self {
            dependency,
            display_name,
            bus_check: BusCheck::AtStart,
            quiet_check_interval: QUIET_CHECK_INTERVAL,
            limits: CallLimits { events: 1, bytes: usize::MAX },
            linger: None,
            sends_at_once_under_light_load: false,
            sends_ordered_events_singly: false,
            needs_distinct_ids: false,
            max_in_flight: Ceiling::Fixed(1),
            bytes_in_flight: settings.max_buffered_bytes / 2,
            calls: CallSettings::default(),
            parks_to_make_room: false,
            run_mode: RunMode::Daemon,
            wait_for_blocked_in_drain: None,
            most_further_series: -1,
            series_pause: Duration::from_millis(settings.negative_ack_redelivery_delay_ms),
        }
    }

    /// Adds what a target's settings and its service say about calls.
    fn calling_bus(self, target: &Target) -> Self {
        let Target { service, settings, .. } = target;
        // As in the Java sink, a batch setting of 0 or less is off.
        let if_positive = |setting: i64| usize::try_from(setting).ok().filter(|&value| value > 0);
        let capped = |setting: i64, limit: usize| if_positive(setting).map_or(limit, |value| value.min(limit));
        let linger_ms = settings.batch_max_time_ms.unwrap_or(DEFAULT_LINGER_MS);
        Self {
            bus_check: BusCheck::of(target),
            limits: CallLimits {
                events: capped(settings.batch_max_size, service.call_limits.events),
                bytes: capped(settings.batch_max_bytes_size, service.call_limits.bytes),
            },
            linger: if_positive(linger_ms).map(|millis| Duration::from_millis(millis as u64)),
            sends_at_once_under_light_load: settings.batch_max_time_ms.is_none(),
            sends_ordered_events_singly: service.takes_ordered_events_singly,
            needs_distinct_ids: service.answers_by_event_id,
            max_in_flight: match settings.max_in_flight {
                Some(_) => Ceiling::Fixed(target.max_in_flight),
                None => Ceiling::ByRoundTrip { most: target.max_in_flight },
            },
            calls: settings.calls,
            ..self
        }
    }
}
