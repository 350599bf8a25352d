//! Writing JSON text, and scanning valid JSON text without rebuilding it.

mod node;

use std::{fmt::Display, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Serialize, de::IgnoredAny};

pub use self::node::{Kind, Node, Part};

/// The text as it is, less any byte-order mark and white space around it, if it is JSON.
pub fn validate(text: &str) -> Result<&str, serde_json::Error> {
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str::<IgnoredAny>(text).map(|_| text.trim_ascii())
}

/// JSON text under construction. The caller supplies the structure; values are escaped here.
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Appends text that is JSON already.
    #[inline]
    pub fn raw(&mut self, json: &str) {
        self.0.extend_from_slice(json.as_bytes());
    }

    #[inline]
    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.0, value).expect("plain values serialize");
    }

    /// Appends, in quotes, text that needs no escaping.
    pub fn quoted(&mut self, plain: impl Display) {
        write!(self.0, "\"{plain}\"").expect("a vector takes any write");
    }

    pub fn base64(&mut self, bytes: &[u8]) {
        self.quoted(BASE64_STANDARD.encode(bytes));
    }

    /// The shortest form that reads back as the same `f32` or `f64`. JSON has no number for NaN and the infinities.
    pub fn float(&mut self, number: impl Serialize + Into<f64> + Copy) {
        match number.into() {
            f64::INFINITY => self.quoted("Infinity"),
            f64::NEG_INFINITY => self.quoted("-Infinity"),
            wide if wide.is_nan() => self.quoted("NaN"),
            _ => self.value(&number),
        }
    }

    /// Starts a member or an item, with a comma unless it is the first.
    #[inline]
    pub fn separate(&mut self) {
        if !matches!(self.0.last(), Some(b'{' | b'[')) {
            self.0.push(b',');
        }
    }

    pub fn key(&mut self, name: &str) {
        self.separate();
        self.value(name);
        self.raw(":");
    }

    pub fn finish(self) -> String {
        String::from_utf8(self.0).expect("only text was written")
    }
}

/// `"name":`, for a key that is written many times.
pub fn label(name: &str) -> String {
    quote(name) + ":"
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The bytes outside strings, and each string's opening quote, with their offsets.
fn structure(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut bytes = json.bytes().enumerate();
    std::iter::from_fn(move || {
        let next = bytes.next()?;
        if next.1 == b'"' {
            while let Some((_, byte)) = bytes.next().filter(|&(_, byte)| byte != b'"') {
                if byte == b'\\' {
                    bytes.next();
                }
            }
        }
        Some(next)
    })
}

/// Whether objects and arrays nest more than `limit` levels deep.
pub fn nests_deeper(json: &str, limit: usize) -> bool {
    // Counting is much quicker than scanning, and nearly always settles it.
    if json.len() <= 2 * limit || json.bytes().filter(|byte| matches!(byte, b'{' | b'[')).count() <= limit {
        return false;
    }
    let mut depth = 0;
    structure(json).any(|(_, byte)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        depth > limit
    })
}

/// The same text, less every member of an object whose value is null.
pub fn without_null_members(json: &str) -> String {
    let mut kept = String::with_capacity(json.len());
    let (mut copied, mut key_start, mut previous, mut drop_comma) = (0, 0, b' ', false);
    for (offset, byte) in structure(json).filter(|(_, byte)| !byte.is_ascii_whitespace()) {
        match byte {
            b'"' => key_start = offset,
            b'n' if previous == b':' => {
                kept.push_str(&json[copied..key_start]);
                kept.truncate(kept.trim_end().len());
                // The comma before the member goes with it. A first member has none, and takes the one after it.
                drop_comma = kept.ends_with('{');
                if !drop_comma {
                    kept.pop();
                }
                copied = offset + "null".len();
            }
            b',' | b'}' if drop_comma => {
                drop_comma = false;
                copied = offset + usize::from(byte == b',');
            }
            _ => {}
        }
        previous = byte;
    }
    kept + &json[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn random_value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let text = |random: &mut fastrand::Rng| {
            (0..random.usize(..4)).map(|_| random.choice([":null", ",", "\"", "\\", "{", "]", "é"]).unwrap()).collect()
        };
        match random.u8(..if depth == 0 { 4 } else { 8 }) {
            0 | 1 => Value::Null,
            2 => json!(random.bool()),
            3 => Value::String(text(random)),
            4 => (0..random.usize(..4)).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..random.usize(..4)).map(|_| (text(random), random_value(random, depth - 1))).collect(),
        }
    }

    fn pruned(value: Value) -> Value {
        match value {
            Value::Array(items) => items.into_iter().map(pruned).collect(),
            Value::Object(members) => {
                members.into_iter().filter(|(_, value)| !value.is_null()).map(|(k, value)| (k, pruned(value))).collect()
            }
            other => other,
        }
    }

    #[test]
    fn null_members_go_from_any_json_and_nothing_else_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let value = random_value(&mut random, 4);
            let expected = pruned(value.clone());
            assert_eq!(without_null_members(&value.to_string()), expected.to_string());
            let from_indented: Value = serde_json::from_str(&without_null_members(&format!("{value:#}"))).unwrap();
            assert_eq!(from_indented, expected);
        }
    }

    #[test]
    fn brackets_inside_strings_add_no_depth() {
        assert!(!nests_deeper(r#"[["[[[[\"[[[["],[],[]]"#, 2));
        assert!(nests_deeper(r#"[["\\",[]]]"#, 2));
    }
}
