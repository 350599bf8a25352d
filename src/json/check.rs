//! Telling that text is JSON. Every payload waits for this, and `serde_json` takes a third longer over it.

use wide::u8x16;

/// `false` also for JSON of more than 63 levels.
pub fn is_plainly_valid(text: &str) -> bool {
    skip_value(text.as_bytes()).is_some_and(|rest| skip_space(rest).is_empty())
}

fn skip_value(mut rest: &[u8]) -> Option<&[u8]> {
    // Below a leading 1, a bit for each open level: 1 for an object, 0 for an array.
    let mut levels = 1u64;
    loop {
        rest = match skip_space(rest) {
            [b'"', rest @ ..] => skip_string(rest)?,
            [b't', b'r', b'u', b'e', rest @ ..] | [b'f', b'a', b'l', b's', b'e', rest @ ..] => rest,
            [b'n', b'u', b'l', b'l', rest @ ..] => rest,
            [open @ (b'{' | b'['), inner @ ..] => match (open, skip_space(inner)) {
                (b'{', [b'}', rest @ ..]) | (b'[', [b']', rest @ ..]) => rest,
                (_, inner) => {
                    levels = levels.checked_mul(2)? | u64::from(*open == b'{');
                    rest = if *open == b'{' { skip_key(inner)? } else { inner };
                    continue;
                }
            },
            number => skip_number(number)?,
        };
        rest = loop {
            match (levels, levels & 1, skip_space(rest)) {
                (1, _, rest) => return Some(rest),
                (_, 1, [b',', rest @ ..]) => break skip_key(rest)?,
                (_, 0, [b',', rest @ ..]) => break rest,
                (_, 1, [b'}', after @ ..]) | (_, 0, [b']', after @ ..]) => (levels, rest) = (levels >> 1, after),
                _ => return None,
            }
        };
    }
}

#[inline(always)]
fn skip_space(mut rest: &[u8]) -> &[u8] {
    while let [byte, after @ ..] = rest
        && *byte <= b' '
        && matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
    {
        rest = after;
    }
    rest
}

#[inline(always)]
fn skip_key(rest: &[u8]) -> Option<&[u8]> {
    let name = skip_space(rest).strip_prefix(b"\"")?;
    // Keys are mostly small letters, and repeat, so the processor guesses their ends faster than it could find them.
    match &name[name.iter().take_while(|&&byte| byte > b'\\').count()..] {
        [b'"', b':', rest @ ..] => Some(rest),
        rest => skip_space(skip_string(rest)?).strip_prefix(b":"),
    }
}

#[inline(always)]
fn skip_string(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        if let Some(&block) = rest.first_chunk() {
            let bytes = u8x16::from_array(block);
            let is = |byte| bytes.simd_eq(u8x16::splat(byte));
            let special = is(b'"') | is(b'\\') | bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
            rest = &rest[(special.to_bitmask() | 1 << 15).trailing_zeros() as usize..];
        }
        rest = match rest {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => rest,
            [b'\\', b'u', rest @ ..] => {
                rest.split_first_chunk::<4>().filter(|(hex, _)| hex.iter().all(u8::is_ascii_hexdigit))?.1
            }
            [] | [b'\\' | ..0x20, ..] => return None,
            [_, rest @ ..] => rest,
        };
    }
}

#[inline(always)]
fn skip_number(rest: &[u8]) -> Option<&[u8]> {
    fn digits(rest: &[u8]) -> Option<&[u8]> {
        let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &rest[count..])
    }
    let rest = rest.strip_prefix(b"-").unwrap_or(rest);
    let rest = rest.strip_prefix(b"0").or_else(|| digits(rest))?;
    match rest.strip_prefix(b".").map_or(Some(rest), digits)? {
        [b'e' | b'E', b'+' | b'-', rest @ ..] | [b'e' | b'E', rest @ ..] => digits(rest),
        rest => Some(rest),
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[test]
    fn it_agrees_with_serde_json_on_any_damage_to_a_document() {
        let whole = r#" {"a": [0, -1.50e+3, 2E7, true, false, null, {}, [ ]], "a longer key é\"\\\/\n\u00e9": {"b": [["\ud800"]]}} "#;
        let pieces: Vec<_> = "{}[],:\"\\0123eE+-.utfn/ \n\u{c}\u{0}\u{1f}\u{7f}é".chars().collect();
        let (mut random, mut valid) = (fastrand::Rng::with_seed(9), 0);
        for _ in 0..60_000 {
            let mut text: Vec<_> = whole.chars().collect();
            for _ in 0..random.u8(..3) {
                let start = random.usize(..text.len().max(1)).min(text.len());
                let end = text.len().min(start + random.choice([0, 1, 1, 5, 200]).unwrap());
                text.splice(start..end, random.choice(&pieces).copied().filter(|_| random.bool()));
            }
            let text: String = text.into_iter().collect();
            assert_eq!(is_plainly_valid(&text), serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{text}");
            valid += usize::from(is_plainly_valid(&text));
        }
        assert!((20_000..40_000).contains(&valid) && !is_plainly_valid(&("[".repeat(65) + &"]".repeat(65))));
    }
}
