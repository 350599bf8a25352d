//! Parsing YAML, and converting it to JSON text that keeps its letter case, its nulls and the digits of its numbers.

use std::{borrow::Cow, collections::HashMap};

use regex::{Captures, Regex};
pub use yaml_rust2::Yaml;
use yaml_rust2::{Event, ScanError, YamlLoader, parser::Parser, yaml::Hash};

use crate::{
    io::file::BYTE_ORDER_MARK,
    json::{self, Writer},
    model::limits::MIB,
};

/// The most levels of nesting in a document. It bounds the loader's recursion, far above what settings need.
const DEEPEST: usize = 200;
/// The most memory, in MiB, that the copies for a document's aliases may take.
const MOST_COPIED_MIB: usize = 64;

/// The reason why a text cannot be loaded. Each message follows the name of the file or variable that held the text.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not YAML or JSON: {0}")]
    Syntax(#[from] ScanError),
    #[error("it holds several YAML documents: keep one")]
    SeveralDocuments,
    #[error("it nests deeper than {DEEPEST} levels")]
    TooDeep,
    #[error("it has a list or a mapping as a key, within another such key")]
    NestedKeys,
    #[error("its aliases stand for more than {MOST_COPIED_MIB} MiB of copies")]
    AliasesTooLarge,
}

/// Parses one YAML or JSON document. A text with no document gives `Yaml::Null`.
pub fn parse(text: &str) -> Result<Yaml, Error> {
    // JSON is YAML too, so one parser reads both. Each needs its own preparation for that parser.
    let text = match json::validate(text) {
        Ok(json) => without_surrogates(json),
        Err(_) => text.trim_start_matches(BYTE_ORDER_MARK).into(),
    };
    check_limits(&text)?;
    let mut documents = YamlLoader::load_from_str(&text)?;
    // An empty document, as after a final `---`, does not count as a second document.
    documents.retain(|document| !matches!(document, Yaml::Null | Yaml::BadValue));
    if documents.iter().any(|document| has_nested_keys(document, false)) {
        return Err(Error::NestedKeys);
    }
    if documents.len() > 1 { Err(Error::SeveralDocuments) } else { Ok(documents.pop().unwrap_or(Yaml::Null)) }
}

/// Fails if the text nests too deeply, or if its aliases would take too much memory. The loader recurses for each
/// level and makes a copy for each alias, so a short text could otherwise use up the stack or the memory.
fn check_limits(text: &str) -> Result<(), Error> {
    /// A sequence or a mapping whose end has not been read yet.
    struct OpenCollection {
        /// The parser's id for the collection's anchor (`&name`), or 0 if it has none.
        anchor: usize,
        /// The estimate of memory when the collection began.
        bytes_before: usize,
    }

    let mut parser = Parser::new_from_str(text);
    let mut open = Vec::new();
    // The memory of each anchored value. Each alias (`*name`) of that value costs as much again.
    let mut bytes_by_anchor = HashMap::new();
    // The memory of all values so far, and the part of that memory which the copies take.
    let mut bytes = 0;
    let mut copied_bytes = 0;
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push(OpenCollection { anchor, bytes_before: bytes });
            }
            Event::SequenceEnd | Event::MappingEnd => {
                if let Some(collection) = open.pop() {
                    bytes_by_anchor.insert(collection.anchor, bytes - collection.bytes_before);
                }
            }
            Event::Scalar(text, _, anchor, _) => {
                bytes_by_anchor.insert(anchor, text.len());
                bytes += text.len();
            }
            Event::Alias(anchor) => {
                let copy = bytes_by_anchor.get(&anchor).unwrap_or(&0);
                bytes += copy;
                copied_bytes += copy;
            }
            _ => {}
        }
        // Every parser event is counted as one node, which errs on the high side.
        bytes += size_of::<Yaml>();
        if open.len() > DEEPEST {
            return Err(Error::TooDeep);
        }
        if copied_bytes > MOST_COPIED_MIB * MIB {
            return Err(Error::AliasesTooLarge);
        }
    }
}

/// Tells whether a key that is a list or a mapping holds another such key. In JSON each of these keys is a string, so
/// each level would double the backslashes of the level within it.
fn has_nested_keys(value: &Yaml, is_in_key: bool) -> bool {
    match value {
        Yaml::Array(items) => items.iter().any(|item| has_nested_keys(item, is_in_key)),
        Yaml::Hash(members) => members.iter().any(|(key, member)| {
            let is_collection = key.is_array() || key.is_hash();
            (is_collection && is_in_key) || has_nested_keys(key, true) || has_nested_keys(member, is_in_key)
        }),
        _ => false,
    }
}

