//! A v2 bus, which speaks CBOR. It remembers deduplication ids for as long as it runs.

use std::collections::BTreeMap;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Entry, Refusal, Request, Script, V2_ARN};

const INVALID: Refusal = (400, "InvalidInputException");

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Call {
    event_bus_arn: String,
    #[serde(default)]
    entries: Vec<Sent>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Sent {
    source: String,
    detail_type: String,
    detail: String,
    time: Option<ciborium::tag::Required<f64, 1>>,
    resources: Option<Vec<String>>,
    #[serde(default)]
    system_metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Metadata {
    deduplication_id: Option<String>,
    event_group_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Results {
    failed_entry_count: usize,
    entries: Vec<BTreeMap<&'static str, String>>,
}

fn cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

pub fn answer(script: &mut Script, request: &Request) -> Response {
    let refuse = |(status, code): Refusal| (status, cbor(&json!({ "__type": code, "message": "refused" })));
    let (status, body) = operate(script, request).map_or_else(refuse, |body| (200, body));
    let headers =
        [("smithy-protocol", "rpc-v2-cbor"), ("content-type", "application/cbor"), ("x-amzn-requestid", "request-1")];
    (StatusCode::from_u16(status).unwrap(), headers, body).into_response()
}

fn operate(script: &mut Script, request: &Request) -> Result<Vec<u8>, Refusal> {
    script.check_aws_signature(request)?;
    let call: Call = ciborium::from_reader(&*request.body).map_err(|_| INVALID)?;
    match request.path.strip_prefix("/service/AWSEventsV2/operation/") {
        _ if request.header("smithy-protocol") != "rpc-v2-cbor" => Err(INVALID),
        Some("DescribeEventBus") if script.describe_denied => Err((403, "AccessDeniedException")),
        _ if script.missing || call.event_bus_arn != V2_ARN => Err((404, "ResourceNotFoundException")),
        Some("DescribeEventBus") => Ok(cbor(&json!({ "EventBusArn": V2_ARN, "State": "ACTIVE" }))),
        Some("PutEvents") => put_events(script, request, call).map(|results| cbor(&results)),
        _ => Err((404, "UnknownOperationException")),
    }
}

fn put_events(script: &mut Script, request: &Request, call: Call) -> Result<Results, Refusal> {
    let entries =
        call.entries.into_iter().map(|Sent { source, detail_type, detail, time, resources, system_metadata }| {
            let (deduplication_id, group) = (system_metadata.deduplication_id, system_metadata.event_group_id);
            Entry {
                source,
                detail_type,
                detail,
                time: time.map(|time| time.0),
                resources,
                deduplication_id,
                group,
                ..Entry::default()
            }
        });
    let entries: Vec<_> = entries.collect();
    let size: usize = entries.iter().map(Entry::size).sum();
    let is_invalid = !(1..=100).contains(&entries.len()) || size > 1 << 20 || entries.iter().any(Entry::is_overlong);
    script.begin(request, &entries, is_invalid.then_some(INVALID))?;

    let mut results = Results { failed_entry_count: 0, entries: Vec::new() };
    for entry in entries {
        let result =
            if let Some(code) = entry.fault().map(|_| "VALIDATION_ERROR").or_else(|| script.scripted_fault(&entry)) {
                results.failed_entry_count += 1;
                vec![("ErrorCode", code.into()), ("ErrorMessage", "failed".into())]
            } else if entry.deduplication_id.clone().is_some_and(|id| !script.seen.insert((id, entry.group.clone()))) {
                script.deduplicated += 1;
                vec![("SuccessCode", "DEDUPLICATED".into())]
            } else {
                script.accept(entry);
                vec![("SuccessCode", "PUBLISHED".into()), ("EventId", script.next_event_id())]
            };
        results.entries.push(result.into_iter().collect());
    }
    Ok(results)
}
