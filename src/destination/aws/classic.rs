//! The calls of a Classic bus, the original kind of EventBridge bus on AWS.

use aws_config::SdkConfig;
pub use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::{config::Builder, operation::RequestId, primitives::DateTimeFormat, types::RuleState};

use super::{
    body::{self, WrittenBody},
    errors,
};
use crate::{
    destination::{BusDescription, CallResults, Rule},
    json::Writer,
    model::{event::Event, failure::Failure},
    settings::TargetSettings,
};

/// The most rules that ListRules returns in one page.
const RULES_PER_PAGE: i32 = 100;
/// The most pages of rules that are read, so that the listing always ends. A bus can have 2,000 rules, or 20 pages.
const MOST_PAGES: usize = 100;

/// Makes an SDK client that calls the target's `endpoint`, if that is set.
pub fn client(config: &SdkConfig, settings: &TargetSettings) -> Client {
    let mut builder = Builder::from(config).interceptor(WrittenBody);
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.endpoint_url(endpoint);
    }
    Client::from_conf(builder.build())
}

/// Sends events in one PutEvents call.
pub async fn put(client: &Client, settings: &TargetSettings, events: &[&Event]) -> Result<CallResults, Failure> {
    let json = put_events_body(settings, events);
    // The SDK chooses the URL and the kind of signature by the id of a global endpoint.
    let call = client.put_events().set_endpoint_id(settings.endpoint_id.clone());
    let answer = body::send_with(json, call.send()).await.map_err(errors::call_failure)?;
    let request_id = answer.request_id().map(String::from);
    let results = answer.entries.unwrap_or_default().into_iter();
    let outcomes =
        results.map(|result| errors::event_outcome(result.event_id, result.error_code, result.error_message));
    Ok(CallResults { outcomes: outcomes.collect(), request_id })
}

/// Returns the body of a PutEvents call, in JSON.
fn put_events_body(settings: &TargetSettings, events: &[&Event]) -> Vec<u8> {
    // The escapes in typical JSON add less than a quarter.
    let mut json = Writer::with_capacity(body::estimated_bytes(events) / 4 * 5);
    json.raw(r#"{"Entries":["#);
    for event in events {
        json.comma_if_needed();
        write_entry(event, &settings.event_bus_name, &mut json);
    }
    json.raw("]");
    if let Some(endpoint_id) = &settings.endpoint_id {
        json.raw(r#","EndpointId":"#);
        json.value(endpoint_id);
    }
    json.raw("}");
    json.into_bytes()
}

/// Appends one entry of a PutEvents call.
fn write_entry(event: &Event, bus: &str, json: &mut Writer) {
    json.raw(r#"{"Time":"#);
    json.raw(&body::time_of(event).fmt(DateTimeFormat::EpochSeconds).expect("any time is a number of seconds"));
    json.raw(r#","Source":"#);
    json.value(&*event.source);
    if let Some(resource) = &event.resource {
        json.raw(r#","Resources":"#);
        json.value(&[&**resource]);
    }
    json.raw(r#","DetailType":"#);
    json.value(&*event.detail_type);
    json.raw(r#","Detail":"#);
    json.string_of_parts(&event.detail.parts());
    json.raw(r#","EventBusName":"#);
    json.value(bus);
    if let Some(trace_header) = &event.trace_header {
        json.raw(r#","TraceHeader":"#);
        json.value(trace_header);
    }
    json.raw("}");
}

/// Calls DescribeEventBus, which fails if the bus does not exist. Returns the bus's ARN too.
pub async fn describe(client: &Client, bus: &str) -> Result<(BusDescription, Option<String>), Failure> {
    let answer = client.describe_event_bus().name(bus).send().await.map_err(errors::call_failure)?;
    let has_key = answer.kms_key_identifier().is_some_and(|key| !key.is_empty());
    let has_dead_letter_queue = answer.dead_letter_config().is_some_and(|config| config.arn().is_some());
    let description = BusDescription {
        created: answer.creation_time.and_then(|time| time.try_into().ok()),
        has_key_and_no_dead_letter_queue: has_key && !has_dead_letter_queue,
    };
    Ok((description, answer.arn))
}

/// Lists the rules of a bus that are not disabled, page by page, until it has at least `enough` or there are no more.
pub async fn enabled_rules(client: &Client, bus: &str, enough: usize) -> Result<Vec<Rule>, Failure> {
    let mut rules = Vec::new();
    let mut next_token = None;
    for _ in 0..MOST_PAGES {
        let call = client.list_rules().event_bus_name(bus).limit(RULES_PER_PAGE).set_next_token(next_token);
        let page = call.send().await.map_err(errors::call_failure)?;
        let enabled = page.rules.into_iter().flatten().filter(|rule| rule.state != Some(RuleState::Disabled));
        rules.extend(enabled.map(|rule| Rule { name: rule.name.unwrap_or_default(), pattern: rule.event_pattern }));
        next_token = page.next_token;
        if next_token.is_none() || rules.len() >= enough {
            break;
        }
    }
    Ok(rules)
}
