//! An event that is ready for a bus.

use std::sync::Arc;

use chrono::{DateTime, Utc};

pub const LONGEST_SOURCE: usize = 256;
pub const LONGEST_DETAIL_TYPE: usize = 128;
pub const LONGEST_RESOURCE: usize = 2048;

pub fn fits_detail_type(text: &str) -> bool {
    text.chars().count() <= LONGEST_DETAIL_TYPE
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