/// Replaces each escaped surrogate pair in JSON text, such as `\ud83d\ude00`, with its character. The YAML parser
/// refuses such pairs.
fn without_surrogates(json: &str) -> Cow<'_, str> {
    // An escaped backslash is matched too, so that its second half is not taken for the start of a pair.
    let escapes = Regex::new(r"\\\\|\\u[dD][89abAB]..\\u....").expect("the expression is valid");
    escapes.replace_all(json, |found: &Captures<'_>| {
        let escape = &found[0];
        match serde_json::from_str::<char>(&format!("\"{escape}\"")) {
            Ok(character) if character != '\\' => character.to_string(),
            // An escaped backslash, or two escapes that are not a valid pair, stay as they were written.
            _ => escape.to_owned(),
        }
    })
}

/// Returns a YAML value as JSON text. A key that is not a string becomes one.
pub fn to_json(value: &Yaml) -> String {
    let mut json = Writer::with_capacity(256);
    write(value, &mut json);
    json.finish()
}

/// Appends a YAML value to `json`.
fn write(value: &Yaml, json: &mut Writer) {
    match value {
        Yaml::Hash(members) => {
            json.raw("{");
            for (key, member) in merged_members(members) {
                match key.as_str() {
                    Some(key) => json.key(key),
                    None => json.key(&to_json(key)),
                }
                write(member, json);
            }
            json.raw("}");
        }
        Yaml::Array(items) => {
            json.raw("[");
            for item in items {
                json.comma_if_needed();
                write(item, json);
            }
            json.raw("]");
        }
        Yaml::String(text) => json.value(text),
        Yaml::Integer(number) => json.value(number),
        Yaml::Boolean(truth) => json.value(truth),
        // Copying the digits keeps `1.10` and very long numbers exact.
        Yaml::Real(digits) if json::validate(digits).is_ok() => json.raw(digits),
        // JSON lacks some of YAML's spellings, such as `.5` and `.inf`, so these go through a float.
        Yaml::Real(_) => json.float(value.as_f64().unwrap_or(f64::NAN)),
        // The loader has already replaced each alias. `BadValue` is a value that it could not read.
        Yaml::Null | Yaml::Alias(_) | Yaml::BadValue => json.raw("null"),
    }
}

/// Returns a mapping's own members, followed by those that YAML's merge key `<<` brings in. If a key occurs twice, the
/// first member counts.
pub fn merged_members(mapping: &Hash) -> Vec<(&Yaml, &Yaml)> {
    let (merge_keys, mut members): (Vec<_>, Vec<_>) = mapping.iter().partition(|(key, _)| key.as_str() == Some("<<"));
    for (_, merged) in merge_keys {
        // A merge key's value is one mapping, or a list of mappings.
        let bases = merged.as_vec().map_or(std::slice::from_ref(merged), Vec::as_slice);
        for (key, value) in bases.iter().filter_map(Yaml::as_hash).flat_map(merged_members) {
            if members.iter().all(|(existing, _)| *existing != key) {
                members.push((key, value));
            }
        }
    }
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_dots_nulls_digits_and_merged_keys_carry_over() {
        let text = "a.B: &base {x: [1.10, 12345678901234567890123, .5, ~], 2: no}\nc: {<<: *base, x: '1'}";
        let json = r#"{"a.B":{"x":[1.10,12345678901234567890123,0.5,null],"2":"no"},"c":{"x":"1","2":"no"}}"#;
        assert_eq!(to_json(&parse(text).unwrap()), json);
    }

    #[test]
    fn a_short_file_cannot_use_up_the_stack_or_the_memory() {
        let doubling = (1..40).map(|level| format!("- &a{level} [*a{0}, *a{0}]\n", level - 1));
        assert!(matches!(parse(&format!("- &a0 x\n{}", doubling.collect::<String>())), Err(Error::AliasesTooLarge)));
        assert!(matches!(parse(&"- ".repeat(100_000)), Err(Error::TooDeep)));
        assert!(parse(&"- ".repeat(DEEPEST)).is_ok());
        assert!(matches!(parse(&format!("{}a{}", "{? ".repeat(40), ": 1}".repeat(40))), Err(Error::NestedKeys)));
        assert_eq!(to_json(&parse("a: {{ b }}").unwrap()), r#"{"a":{"{\"b\":null}":null}}"#);
    }

    #[test]
    fn a_long_file_without_aliases_is_read_whole() {
        let items = MOST_COPIED_MIB * MIB / size_of::<Yaml>() + 1;
        assert_eq!(parse(&"- 1\n".repeat(items)).unwrap().as_vec().unwrap().len(), items);
    }

    #[test]
    fn json_with_escapes_for_all_but_ascii_reads_as_it_does_without() {
        let escaped = r#"{"\u00e9":"\ud83d\ude00 \uD83D\uDE00 \\ud83d\\ude00"}"#;
        assert_eq!(to_json(&parse(escaped).unwrap()), r#"{"é":"😀 😀 \\ud83d\\ude00"}"#);
    }
}
