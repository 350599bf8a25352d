//! `test-pattern`: whether an event matches a pattern.

use std::{fs, io, path::Path};

use bumpalo::Bump;

use super::{Error, say};
use crate::{
    json::{self, Kind, Node},
    pattern::Pattern,
    yaml,
};

pub fn test_pattern(pattern_file: &Path, event_file: &Path) -> Result<(), Error> {
    let pattern = read("--pattern", pattern_file, |text| {
        // Text that starts as JSON gets JSON's verdicts, as from EventBridge.
        if text.trim_start_matches('\u{feff}').trim_start().starts_with(['{', '[']) {
            return text.parse::<Pattern>();
        }
        yaml::to_json(&yaml::parse(text).map_err(|error| error.to_string())?).parse()
    })?;
    let matches = read("--event", event_file, |text| {
        let arena = Bump::new();
        let event = Node::new(&arena, json::validate(text).map_err(|error| format!("it is not JSON: {error}"))?);
        (event.kind() == Kind::Object).then(|| pattern.matches(event)).ok_or("write one JSON object".into())
    })?;
    say(if matches { "match" } else { "no match" })?;
    if matches { Ok(()) } else { Err(Error::Negative) }
}

fn read<T>(flag: &str, file: &Path, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Error> {
    let text = if file == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(file) };
    let parsed = text.map_err(|error| format!("it cannot be read: {error}")).and_then(|text| parse(&text));
    parsed.map_err(|why| Error::Usage(format!("{flag} is {file:?}: {why}")))
}
