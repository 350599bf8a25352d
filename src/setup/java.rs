//! The keys of Pulsar IO's sink file that have no counterpart here.

use serde_json::{Map, Value};

use crate::settings::Fault;

/// They concern only the Java runtime and its consumer.
pub const UNUSED: [&str; 12] = [
    "archive",
    "autoAck",
    "className",
    "cleanupSubscription",
    "customRuntimeOptions",
    "logTopic",
    "parallelism",
    "resources",
    "runtimeFlags",
    "sinkType",
    "timeoutMs",
    "topicToSchemaProperties",
];
pub const UNUSED_IN_SPEC: [&str; 4] = ["consumerProperties", "poolMessages", "receiverQueueSize", "schemaProperties"];

const TRANSFORM: &str = "run the function by itself, and name its output topic in inputs";
const BY_SCHEMA: &str = "this sink reads each message by the schema that it was published with";

/// They change the data, so a sink that passed over them would send other events. Each has its fix.
pub const REFUSED: [(&str, &str); 5] = [
    ("transformFunction", TRANSFORM),
    ("transformFunctionClassName", TRANSFORM),
    ("transformFunctionConfig", TRANSFORM),
    ("topicToSerdeClassName", BY_SCHEMA),
    ("topicToSchemaType", BY_SCHEMA),
];
pub const REFUSED_IN_SPEC: [(&str, &str); 4] = [
    ("cryptoConfig", "this sink cannot decrypt"),
    ("messagePayloadProcessorConfig", BY_SCHEMA),
    ("schemaType", BY_SCHEMA),
    ("serdeClassName", BY_SCHEMA),
];

/// `pulsar-admin sinks get` prints every key, and most are empty.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !["", "auto", "auto_consume"].contains(&&*text.trim().to_lowercase()),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    }
}

/// Takes them out of `typed`, and returns the unused ones that were set.
pub fn sort_out(typed: &mut Map<String, Value>, faults: &mut Vec<Fault>) -> Vec<String> {
    let mut unused = Vec::new();
    let mut take = |section: &mut Map<_, _>, prefix: &str, passed_over: &[&str], refused: &[(&str, &str)]| {
        let mut was_set = |key: &str| section.shift_remove(key).is_some_and(|value| is_set(&value));
        unused.extend(passed_over.iter().filter(|key| was_set(key)).map(|key| format!("{prefix}{key}")));
        for (key, fix) in refused.iter().filter(|(key, _)| was_set(key)) {
            let why = format_args!("would change the data, and is not supported: remove it; {fix}");
            faults.push(Fault::new(&format!("{prefix}{key}"), why));
        }
    };
    take(typed, "", &UNUSED, &REFUSED);
    for (topic, spec) in typed.get_mut("inputSpecs").and_then(Value::as_object_mut).into_iter().flatten() {
        // A topic with nothing below it is an input all the same.
        if spec.is_null() {
            *spec = Map::new().into();
        }
        let Some(spec) = spec.as_object_mut() else { continue };
        take(spec, &format!("inputSpecs.{topic}."), &UNUSED_IN_SPEC, &REFUSED_IN_SPEC);
        if let Some(is_pattern) = spec.shift_remove("isRegexPattern") {
            spec.insert("regexPattern".into(), is_pattern);
        }
    }
    unused
}

/// Moves `secrets` into `configs`. As in the Java runtime, the value is the variable of the key's name, else the text.
pub fn apply_secrets(typed: &mut Map<String, Value>, environment: &[(String, String)], faults: &mut Vec<Fault>) {
    let secrets = match typed.shift_remove("secrets") {
        Some(Value::Object(secrets)) => secrets,
        Some(other) if is_set(&other) => {
            return faults.push(Fault::new("secrets", "has the wrong form: write a section, with keys of configs"));
        }
        _ => return,
    };
    for (name, given) in secrets {
        let key = format!("secrets.{}", super::conform::without_value(&name));
        let variable = environment.iter().find(|(variable, _)| *variable == name).map(|(_, value)| value.as_str());
        if !["accessKeyId", "secretAccessKey"].contains(&name.as_str()) {
            faults.push(Fault::new(&key, "is not a secret setting: choose from accessKeyId, secretAccessKey"));
        } else if let Some(value) = variable.or(given.as_str()) {
            let configs = typed.entry("configs").or_insert(Map::new().into());
            configs.as_object_mut().map(|configs| configs.insert(name, value.into()));
        } else {
            let fix = format_args!("has no value: set the variable {name} from that Secret, or write file:///PATH");
            faults.push(Fault::new(&key, fix));
        }
    }
}
