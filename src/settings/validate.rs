//! What the settings' types cannot say. A value that would get every event refused is caught here, at start.

use url::Url;

use super::{Fault, Guarantee, OnRejected, Purpose, Settings, TargetSettings};
use crate::{
    event::{LONGEST_DETAIL_TYPE, LONGEST_RESOURCE, LONGEST_SOURCE, fits_detail_type},
    topic::{Partition, Pattern, Topic},
};

const LONGEST_BUS_NAME: usize = 256;

pub fn faults(settings: &Settings, purpose: Purpose) -> Vec<Fault> {
    let mut faults = Vec::new();
    check_sink(settings, &mut faults);
    check_topics(settings, &mut faults);
    check_bus(&settings.configs, purpose, &mut faults);
    check_access(&settings.configs, &mut faults);
    faults
}

fn missing(key: &str, fix: &str) -> Fault {
    Fault::new(key, format_args!("is not set: {fix}"))
}

fn check_sink(settings: &Settings, faults: &mut Vec<Fault>) {
    let name = &settings.name;
    if name.is_empty() {
        faults.push(missing(
            "name",
            "name the sink, with --name or SINK_NAME if not in the file. It is each event's source",
        ));
    } else if name.starts_with("aws.") {
        faults.push(Fault::of("name", name, "it is each event's source, and AWS reserves \"aws.\": choose another"));
    } else if name.chars().count() > LONGEST_SOURCE {
        faults.push(Fault::of("name", name, format_args!("shorten it to {LONGEST_SOURCE} characters")));
    }

    if settings.processing_guarantees == Guarantee::EffectivelyOnce {
        let fix =
            "EventBridge cannot tell a repeated event from a new one: use ATLEAST_ONCE, and drop repeats by message_id";
        faults.push(Fault::of("processingGuarantees", settings.processing_guarantees, fix));
    }

    if (settings.processing_guarantees, settings.on_rejected) == (Guarantee::AtmostOnce, OnRejected::Hold) {
        let fix = "ATMOST_ONCE has acked a message before it is rejected: use deadLetter, or ATLEAST_ONCE";
        faults.push(Fault::of("onRejected", settings.on_rejected, fix));
    }

    let listen = &settings.admin.listen;
    if !listen.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok()) {
        faults.push(Fault::of("admin.listen", listen, "write HOST:PORT, such as 0.0.0.0:9094"));
    }
}

