//! What is wrong with one setting, and the fix.

use std::fmt;

use serde::Serialize;

#[derive(Debug, PartialEq)]
pub struct Fault {
    pub key: String,
    text: String,
}

impl Fault {
    pub fn new(key: &str, text: impl fmt::Display) -> Self {
        Self { key: key.into(), text: text.to_string() }
    }

    /// Shows the value, as JSON.
    pub fn of(key: &str, value: impl Serialize, fix: impl fmt::Display) -> Self {
        Self::new(key, format_args!("is {}: {fix}", serde_json::json!(value)))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.key.escape_debug(), self.text)
    }
}
