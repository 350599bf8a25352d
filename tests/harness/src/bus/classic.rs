//! A Classic bus.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Entry, NAME, Refusal, Request, Script};

pub fn answer(script: &mut Script, request: &Request) -> Response {
    let outcome = script.check_aws_signature(request).and_then(|()| match request.header("x-amz-target") {
        "AWSEvents.PutEvents" => put_events(script, request),
        "AWSEvents.DescribeEventBus" => describe(script, &request.body),
        _ => Err((400, "UnknownOperationException")),
    });
    let refuse = |(status, code): Refusal| (status, json!({ "__type": code, "message": "refused" }).to_string());
    let (status, body) = outcome.map_or_else(refuse, |body| (200, body));
    (StatusCode::from_u16(status).unwrap(), [("x-amzn-requestid", "request-1")], body).into_response()
}

fn describe(script: &Script, body: &[u8]) -> Result<String, Refusal> {
    if script.describe_denied {
        Err((400, "AccessDeniedException"))
    } else if script.missing || serde_json::from_slice::<Value>(body).unwrap()["Name"] != NAME {
        Err((400, "ResourceNotFoundException"))
    } else {
        Ok(json!({ "Name": NAME }).to_string())
    }
}

fn put_events(script: &mut Script, request: &Request) -> Result<String, Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase", deny_unknown_fields)]
    struct Call {
        entries: Vec<Entry>,
        endpoint_id: Option<String>,
    }
    let Call { entries, endpoint_id } =
        serde_json::from_slice(&request.body).map_err(|_| (400, "SerializationException"))?;
    if endpoint_id.is_some() != request.header("authorization").starts_with("AWS4-ECDSA") {
        return Err((400, "InvalidSignatureException"));
    }
    let size: usize = entries.iter().map(Entry::size).sum();
    let is_invalid = !(1..=10).contains(&entries.len()) || size >= 1 << 20 || entries.iter().any(Entry::is_overlong);
    script.begin(request, &entries, is_invalid.then_some((400, "ValidationException")))?;

    let (mut results, mut failed) = (Vec::new(), 0);
    for entry in entries {
        if let Some(code) = entry.fault().or_else(|| script.scripted_fault(&entry)) {
            failed += 1;
            results.push(format!(r#"{{"ErrorCode":"{code}","ErrorMessage":"failed"}}"#));
            continue;
        }
        results.push(format!(r#"{{"EventId":"{}"}}"#, script.next_event_id()));
        // As AWS does, it answers for a bus that does not exist, and drops the event.
        if !script.missing && entry.event_bus_name == NAME {
            script.accept(entry);
        }
    }
    Ok(format!(r#"{{"FailedEntryCount":{failed},"Entries":[{}]}}"#, results.join(",")))
}
