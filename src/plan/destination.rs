//! The destinations that events are sent to: the targets, their claim checks' buckets, and the routes' enrichments.

use std::{fmt, sync::Arc};

use super::Service;
use crate::settings::{ClaimCheckSettings, DEFAULT_TARGET, EnrichSettings, Format, Settings, TargetSettings};

/// The calls in flight that a target with no `maxInFlight` allows to its bucket, and to a bus that is near.
pub const USUAL_CALLS_IN_FLIGHT: usize = 256;
/// The calls in flight that a target with no `maxInFlight` allows to a bus that is far away.
const MOST_CALLS_IN_FLIGHT: usize = 1024;

/// The key by which the router, the queues and the clients refer to one destination of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DestinationId(pub(super) usize);

/// Something that the sink sends events to. Each destination has its own queue, and makes its own calls.
#[derive(Clone)]
pub enum Destination {
    Target(Box<Target>),
    Bucket(Box<Bucket>),
    Enrichment(Box<Enrichment>),
}

/// A bus, under its name in the settings.
#[derive(Clone)]
pub struct Target {
    pub name: Arc<str>,
    pub service: &'static Service,
    /// The format of its events, with the service's default filled in.
    pub format: Format,
    /// The most calls that it may ever have in flight, with the default filled in.
    pub max_in_flight: usize,
    pub settings: TargetSettings,
}

/// The S3 bucket in which a target's claim check stores the details of large events.
#[derive(Clone)]
pub struct Bucket {
    pub target_id: DestinationId,
    /// The target, whose region, credentials and retry settings apply to the bucket too.
    pub target: Target,
    pub settings: ClaimCheckSettings,
    /// The most objects that are being stored at once.
    pub max_in_flight: usize,
}

/// The user's own service that a route asks about each event.
#[derive(Clone)]
pub struct Enrichment {
    /// The name of the route that calls it.
    pub route: Arc<str>,
    pub settings: EnrichSettings,
}

impl Target {
    /// Returns every target of the settings, whether or not a route sends to it. The first is `default`.
    pub fn all_of(settings: &Settings) -> Vec<Self> {
        let mut targets = vec![Self::new(DEFAULT_TARGET, &settings.configs)];
        targets.extend(settings.targets.iter().map(|(name, target)| Self::new(name, target)));
        targets
    }

    fn new(name: &str, settings: &TargetSettings) -> Self {
        let service = Service::of(settings);
        let format = settings.format.unwrap_or(service.default_format);
        let max_in_flight = settings.max_in_flight.unwrap_or(MOST_CALLS_IN_FLIGHT);
        Self { name: name.into(), service, format, max_in_flight, settings: settings.clone() }
    }

    /// Returns the key of the section that holds this target's settings, for messages about them.
    pub fn settings_key(&self) -> String {
        if &*self.name == DEFAULT_TARGET { "configs".into() } else { format!("targets.{}", self.name) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "bus {}", self.settings.event_bus_name)?;
        if &*self.name != DEFAULT_TARGET {
            write!(formatter, " of target {}", self.name)?;
        }
        Ok(())
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "bucket {} for {}", self.settings.bucket, self.target)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target(target) => target.fmt(formatter),
            Self::Bucket(bucket) => bucket.fmt(formatter),
            Self::Enrichment(enrichment) => write!(formatter, "enrichment of route {}", enrichment.route),
        }
    }
}
