//! Text that is never printed.

use std::{fmt, fs, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::tls::from_file;

#[derive(Clone, Deserialize, JsonSchema)]
#[schemars(extend("writeOnly" = true))]
pub struct Secret(String);

/// The path of `file:///a` or `file:/a`.
pub fn file_of(text: &str) -> Option<&Path> {
    text.strip_prefix("file://").or(text.strip_prefix("file:").filter(|path| path.starts_with('/'))).map(Path::new)
}

impl Secret {
    pub fn as_typed(&self) -> &str {
        &self.0
    }

    /// The text, or what the file that it names holds now.
    pub fn read(&self) -> Result<String, String> {
        file_of(&self.0).map_or_else(|| Ok(self.0.clone()), read_file)
    }
}

/// Less what an editor puts around it.
pub fn read_file(file: &Path) -> Result<String, String> {
    Ok(from_file(file, |file| fs::read_to_string(file))?.trim_start_matches('\u{feff}').trim().into())
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}
