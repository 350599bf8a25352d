//! An event that is ready for a bus.

use std::{fmt, sync::Arc};

use chrono::{DateTime, Utc};

pub const LONGEST_SOURCE: usize = 256;
pub const LONGEST_DETAIL_TYPE: usize = 128;
pub const LONGEST_RESOURCE: usize = 2048;

/// One of the ways that a message takes. What is unset stands for all, and without routes nothing is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leg {
    pub route: Option<Arc<str>>,
    pub target: Option<Arc<str>>,
}

impl Leg {
    pub fn covers(&self, other: &Self) -> bool {
        (self.route.is_none() || self.route == other.route) && (self.target.is_none() || self.target == other.target)
    }
}

impl fmt::Display for Leg {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.route.iter().try_for_each(|route| write!(formatter, "route {route}"))?;
        self.target.iter().try_for_each(|target| write!(formatter, " to {target}"))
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
}
