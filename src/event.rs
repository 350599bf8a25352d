//! An event that is ready for a bus.

use std::{fmt, sync::Arc};

use chrono::{DateTime, Utc};

pub const LONGEST_DETAIL_TYPE: usize = 128;
pub const LONGEST_RESOURCE: usize = 2048;

/// One of the ways that a message takes. What is unset stands for all, and without routes nothing is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leg {
    pub route: Option<Arc<str>>,
    pub target: Option<Arc<str>>,
    /// Its place in a batch of CloudEvents.
    pub event: Option<usize>,
}

impl Leg {
    pub fn covers(&self, other: &Self) -> bool {
        (self.route.is_none() || self.route == other.route)
            && (self.target.is_none() || self.target == other.target)
            && (self.event.is_none() || self.event == other.event)
    }
}

impl fmt::Display for Leg {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "route")?;
        self.route.iter().try_for_each(|route| write!(formatter, " {route}"))?;
        self.target.iter().try_for_each(|target| write!(formatter, " to {target}"))?;
        self.event.iter().try_for_each(|event| write!(formatter, " for event {event} of a batch"))
    }
}

#[derive(Debug, Default)]
pub struct Event {
    pub source: Arc<str>,
    pub detail_type: Arc<str>,
    pub time: DateTime<Utc>,
    pub resource: Option<Arc<str>>,
    /// A JSON object.
    pub detail: String,
    /// On a v2 bus it tells a repeat. On Alibaba Cloud it is the CloudEvent's.
    pub id: Option<String>,
    /// The events that a v2 bus keeps in order.
    pub group: Option<String>,
    pub trace_header: Option<String>,
}
