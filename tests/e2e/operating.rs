//! Metrics, logs and `health`.

use harness::{Sink, eventually};
use serde_json::{Value, json};

use crate::rig::{BINARY, Rig, command, outcome};

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn an_outage_shows_in_the_metrics_and_in_health_and_does_not_flood_the_json_log() {
    let rig = Rig::new("watched").await;
    rig.broker.create_partitioned(rig.name, 2).await;
    rig.publish_numbers(0..200, 0).await;
    rig.publish(json!({ "messages": [{ "value": "{hush" }] })).await;
    rig.bus.script().entry_fault = Some(Box::new(|_| Some("AccessDeniedException")));
    let mut sink = Sink::start_with(BINARY, &rig.settings, |command| command.env("SINK_LOG_FORMAT", "json"));
    let health = |arguments: &[&str], sink: &Sink| outcome(command(arguments).env("SINK_ADMIN__LISTEN", &sink.admin));

    eventually("the backlog shows", async || sink.metric("backlog_entries").await == 200).await;
    let (_, page) = sink.get("/metrics").await;
    assert!(
        page.contains(r#"fqfn="public/default/watched""#)
            && page.contains(r#"target="default",code="access-denied"} 1"#)
    );
    assert_eq!((sink.metric("ready").await, sink.metric("system_exceptions_total").await), (0, 1));
    assert!(sink.metric("sink_exceptions_total").await > 200 && sink.metric("last_invocation").await > 1 << 40);
    let (code, _, why) = health(&["health", "--ready"], &sink);
    assert!(code == 1 && why.contains("access-denied") && health(&["health"], &sink).0 == 0, "{why}");

    rig.bus.script().entry_fault = None;
    eventually("the backlog is gone", async || sink.metric("backlog_entries").await == 0).await;
    let counts = ["blocked", "ready", "written_total", "delivery_age_seconds_count", "call_events_count"];
    let calls = rig.bus.script().calls.len() as u64;
    assert_eq!(futures::future::join_all(counts.map(|name| sink.metric(name))).await, [0, 1, 200, 200, calls]);
    sink.stop().await;
    assert_eq!(health(&["health"], &sink).0, 1);

    let lines: Vec<Value> = sink.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() < 15 && !sink.log().contains("hush"));
    assert!(
        lines
            .iter()
            .any(|line| line["level"] == "WARN" && line["message"] == "blocked" && line["code"] == "access-denied")
    );
}