fn check_topics(settings: &Settings, faults: &mut Vec<Fault>) {
    for pattern in settings.typed_patterns() {
        faults.extend(pattern.parse::<Pattern>().err().map(|fix| Fault::of("topicsPattern", pattern, fix)));
    }
    if settings.named_inputs().chain(settings.typed_patterns()).next().is_none() {
        faults.push(missing("inputs", "list the topics to read, with --inputs or SINK_INPUTS if not in the file"));
    }
    let topics = settings.topics();
    for input in settings.named_inputs() {
        let Partition { topic, index, .. } = match input.parse::<Topic>() {
            Ok(name) => Partition::named(name),
            Err(fix) => {
                faults.push(Fault::of("inputs", input, fix));
                continue;
            }
        };
        let fix = if !fits_detail_type(topic.name()) {
            format!("its full name is each event's detail type, which has at most {LONGEST_DETAIL_TYPE} characters")
        } else if topics.iter().any(|other| settings.sends_dead_letters(other, &topic)) {
            "this sink's dead letters go there: remove it, or set deadLetterTopic to another topic".into()
        } else if index.is_some() && topics.contains(&topic) {
            "its whole topic is an input too: remove one of them".into()
        } else {
            continue;
        };
        faults.push(Fault::of("inputs", input, fix));
    }

    if let Some(topic) = &settings.dead_letter_topic {
        if let Err(fix) = topic.parse::<Topic>() {
            faults.push(Fault::of("deadLetterTopic", topic, fix));
        } else if topic.starts_with("non-persistent://") {
            faults.push(Fault::of("deadLetterTopic", topic, "it would keep nothing: name a persistent topic"));
        }
    }
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn check_bus(configs: &TargetSettings, purpose: Purpose, faults: &mut Vec<Fault>) {
    let bus = &configs.event_bus_name;
    let name = match bus.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, "events", region, account, resource]
            if is_made_of(region, "-") && account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            resource.strip_prefix("event-bus/").unwrap_or_default()
        }
        _ => bus,
    };
    if bus.is_empty() {
        faults
            .extend((purpose == Purpose::Send).then(|| missing("configs.eventBusName", "give the bus's name or ARN")));
    } else if !is_made_of(name, "/.-_") || name.len() > LONGEST_BUS_NAME {
        let fix = "write a name of letters, digits and / . - _, or arn:aws:events:REGION:ACCOUNT:event-bus/NAME";
        faults.push(Fault::of("configs.eventBusName", bus, fix));
    } else if let (Some(region), Some(of_bus)) = (&configs.region, configs.bus_region())
        && region != of_bus
    {
        faults.push(Fault::of(
            "configs.region",
            region,
            format_args!("the bus is in {of_bus}: remove it, or write that"),
        ));
    }

    if let Some(resource) =
        configs.event_bus_resource_name.as_ref().filter(|name| name.chars().count() > LONGEST_RESOURCE)
    {
        let fix = format_args!("shorten it to {LONGEST_RESOURCE} characters");
        faults.push(Fault::of("configs.eventBusResourceName", resource, fix));
    }
    if configs.batch_pending_queue_size as i64 <= configs.batch_max_size {
        let fix = format_args!("it must be greater than batchMaxSize, which is {}", configs.batch_max_size);
        faults.push(Fault::of("configs.batchPendingQueueSize", configs.batch_pending_queue_size, fix));
    }
}

fn check_access(configs: &TargetSettings, faults: &mut Vec<Fault>) {
    let both = "set both keys, or neither to use the AWS default chain";
    match (&configs.access_key_id, &configs.secret_access_key) {
        (Some(_), None) => faults.push(missing("configs.secretAccessKey", both)),
        (None, Some(_)) => faults.push(missing("configs.accessKeyId", both)),
        _ => {}
    }

    for (key, secret) in [("accessKeyId", &configs.access_key_id), ("secretAccessKey", &configs.secret_access_key)] {
        let unreadable = secret.as_ref().and_then(|secret| secret.read().err());
        faults.extend(unreadable.map(|why| Fault::new(&format!("configs.{key}"), format_args!("is in a file: {why}"))));
    }

    let mut check = |key, value: Option<&str>, is_valid: fn(&str) -> bool, fix: &str| {
        faults.extend(value.filter(|value| !is_valid(value)).map(|value| Fault::of(key, value, fix)));
    };
    for (key, region) in [("configs.region", &configs.region), ("configs.stsRegion", &configs.sts_region)] {
        let is_region = |region: &str| is_made_of(region, "-") && region == region.to_lowercase();
        check(key, region.as_deref(), is_region, "write a region's code, such as us-east-1");
    }
    for (key, url) in [("configs.endpoint", &configs.endpoint), ("configs.stsEndpoint", &configs.sts_endpoint)] {
        let is_http = |url: &str| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        check(key, url.as_deref(), is_http, "write a URL that starts with https:// or http://");
    }
    let is_role = |role: &str| role.starts_with("arn:") && role.contains(":role/");
    check("configs.role", configs.role.as_deref(), is_role, "write arn:aws:iam::ACCOUNT:role/NAME");
    let is_session = |name: &str| is_made_of(name, "+=,.@-_") && (2..=64).contains(&name.len());
    let fix = "write 2 to 64 letters, digits and + = , . @ - _";
    check("configs.roleSessionName", Some(&configs.role_session_name), is_session, fix);
}
