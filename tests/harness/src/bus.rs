//! A stand-in for EventBridge that enforces PutEvents' contract, and fails on request.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    routing::post,
    serve::ListenerExt,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::eventually;

pub const NAME: &str = "orders";

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Entry {
    pub source: String,
    pub detail_type: String,
    pub detail: String,
    pub time: Option<f64>,
    pub resources: Option<Vec<String>>,
    pub event_bus_name: String,
}

impl Entry {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.detail).unwrap()
    }

    /// `detail.data`, exactly as it was sent.
    pub fn data(&self) -> &str {
        #[derive(Deserialize)]
        struct Detail<'a> {
            #[serde(borrow)]
            data: &'a RawValue,
        }
        serde_json::from_str::<Detail>(&self.detail).map_or(&self.detail, |detail| detail.data.get())
    }

    pub fn size(&self) -> usize {
        let resources: usize = self.resources.iter().flatten().map(String::len).sum();
        self.source.len() + self.detail_type.len() + self.detail.len() + resources + self.time.map_or(0, |_| 14)
    }

    fn fault(&self) -> Option<&'static str> {
        let is_object = serde_json::from_str::<&RawValue>(&self.detail).is_ok_and(|json| json.get().starts_with('{'));
        if self.source.is_empty() || self.detail_type.is_empty() {
            Some("InvalidArgument")
        } else if self.source.starts_with("aws.") {
            Some("NotAuthorizedForSourceException")
        } else {
            (!is_object || too_deep(&self.detail)).then_some("MalformedDetail")
        }
    }

    fn is_overlong(&self) -> bool {
        let longer = |text: &String, limit| text.chars().count() > limit;
        longer(&self.source, 256)
            || longer(&self.detail_type, 128)
            || self.resources.iter().flatten().any(|resource| longer(resource, 2048))
    }
}

fn too_deep(json: &str) -> bool {
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    json.len() > 2000
        && json.bytes().any(|byte| {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => in_string = !in_string,
                b'{' | b'[' if !in_string => depth += 1,
                b'}' | b']' if !in_string => depth -= 1,
                _ => {}
            }
            depth > 1000
        })
}

/// An HTTP status and an AWS error code.
pub type Refusal = (u16, &'static str);
type CallFault = Box<dyn FnMut(&[Entry]) -> Option<Refusal> + Send>;
type EntryFault = Box<dyn FnMut(&Entry) -> Option<&'static str> + Send>;

/// What the bus does and what it has seen. Tests change it as they go.
#[derive(Default)]
pub struct Script {
    pub delay: Duration,
    pub missing: bool,
    pub describe_denied: bool,
    /// An access key id.
    pub expired_key: Option<&'static str>,
    pub call_fault: Option<CallFault>,
    pub entry_fault: Option<EntryFault>,
    /// Keeps only so many of the accepted entries.
    pub keep_at_most: Option<usize>,
    pub accepted: Vec<Entry>,
    pub accepted_count: usize,
    /// The number of entries in each call.
    pub calls: Vec<usize>,
    pub most_in_flight: usize,
    in_flight: usize,
}

pub struct Bus {
    pub url: String,
    script: Arc<Mutex<Script>>,
    server: JoinHandle<()>,
}

impl Bus {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = Arc::<Mutex<Script>>::default();
        let routes = Router::new().route("/", post(answer)).layer(DefaultBodyLimit::max(8 << 20));
        let routes = routes.with_state(script.clone());
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        Self { url, script, server: tokio::spawn(async { axum::serve(listener, routes).await.unwrap() }) }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn accepted(&self) -> Vec<Entry> {
        self.script().accepted.clone()
    }

    pub async fn wait_for(&self, events: usize) {
        eventually(&format!("the bus has {events} events"), async || self.script().accepted_count >= events).await;
    }
}

impl Drop for Bus {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(State(script): State<Arc<Mutex<Script>>>, headers: HeaderMap, body: Bytes) -> (StatusCode, String) {
    let header = |name| headers.get(name).map_or(Cow::Borrowed(""), |value| String::from_utf8_lossy(value.as_bytes()));
    let (outcome, delay) = {
        let mut script = script.lock().unwrap();
        script.in_flight += 1;
        script.most_in_flight = script.most_in_flight.max(script.in_flight);
        let outcome = match &*header("x-amz-target") {
            _ if !header("authorization").starts_with("AWS4-HMAC-SHA256 ") => Err((400, "MissingAuthenticationToken")),
            _ if script.expired_key.is_some_and(|key| header("authorization").contains(key)) => {
                Err((400, "ExpiredTokenException"))
            }
            "AWSEvents.PutEvents" => script.put_events(&body),
            "AWSEvents.DescribeEventBus" => script.describe(&body),
            _ => Err((400, "UnknownOperationException")),
        };
        (outcome, script.delay)
    };
    tokio::time::sleep(delay).await;
    script.lock().unwrap().in_flight -= 1;
    let refuse = |(status, code): Refusal| {
        (StatusCode::from_u16(status).unwrap(), json!({ "__type": code, "message": "refused" }).to_string())
    };
    outcome.map_or_else(refuse, |body| (StatusCode::OK, body))
}

impl Script {
    fn describe(&self, body: &[u8]) -> Result<String, Refusal> {
        if self.describe_denied {
            Err((400, "AccessDeniedException"))
        } else if self.missing || serde_json::from_slice::<Value>(body).unwrap()["Name"] != NAME {
            Err((400, "ResourceNotFoundException"))
        } else {
            Ok(json!({ "Name": NAME }).to_string())
        }
    }

    fn put_events(&mut self, body: &[u8]) -> Result<String, Refusal> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase", deny_unknown_fields)]
        struct Request {
            entries: Vec<Entry>,
        }
        let Request { entries } = serde_json::from_slice(body).map_err(|_| (400, "SerializationException"))?;
        self.calls.push(entries.len());
        let size: usize = entries.iter().map(Entry::size).sum();
        if !(1..=10).contains(&entries.len()) || size >= 1 << 20 || entries.iter().any(Entry::is_overlong) {
            return Err((400, "ValidationException"));
        }
        if let Some(refusal) = self.call_fault.as_mut().and_then(|fault| fault(&entries)) {
            return Err(refusal);
        }

        let (mut results, mut failed) = (Vec::new(), 0);
        for entry in entries {
            if let Some(code) = entry.fault().or_else(|| self.entry_fault.as_mut()?(&entry)) {
                failed += 1;
                results.push(format!(r#"{{"ErrorCode":"{code}","ErrorMessage":"failed"}}"#));
                continue;
            }
            results.push(format!(r#"{{"EventId":"00000000-0000-4000-8000-{:012}"}}"#, self.accepted_count));
            // As AWS does, it answers for a bus that does not exist, and drops the event.
            if !self.missing && entry.event_bus_name == NAME {
                self.accepted_count += 1;
                if self.keep_at_most.is_none_or(|most| self.accepted.len() < most) {
                    self.accepted.push(entry);
                }
            }
        }
        Ok(format!(r#"{{"FailedEntryCount":{failed},"Entries":[{}]}}"#, results.join(",")))
    }
}
