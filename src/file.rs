//! The files that settings name.

use std::{error::Error, fs, path::Path};

/// The path of `file:///a` or `file:/a`.
pub fn path_of_url(text: &str) -> Option<&Path> {
    text.strip_prefix("file://").or(text.strip_prefix("file:").filter(|path| path.starts_with('/'))).map(Path::new)
}

/// The error names the file.
pub fn read<T, E: Error>(path: &Path, read: impl FnOnce(&Path) -> Result<T, E>) -> Result<T, String> {
    read(path).map_err(|error| format!("{path:?} cannot be read: {error}"))
}

/// Less what an editor puts around it.
pub fn text(path: &Path) -> Result<String, String> {
    Ok(read(path, |path| fs::read_to_string(path))?.trim_start_matches('\u{feff}').trim().into())
}
