//! Finding the way through valid JSON text without rebuilding it.

use wide::u8x16;

const BLOCK: usize = 64;

/// Each of `{}[],:` outside strings, with its offset. It looks at a block at once, since patterns wait for it.
fn punctuation(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut first_is_escaped) = (0u64, 0u64);
    json.as_bytes().chunks(BLOCK).enumerate().flat_map(move |(index, chunk)| {
        let mut block = [0; BLOCK];
        block[..chunk.len()].copy_from_slice(chunk);
        let (quotes, mut backslashes) = (places(&block, b"\""), places(&block, b"\\"));

        let mut escaped = std::mem::take(&mut first_is_escaped);
        while backslashes & !escaped != 0 {
            let place = (backslashes & !escaped).trailing_zeros();
            backslashes ^= 1 << place;
            escaped |= 2 << place;
            first_is_escaped = u64::from(place == 63);
        }
        // A byte is in a string if an odd number of quotes come before it.
        let strings = [1, 2, 4, 8, 16, 32].iter().fold(quotes & !escaped, |odd, by| odd ^ (odd << by)) ^ in_string;
        in_string = (strings >> 63).wrapping_neg();

        let mut found = places(&block, b"{}[],:") & !strings;
        std::iter::from_fn(move || {
            let place = found.trailing_zeros() as usize;
            found &= found.checked_sub(1)?;
            Some((index * BLOCK + place, chunk[place]))
        })
    })
}

/// One bit for each byte that is among `wanted`.
#[inline]
fn places<const N: usize>(block: &[u8; BLOCK], wanted: &[u8; N]) -> u64 {
    block.as_chunks().0.iter().rev().fold(0, |places, &bytes| {
        let equal =
            wanted.iter().fold(u8x16::ZERO, |any, &one| any | u8x16::from_array(bytes).simd_eq(u8x16::splat(one)));
        places << 16 | u64::from(equal.to_bitmask())
    })
}

/// Passes on the name, in its quotes, and the value of each member of an object, or each item of an array with no name.
pub fn split<'a>(json: &'a str, mut part: impl FnMut(Option<&'a str>, &'a str)) {
    let (mut depth, mut start, mut name) = (0, 1, None);
    punctuation(json).for_each(|(offset, byte)| {
        if depth == 1 && !matches!(byte, b'{' | b'[') {
            let text = json[start..offset].trim_ascii();
            start = offset + 1;
            if byte == b':' {
                name = Some(text);
            } else if !text.is_empty() {
                part(name, text);
            }
        }
        depth += descent(byte);
    });
}

fn descent(byte: u8) -> isize {
    isize::from(matches!(byte, b'{' | b'[')) - isize::from(matches!(byte, b'}' | b']'))
}

/// Whether objects and arrays nest more than `limit` levels deep.
pub fn nests_deeper(json: &str, limit: usize) -> bool {
    // Counting is much quicker than scanning, and nearly always settles it.
    let openings = |bytes: &[u8]| bytes.iter().fold(0u8, |count, byte| count + u8::from(matches!(byte, b'{' | b'[')));
    if json.len() <= 2 * limit || json.as_bytes().chunks(128).map(openings).map(usize::from).sum::<usize>() <= limit {
        return false;
    }
    let mut depth = 0;
    punctuation(json).any(|(_, byte)| {
        depth += descent(byte);
        depth > limit as isize
    })
}

pub fn has_more_values(json: &str, limit: usize) -> bool {
    json.len() > 2 * limit && punctuation(json).filter(|(_, byte)| matches!(byte, b',' | b'[' | b'{')).count() > limit
}

/// The same text, less every member of an object whose value is null.
pub fn without_null_members(json: &str) -> String {
    let mut kept = String::with_capacity(json.len());
    let (mut copied, mut member_start, mut is_null) = (0, 0, false);
    punctuation(json).for_each(|(offset, byte)| {
        if byte == b':' {
            is_null = json[offset + 1..].trim_ascii_start().starts_with('n');
            return;
        }
        if std::mem::take(&mut is_null) {
            kept.push_str(&json[copied..member_start]);
            // The comma before the member goes with it. A first member has none, and takes the one after it.
            let is_first = kept.pop() == Some('{');
            kept.extend(is_first.then_some('{'));
            copied = offset + usize::from(is_first && byte == b',');
        }
        member_start = offset + 1;
    });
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
    fn any_object_is_split_into_its_members_wherever_the_blocks_fall() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let value = json!({ "x".repeat(random.usize(..70)): random_value(&mut random, 4), "\\": [] });
            let (text, mut members) = (value.to_string(), serde_json::Map::new());
            split(&text, |name, member| {
                members.insert(serde_json::from_str(name.unwrap()).unwrap(), serde_json::from_str(member).unwrap());
            });
            assert_eq!(Value::from(members), value);
        }
    }

    #[test]
    fn brackets_inside_strings_add_no_depth() {
        assert!(!nests_deeper(r#"[["[[[[\"[[[["],[],[]]"#, 2));
        assert!(nests_deeper(r#"[["\\",[]]]"#, 2));
    }
}
