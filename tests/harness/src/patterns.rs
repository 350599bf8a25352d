//! Random patterns and events, over so few names and values that they often match.

use fastrand::Rng;
use serde_json::{Map, Value, json};

const NAMES: [&str; 3] = ["a", "b", "c"];
const TEXTS: [&str; 6] = ["ab", "abc", "Ab", "cab", "1", "10.0.0.7"];

fn scalar(random: &mut Rng) -> Value {
    match random.u8(..10) {
        0 => Value::Null,
        1 => random.bool().into(),
        2..5 => random.u8(..4).into(),
        _ => random.choice(TEXTS).into(),
    }
}

fn members(random: &mut Rng, least: usize, mut value: impl FnMut(&mut Rng) -> Value) -> Map<String, Value> {
    (0..random.usize(least..least + 2)).map(|_| (random.choice(NAMES).unwrap().into(), value(random))).collect()
}

fn value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 1 } else { 5 }) {
        0..3 => scalar(random),
        3 => (0..random.u8(..3)).map(|_| value(random, depth - 1)).collect(),
        _ => members(random, 1, |random| value(random, depth - 1)).into(),
    }
}

pub fn random_event(random: &mut Rng) -> Value {
    members(random, 3, |random| value(random, 2)).into()
}

fn item(random: &mut Rng) -> Value {
    let (text, number) = (random.choice(TEXTS).unwrap(), random.u8(..3));
    let on_text = random.choice(["prefix", "suffix", "equals-ignore-case"]).unwrap();
    match random.u8(..16) {
        0 | 1 => json!({ "exists": random.bool() }),
        2 | 3 => json!({ on_text: text }),
        4 => json!({ random.choice(["prefix", "suffix"]).unwrap(): { "equals-ignore-case": text } }),
        5 => json!({ "wildcard": random.choice(["a*", "*b", "*a*b*", "a*c"]) }),
        6 => json!({ "numeric": [random.choice(["<", "<=", "=", ">", ">="]), number] }),
        7 => json!({ "numeric": [">", number, "<=", 3] }),
        8 => json!({ "cidr": "10.0.0.0/29" }),
        9 | 10 => json!({ "anything-but": random.choice([json!(text), json!([number, 3]), json!({ on_text: text })]) }),
        _ => scalar(random),
    }
}

fn fields(random: &mut Rng, depth: u8) -> Value {
    if depth > 0 && random.u8(..8) == 0 {
        return json!({ "$or": [fields(random, depth - 1), fields(random, depth - 1)] });
    }
    let condition = |random: &mut Rng| match random.u8(..4) {
        0 if depth > 0 => fields(random, depth - 1),
        _ => (0..random.u8(1..4)).map(|_| item(random)).collect(),
    };
    members(random, 1, condition).into()
}

pub fn random_pattern(random: &mut Rng) -> Value {
    fields(random, 2)
}
