//! Tests of jq programs: against the real `jq`, at the limits, and on what must stay unchanged.

use std::{
    io::Write,
    process::{Command, Stdio},
    thread,
};

use serde_json::{Value as Json, json};

use super::*;

/// Runs a program on a thread with the sink's size of stack, and returns its outputs.
fn run(program: &str, data: &str) -> Result<Vec<String>, Failure> {
    run_within(Allowance::for_data_of(data.len()).without_time_limit(), program, data)
}

fn run_within(mut allowance: Allowance, program: &str, data: &str) -> Result<Vec<String>, Failure> {
    let compiled = Program::compile(program, Some("Jefe")).unwrap_or_else(|why| panic!("{program}: {why}"));
    let work = || {
        let input = Input { data, metadata: &|| r#"{"key":"eu-17"}"#.into(), clock: || 1500 };
        compiled.run(&input, &mut allowance)
    };
    thread::scope(|scope| {
        thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, work).unwrap().join()
    })
    .unwrap()
}

/// Returns the outputs of the real `jq`, or `None` if the program fails there.
fn run_real_jq(program: &str, data: &str) -> Option<Vec<String>> {
    let mut jq = Command::new("jq");
    jq.args(["-c", &format!(". | {program}")]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = jq.spawn().expect("jq is installed");
    // jq does not read its input if the program is invalid.
    let _ = child.stdin.take().unwrap().write_all(data.as_bytes());
    let output = child.wait_with_output().unwrap();
    assert_ne!(output.status.code(), Some(3), "jq cannot compile {program}");
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect())
}

/// Returns JSON texts in one spelling, in which the order of keys still counts.
fn normalized(outputs: Vec<String>) -> Vec<String> {
    outputs.iter().map(|json| serde_json::from_str::<Json>(json).unwrap().to_string()).collect()
}

const ORDER: &str = r#"{"id": 17, "status": "PAID", "total": 250.5, "note": null, "paid": true, "at": 1700000000123,
    "customer": {"name": " Zoë O'Neil ", "email": "Zoe@Example.com", "card": "4111 1111 1111 1234"},
    "items": [{"sku": "b-2", "n": 2, "price": 100}, {"sku": "a-1", "n": 1, "price": 50.5}, {"sku": "b-2", "n": 3}],
    "tags": ["x", "y", "x"], "outbox": "{\"a\": [1, \"two\"]}", "day": "2023-11-14T22:13:20Z"}"#;

#[test]
#[ignore = "needs jq: scripts/test"]
fn each_program_of_the_table_gives_what_the_real_jq_gives() {
    let programs = include_str!("tests/programs.jq").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut differences = Vec::new();
    let mut count = 0;
    for program in programs {
        let ours = run(program, ORDER).ok().map(normalized);
        let theirs = run_real_jq(program, ORDER).map(normalized);
        if ours != theirs {
            differences.push(format!("{program}\n    ours: {ours:?}\n    jq's: {theirs:?}"));
        }
        count += 1;
    }
    assert!(differences.is_empty() && count > 150, "of {count} programs:\n{}", differences.join("\n"));
}

