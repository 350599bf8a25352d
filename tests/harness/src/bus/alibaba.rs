//! Alibaba Cloud EventBridge. Every key's secret is `dummy`.

use std::collections::{HashMap, HashSet};

use aws_lc_rs::hmac;
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json, value::RawValue};

use super::{Entry, NAME, Refusal, Request, Script};

/// Fewer than were asked for, so that every listing takes pages.
const PAGE: usize = 2;

pub fn answer(script: &mut Script, request: &Request) -> Response {
    let outcome = authenticate(script, request).and_then(|()| match &*request.path {
        "/openapi/putEvents" => put_events(script, request),
        _ => list(script, request),
    });
    let refuse = |(status, code): Refusal| (status, json!({ "code": code, "message": "refused" }));
    let (status, body) = outcome.map_or_else(refuse, |body| (200, body));
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}

fn authenticate(script: &mut Script, request: &Request) -> Result<(), Refusal> {
    let header = |name| request.header(name);
    let mut signed: Vec<_> =
        request.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-acs")).collect();
    signed.sort_unstable();
    let mut lines = ["POST", "", header("content-type"), header("date")].map(String::from).to_vec();
    lines.extend(signed.into_iter().map(|name| format!("{name}:{}", header(name))).chain([request.path.clone()]));
    let signature =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, b"dummy"), lines.join("\n").as_bytes());
    let key = header("authorization").split(':').nth(1).unwrap_or_default();
    let fixed = ["x-eventbridge-version", "x-acs-signature-method", "x-acs-signature-version", "accept"].map(header);

    if header("authorization") != format!("acs:{key}:{}", BASE64_STANDARD.encode(signature)) {
        Err((403, "SignatureDoesNotMatch"))
    } else if fixed != ["2015-06-06", "HMAC-SHA1", "1.0", "application/json"]
        || httpdate::parse_http_date(header("date")).is_err()
    {
        Err((400, "InvalidHeader"))
    } else if !script.seen.insert((header("x-acs-signature-nonce").into(), None)) {
        Err((400, "NonceUsed"))
    } else if script.expired_key == Some(key) {
        Err((403, "StsAccessIdExpired"))
    } else if key.starts_with("STS.")
        && ["x-acs-accesskey-id", "x-acs-security-token"].map(header) != [key, script.security_token]
    {
        Err((403, "SecurityTokenInvalid"))
    } else {
        Ok(())
    }
}

fn list(script: &mut Script, request: &Request) -> Result<Value, Refusal> {
    let asked: Value = serde_json::from_slice(&request.body).map_err(|_| (400, "InvalidJson"))?;
    let first = asked["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
    let (key, all) = match &*request.path {
        _ if script.describe_denied => return Err((403, "NoPermission")),
        _ if asked["Limit"].as_u64() > Some(100) => return Err((400, "InvalidLimit")),
        "/openapi/listEventBuses" => {
            let names = ["orders-1", "orders-2"].into_iter().chain((!script.missing).then_some(NAME));
            let names = names.filter(|name| name.starts_with(asked["NamePrefix"].as_str().unwrap_or_default()));
            ("EventBuses", names.map(|name| json!({ "EventBusName": name })).collect())
        }
        "/openapi/listRules" if asked["EventBusName"] == NAME => {
            script.rule_listings += usize::from(first == 0);
            ("Rules", script.rules.clone())
        }
        _ => return Err((404, "NotFound")),
    };
    let next = if first + PAGE < all.len() { (first + PAGE).to_string() } else { String::new() };
    Ok(json!({ key: all.into_iter().skip(first).take(PAGE).collect::<Value>(), "NextToken": next }))
}

/// With its id, if it keeps the contract.
fn read(event: &RawValue) -> Option<(String, Entry)> {
    let attributes: HashMap<String, &RawValue> = serde_json::from_str(event.get()).ok()?;
    let text = |name: &str, longest: usize| {
        let text: String = serde_json::from_str(attributes.get(name)?.get()).ok()?;
        (1..=longest).contains(&text.chars().count()).then_some(text)
    };
    let id = text("id", 128).filter(|id| id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))?;
    let is_valid = text("specversion", 3)? == "1.0" && text("time", 40).is_some();
    let is_valid = is_valid && attributes.get("subject").is_none_or(|_| text("subject", 512).is_some());
    let (source, detail_type, event_bus_name) =
        (text("source", 128)?, text("type", 64)?, text("aliyuneventbusname", 127)?);
    is_valid
        .then(|| (id, Entry { source, detail_type, detail: event.get().into(), event_bus_name, ..Entry::default() }))
}

fn put_events(script: &mut Script, request: &Request) -> Result<Value, Refusal> {
    let events: Vec<&RawValue> = serde_json::from_slice(&request.body).map_err(|_| (400, "InvalidJson"))?;
    let (ids, entries): (Vec<_>, Vec<_>) = events.iter().filter_map(|event| read(event)).unzip();
    let breach = if request.header("content-type") != "application/cloudevents-batch+json; charset=utf-8" {
        Some((400, "InvalidHeader"))
    } else if !(1..=16).contains(&events.len()) || request.body.len() > 256 << 10 {
        Some((409, "EventSizeExceed"))
    } else {
        (ids.iter().collect::<HashSet<_>>().len() < events.len()).then_some((409, "EventInvalid"))
    };
    script.begin(request, &entries, breach)?;
    if script.missing || entries.iter().any(|entry| entry.event_bus_name != NAME) {
        return Err((409, "EventBusNotExist"));
    }

    let (mut results, mut failed) = (Vec::new(), 0);
    for (id, entry) in ids.into_iter().zip(entries) {
        let code = script.scripted_fault(&entry);
        failed += usize::from(code.is_some());
        let success = [None, Some(""), Some("Success")][results.len() % 3];
        results.insert(0, json!({ "EventId": id, "ErrorCode": code.or(success) }));
        if code.is_none() {
            script.accept(entry);
        }
    }
    Ok(json!({ "RequestId": "request-1", "FailedEntryCount": failed, "EntryList": results }))
}
