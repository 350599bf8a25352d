//! The faults of targets.

use super::{Section, is_http, is_made_of};
use crate::{
    event::LONGEST_RESOURCE,
    settings::{AwsSettings, DEFAULT_TARGET, Fault, Purpose, Settings, TargetSettings, target_key},
};

const LONGEST_BUS_NAME: usize = 256;

pub fn check_targets(settings: &Settings, purpose: Purpose, faults: &mut Vec<Fault>) {
    if settings.targets.contains_key(DEFAULT_TARGET) {
        faults.push(Fault::new("targets.default", "has the name of the target in configs: move it there"));
    }
    for (name, target) in settings.all_targets() {
        let section = &mut Section { key: target_key(name), faults };
        if target.event_bus_name.is_empty() {
            if purpose == Purpose::Send && settings.routed_targets().any(|(routed, _)| routed == name) {
                section.missing("eventBusName", "give the bus's name or ARN");
            }
        } else {
            check_bus(target, section);
        }
        check_events(target, section);
        check_aws(&target.aws, section);
    }
}

fn check_bus(target: &TargetSettings, section: &mut Section<'_>) {
    let bus = &target.event_bus_name;
    let name = match bus.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", _, "events", region, account, resource]
            if is_made_of(region, "-") && account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            resource.strip_prefix("event-bus/").unwrap_or_default()
        }
        _ => bus,
    };
    if !is_made_of(name, "/.-_") || name.len() > LONGEST_BUS_NAME {
        let fix = "write a name of letters, digits and / . - _, or arn:aws:events:REGION:ACCOUNT:event-bus/NAME";
        section.wrong("eventBusName", bus, fix);
    } else if let (Some(region), Some(of_bus)) = (&target.aws.region, target.bus_region())
        && region != of_bus
    {
        section.wrong("region", region, format_args!("the bus is in {of_bus}: remove it, or write that"));
    }
}

fn check_events(target: &TargetSettings, section: &mut Section<'_>) {
    section.require("endpoint", target.endpoint.as_deref(), is_http, super::HTTP);
    let (resource, fix) =
        (target.event_bus_resource_name.as_deref(), format!("shorten it to {LONGEST_RESOURCE} characters"));
    section.require("eventBusResourceName", resource, |name| name.chars().count() <= LONGEST_RESOURCE, &fix);
    if target.batch_pending_queue_size as i64 <= target.batch_max_size {
        let fix = format_args!("it must be greater than batchMaxSize, which is {}", target.batch_max_size);
        section.wrong("batchPendingQueueSize", target.batch_pending_queue_size, fix);
    }
}

pub fn check_aws(aws: &AwsSettings, section: &mut Section<'_>) {
    let both = "set both keys, or neither to use the AWS default chain";
    match (&aws.access_key_id, &aws.secret_access_key) {
        (Some(_), None) => section.missing("secretAccessKey", both),
        (None, Some(_)) => section.missing("accessKeyId", both),
        _ => {}
    }
    section.secret("accessKeyId", aws.access_key_id.as_ref());
    section.secret("secretAccessKey", aws.secret_access_key.as_ref());

    for (key, region) in [("region", &aws.region), ("stsRegion", &aws.sts_region)] {
        let is_region = |region: &str| is_made_of(region, "-") && region == region.to_lowercase();
        section.require(key, region.as_deref(), is_region, "write a region's code, such as us-east-1");
    }
    section.require("stsEndpoint", aws.sts_endpoint.as_deref(), is_http, super::HTTP);
    let is_role = |role: &str| role.starts_with("arn:") && role.contains(":role/");
    section.require("role", aws.role.as_deref(), is_role, "write arn:aws:iam::ACCOUNT:role/NAME");
    let is_session = |name: &str| is_made_of(name, "+=,.@-_") && (2..=64).contains(&name.len());
    let fix = "write 2 to 64 letters, digits and + = , . @ - _";
    section.require("roleSessionName", Some(&aws.role_session_name), is_session, fix);
}