/// Returns a small value whose keys are `a` and `b`, so that random paths often lead somewhere.
fn random_value(random: &mut fastrand::Rng, depth: u32) -> Json {
    match random.u8(..if depth == 0 { 3 } else { 9 }) {
        0 => Json::Null,
        1 => json!(random.u8(..5)),
        2 => json!("text"),
        3 | 4 => (0..random.usize(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.usize(..4))
            .map(|_| (random.choice(["b", "a"]).unwrap(), random_value(random, depth - 1)))
            .collect(),
    }
}

#[test]
#[ignore = "needs jq: scripts/test"]
fn any_assignment_or_deletion_gives_what_the_real_jq_gives() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut successes = 0;
    for _ in 0..60 {
        let mut path = || -> String {
            let steps = [".a", ".b", ".a?", ".[0]", ".[1]?", ".[]?", ".[1:]?", "objects", "values"];
            (0..random.usize(1..4)).map(|_| random.choice(steps).unwrap()).collect::<Vec<_>>().join(" | ")
        };
        let paths = format!("(({}), ({}))", path(), path());
        let program = match random.u8(..4) {
            0 => format!("del{paths}"),
            1 => format!("{paths} = [7]"),
            2 => format!("{paths} |= [.]"),
            _ => format!("{paths} //= [7]"),
        };
        let program = format!(r#".[] | try ({program}) catch "failed""#);
        let data = (0..40).map(|_| random_value(&mut random, 3)).collect::<Json>().to_string();
        let ours = normalized(run(&program, &data).unwrap());
        let theirs = normalized(run_real_jq(&program, &data).unwrap());
        let inputs: Vec<Json> = serde_json::from_str(&data).unwrap();
        for (index, input) in inputs.iter().enumerate() {
            assert_eq!(ours[index], theirs[index], "{program} on {input}");
        }
        successes += ours.iter().filter(|output| *output != "\"failed\"").count();
    }
    assert!(successes > 1000, "{successes}");
}

#[test]
fn what_a_program_does_not_touch_keeps_its_digits_its_order_and_its_escapes() {
    let data = r#"{"z":1.10,"card":1,"big":12345678901234567890123456789012345678901234567890,"\u00e9":"\u00e9\/\ud800","y":{ "e" : 1E+2, "n":-0.0 },"c\u0061rd":2}"#;
    let expected = r#"{"z":1.10,"big":12345678901234567890123456789012345678901234567890,"\u00e9":"\u00e9\/\ud800","y":{ "e" : 1E+2, "n":-0.0 }}"#;
    assert_eq!(run("del(.card)", data).unwrap(), [expected]);
    assert_eq!(run(".", data).unwrap(), [data]);
    assert_eq!(run("[.z, (.y | tojson), 1.50]", data).unwrap(), [r#"[1.10,"{\"e\":1E+2,\"n\":-0.0}",1.50]"#]);
}

#[test]
fn long_integers_are_exact() {
    let data = r#"{"a": 18446744073709551615, "b": 18446744073709551614, "nanos": 1700000000123456789}"#;
    let outputs = run(".a == .b, .a - .b, .a + 1, .nanos % 1000, (.a | tostring), (.nanos | floor)", data);
    let expected = ["false", "1", "18446744073709551616", "789", "\"18446744073709551615\"", "1700000000123456789"];
    assert_eq!(outputs.unwrap(), expected);
}

#[test]
fn every_output_is_json() {
    assert_eq!(
        run("nan, -infinite, 007, [1e1000 * 0]", "0").unwrap(),
        ["null", "-1.7976931348623157e+308", "7", "[null]"]
    );
    for program in ["{(1): 2}", "{} | .[null] = 1", "[{key: null}] | from_entries", "1 / 0"] {
        assert_eq!(run(program, "0").unwrap_err().code, Code::TransformFailed, "{program}");
    }
}

#[test]
fn hashes_agree_with_the_published_vectors_and_leave_null_alone() {
    let abc = "\"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\"";
    assert_eq!(run("sha256", "\"abc\"").unwrap(), [abc]);
    // RFC 4231, test case 2.
    let keyed = "\"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843\"";
    assert_eq!(run("hmac", "\"what do ya want for nothing?\"").unwrap(), [keyed]);
    assert_eq!(run("(17 | sha256) == (\"17\" | sha256), (null | hmac)", "0").unwrap(), ["true", "null"]);
    assert_eq!(run("sha256", "{}").unwrap_err().code, Code::TransformFailed);
}

#[test]
fn the_metadata_and_the_clock_come_from_the_caller() {
    assert_eq!(run("$pulsar.key, {$pulsar}, now", "0").unwrap(), ["\"eu-17\"", r#"{"pulsar":{"key":"eu-17"}}"#, "1.5"]);
}

#[test]
fn an_error_is_only_in_the_quote_and_discards_the_outputs_before_it() {
    let failure = run(".[] + 1", r#"[1, "hush"]"#).unwrap_err();
    assert!(!failure.to_string().contains("hush") && failure.full_reason().ends_with("cannot calculate \"hush\" + 1"));
    assert!(run("todate", "1700000000123456").unwrap_err().full_reason().contains("not a time in seconds"));
}

#[test]
fn a_program_that_would_take_too_much_is_stopped_even_within_try() {
    let small = json!({ "n": 1u64 << 60, "text": "ab" }).to_string();
    let large = json!({ "n": 1u64 << 60, "text": "A".repeat(1 << 20), "path": vec![0; 400_000] }).to_string();
    for (program, data, reason) in [
        ("range(.n)", &small, "outputs"),
        ("[range(.n)]", &small, "steps"),
        ("last(range(.n))", &small, "steps"),
        ("until(false; .)", &small, "steps"),
        ("def f: f; f", &small, "steps"),
        (".n as $n | [1, 2] | sort_by(range($n))", &small, "steps"),
        (".text * .n", &small, "a string"),
        (".text | until(false; . + .)", &small, "a string"),
        (".n as $n | [] | .[$n] = 1", &small, "memory"),
        ("reduce range(100) as $_ (1; [., .])", &small, "steps"),
        ("reduce range(100) as $_ (1; [., .]) | . == .", &small, "steps"),
        ("def f: [f]; f", &large, "deeply"),
        ("del(recurse(.next))", &large, "deeply"),
        (".path as $path | null | path(getpath($path))", &large, "deeply"),
        (".path as $path | null | setpath($path; 1)", &large, "deeply"),
        ("[range(100) as $i | .text + \"\\($i)\"]", &large, "memory"),
        ("range(100) as $_ | .text", &large, "bytes of outputs"),
    ] {
        let failure = run(&format!("try ({program}) catch 0"), data).unwrap_err();
        assert!(failure.code == Code::TransformLimit && failure.reason.contains(reason), "{program}: {failure}");
    }
}

#[test]
fn a_program_that_would_take_too_long_is_stopped_even_within_try() {
    let text = json!("A".repeat(1 << 20)).to_string();
    let program = r#"try gsub(".*[^A-Z]|[A-Z]"; "") catch 0"#;
    let failure = run_within(Allowance::for_data_of(text.len()), program, &text).unwrap_err();
    assert!(failure.code == Code::TransformLimit && failure.reason.contains("processor time"), "{failure}");
}

#[test]
fn a_value_that_is_nested_too_deeply_for_a_recursive_drop_is_dropped() {
    meter::run(&mut Allowance::for_data_of(usize::from(u16::MAX) * 100).without_time_limit(), || {
        let mut value = Value::Null;
        for _ in 0..200_000 {
            value = Value::from_iter([value]);
        }
        assert_eq!(value.type_name(), "array");
    })
    .unwrap();
}

#[test]
fn building_a_large_value_piece_by_piece_takes_linear_work() {
    let data = (0..5000).map(|id| json!({ "id": id.to_string(), "group": "all" })).collect::<Json>().to_string();
    for program in [
        "reduce .[] as $row ({}; .[$row.id] = $row)",
        "reduce .[] as $row ({}; .[$row.group] += [$row]) | .all",
        "reduce .[] as $row ([]; . + [$row])",
        "map({key: .id, value: 1}) | from_entries",
        "map(.id) | join(\",\") | split(\",\")",
        "walk(if type == \"object\" then del(.group) else . end)",
        ".[].id |= sha256",
    ] {
        assert_eq!(run(&format!("{program} | length"), &data), Ok(vec!["5000".into()]), "{program}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    let deep = "[".repeat(30_000);
    for (program, error) in [
        (".a |\n  | .b", "line 2, column 3, at `| .b`: expected term"),
        ("{é: 1}", "line 1, column 2"),
        ("select(.a", "line 1, column 10, at the end: expected closing parenthesis"),
        (".a | lowercase", "line 1, column 6, at `lowercase`: lowercase/0 is not defined"),
        ("@base32", "@base32/0 is not defined"),
        ("$key", "$key is not defined. The message's metadata is in $pulsar"),
        (".a |= hmac", "line 1, column 7, at `hmac`: hmac needs a secret: set hashKey"),
        ("test(.pattern)", "write a regular expression as a plain string"),
        ("gsub(\"(\"; \"\")", "the regular expression is invalid: unclosed group"),
        ("test(\"a\"; \"q\")", "q is not a flag"),
        ("strftime(.format)", "write a time's format as a plain string"),
        ("def f(g): f(g | .); f(.)", "column 11, at `f(g | .); f(.)`: a function that takes a filter may not call"),
        ("import \"a\" as a; .", "line 1"),
        ("# only a comment", "expected term"),
        (&deep, "expected closing bracket"),
        (&" ".repeat(70_000), "more than 65536 bytes"),
    ] {
        let why = Program::compile(program, None).err().unwrap_or_default();
        assert!(why.contains(error), "{why:?} should mention {error:?}");
    }
    for name in ["env", "$ENV", "input", "inputs", "debug", "stderr", "halt", "halt_error(1)", "localtime", "jn(1; 2)"]
    {
        assert!(Program::compile(name, None).is_err_and(|why| why.contains("is not available")), "{name}");
    }
}

#[test]
fn any_damage_to_a_program_ends_in_an_error_or_in_json() {
    let programs: Vec<&str> = include_str!("tests/programs.jq").lines().filter(|line| !line.starts_with('#')).collect();
    let mut random = fastrand::Rng::with_seed(2);
    let mut outputs = 0;
    for _ in 0..std::env::var("CASES").map_or(300, |cases| cases.parse().unwrap()) {
        let [first, second] = [(); 2].map(|()| *random.choice(&programs).unwrap());
        let operator = random.choice(["|", ",", "+", "-", "*", "/", "%", "//", "|=", "=", "<"]).unwrap();
        let mut program = format!("({first}) {operator} ({second})");
        if random.u8(..4) == 0 {
            program.remove(program.floor_char_boundary(random.usize(..program.len())));
        }
        if Program::compile(&program, None).is_err() {
            continue;
        }
        match run(&program, ORDER) {
            Ok(texts) => outputs += normalized(texts).len(),
            Err(failure) => assert!(!failure.reason.contains("fault of the sink"), "{program}"),
        }
    }
    assert!(outputs > 50, "{outputs}");
}
