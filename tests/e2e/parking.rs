//! Parked messages: when they are made, what they hold, and how they leave.

use std::time::Duration;

use harness::{Broker, clients::JAVA, eventually, web::Web};
use serde_json::{Value, json};

use crate::{
    rig::{Rig, assert_mention, number, payload},
    stuck::{StuckEvents, assert_nothing_was_parked, number_in, publish, with_defaults},
};

/// Returns the name of the rig's default retry topic.
fn retry_topic(rig: &Rig<'_>) -> String {
    format!("{}-RETRY", rig.name)
}

/// Has the bus fail each event whose number `is_stuck`, with a transient error.
fn fail_numbers(rig: &Rig<'_>, is_stuck: fn(u64) -> bool) {
    rig.bus.script().event_fault = Some(Box::new(move |event| is_stuck(number(event)).then_some("InternalFailure")));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn a_parked_message_survives_a_kill_and_arrives_while_others_stay_and_are_not_copied() {
    let mut rig = with_defaults(Rig::new("parked").await);
    rig.settings["routes"] = json!([{ "name": "all" }]);
    let retry = retry_topic(&rig);
    fail_numbers(&rig, |n| n < 20);
    rig.publish_numbers(0..100, 50).await;
    let sink = rig.start();
    rig.wait_for_backlog(0).await;
    eventually("they are counted", async || sink.metric("parked_messages").await == 20).await;
    drop(sink);

    let mut stored = JAVA.request(rig.broker, json!({ "read": retry })).await;
    let stored: Vec<Value> = serde_json::from_value(stored["messages"].take()).unwrap();
    let first = stored.iter().find(|message| payload(message) == br#"{"n":0}"#).unwrap();
    let names =
        ["SINK_FORMAT", "SINK_PARKED_FOR", "SINK_ROUTE", "SINK_TARGET", "SINK_FAILURE_CODE", "REAL_SUBSCRIPTION"];
    assert_eq!(names.map(|name| &first["properties"][name]), ["3", "parked", "all", "default", "bus-error", "parked"]);

    fail_numbers(&rig, |n| n < 20 && n % 2 == 0);
    let mut sink = rig.start();
    rig.broker.wait_for_backlog(&retry, rig.name, 10).await;
    let calls = rig.bus.script().calls.len();
    eventually("further rounds are made", async || rig.bus.script().calls.len() >= calls + 3).await;
    assert_eq!(rig.broker.on_topic("GET", &format!("{retry}/stats"), None).await.unwrap()["msgInCounter"], 20);

    fail_numbers(&rig, |_| false);
    rig.broker.wait_for_backlog(&retry, rig.name, 0).await;
    sink.stop().await;
    assert_eq!(rig.numbers(), Vec::from_iter(0..100));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn the_count_keeps_what_is_parked_during_a_round_and_what_a_round_cannot_read() {
    let rig = with_defaults(Rig::new("parked-meanwhile").await);
    fail_numbers(&rig, |n| n % 10 == 0);
    rig.publish_numbers(0..10, 10).await;
    let sink = rig.start();
    eventually("one is parked", async || sink.metric("parked_total").await == 1).await;

    // The first round starts a second from now, and so outlasts the call that fails the second event.
    rig.bus.script().delay = Duration::from_secs(3);
    let calls_before = rig.bus.script().calls.len();
    publish(rig.broker, rig.name, 10..20, 0, 10).await;
    eventually("further rounds are made", async || {
        let parked = sink.metric("parked_total").await;
        assert!(sink.metric("parked_messages").await >= parked);
        parked == 2 && rig.bus.script().calls.len() >= calls_before + 4
    })
    .await;

    // A round needs an Exclusive subscription.
    let policy = format!("{}/subscriptionTypesEnabled", retry_topic(&rig));
    rig.broker.on_topic("POST", &policy, Some(json!(["Shared"]))).await.unwrap();
    eventually("a round is refused", async || sink.log().contains("parked messages cannot be read")).await;
    assert_eq!(sink.metric("parked_messages").await, 2);
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn in_an_outage_nothing_is_parked_calls_are_few_and_after_a_minute_the_sink_says_so() {
    let rig = with_defaults(Rig::new("outage").await);
    rig.publish_numbers(0..10, 10).await;
    let sink = rig.start();
    rig.bus.wait_for(10).await;
    rig.bus.script().call_fault = Some(Box::new(|_| Some((503, "ServiceUnavailable"))));
    let calls_before_outage = rig.bus.script().calls.len();
    rig.publish_numbers(10..5000, 100).await;
    eventually("a call is refused", async || rig.bus.script().calls.len() > calls_before_outage).await;
    // The sink's waits grow with time, so the rate of calls is measured only after the first part of the outage.
    tokio::time::sleep(Duration::from_secs(20)).await;
    let calls = rig.bus.script().calls.len();
    let started = std::time::Instant::now();
    sink.unready("stalled: nothing has got through for a minute, in an outage: bus-error").await;
    let later_calls = (rig.bus.script().calls.len() - calls) as u64;
    assert!(later_calls <= started.elapsed().as_secs() / 2, "{later_calls} calls in {:?}", started.elapsed());
    assert_nothing_was_parked(&rig).await;

    rig.bus.script().call_fault = None;
    rig.wait_for_backlog(0).await;
    sink.ready().await;
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn max_message_retries_turns_a_parked_message_into_a_dead_letter() {
    let mut rig = with_defaults(Rig::new("parked-rounds").await);
    rig.settings["maxMessageRetries"] = 1.into();
    rig.settings["configs"]["maxRetryCount"] = 2.into();
    rig.settings["negativeAckRedeliveryDelayMs"] = 10_000.into();
    fail_numbers(&rig, |n| n == 0);
    rig.publish_numbers(0..10, 10).await;
    let sink = rig.start();
    eventually("it is a dead letter", async || sink.metric("dead_letters_total").await == 1).await;
    assert_eq!(sink.metric("parked_total").await, 1);
    rig.broker.wait_for_backlog(&retry_topic(&rig), rig.name, 0).await;
    assert_mention(&rig.reasons().await, &["retries-exhausted"]);

    fail_numbers(&rig, |_| false);
    assert_eq!(rig.command(&["dead-letters", "redrive"]).await.0, 0);
    assert_eq!(rig.numbers(), Vec::from_iter(0..10));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn on_a_cluster_that_creates_nothing_events_are_held_until_what_check_names_is_created() {
    let settings = ["allowAutoTopicCreation=false", "allowAutoSubscriptionCreation=false"];
    let broker = Broker::start("uncreating-broker", &settings).await;
    let rig = with_defaults(Rig::on(&broker, "locked").await);
    broker.on_topic("PUT", rig.name, None).await.unwrap();
    let (_, report, _) = rig.command(&["check"]).await;
    let create = async |topic: &str, subscription: &str| {
        let command =
            format!("create-subscription persistent://public/default/{topic} --subscription '{subscription}'");
        assert!(report.contains(&command), "{report}");
        if topic != rig.name {
            assert!(report.contains(&format!("topics create persistent://public/default/{topic}`")), "{report}");
            broker.on_topic("PUT", topic, None).await.unwrap();
        }
        broker.on_topic("PUT", &format!("{topic}/subscription/{subscription}"), None).await.unwrap();
    };

    let sink = rig.start();
    sink.unready("broker-refused").await;
    create("locked", "locked").await;
    fail_numbers(&rig, |n| n == 0);
    rig.publish_numbers(0..10, 0).await;
    sink.unready("parking-refused").await;
    rig.wait_for_backlog(1).await;
    create("locked-RETRY", "locked").await;
    rig.wait_for_backlog(0).await;
    rig.publish(json!({ "messages": [{ "value": "{" }] })).await;
    sink.unready("dead-letter-refused").await;
    create("locked-DLQ", "dead-letters").await;
    rig.wait_for_backlog(0).await;
    fail_numbers(&rig, |_| false);
    rig.bus.wait_for(10).await;
    sink.ready().await;
    let (code, report, _) = rig.command(&["check"]).await;
    assert_eq!(code, 0, "{report}");
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn a_stored_message_of_format_3_is_sent_or_if_its_route_is_gone_becomes_a_dead_letter() {
    let mut rig = Rig::new("stored").await;
    rig.settings["routes"] = json!([{ "name": "all" }]);
    let parked = |n: u64, route: &str| {
        let properties = json!({
            "SINK_FORMAT": "3", "SINK_PARKED_FOR": "stored", "SINK_ROUTE": route, "SINK_TARGET": "default",
            "REAL_TOPIC": "persistent://public/default/stored", "REAL_SUBSCRIPTION": "stored",
            "ORIGIN_MESSAGE_ID": format!("7:3:-1:{n}"), "SINK_PUBLISH_TIME": "1700000000000",
            "SINK_FAILURE_CODE": "bus-error", "SINK_FAILURE_REASON": "InternalFailure",
        });
        json!({ "value": json!({ "n": n }).to_string(), "properties": properties })
    };
    let retry = retry_topic(&rig);
    rig.broker.on_topic("PUT", &format!("{retry}/subscription/stored"), None).await.unwrap();
    JAVA.request(rig.broker, json!({ "topic": retry, "messages": [parked(0, "all"), parked(1, "gone")] })).await;

    let mut sink = rig.start();
    rig.broker.wait_for_backlog(&retry, rig.name, 0).await;
    sink.stop().await;
    let [event] = rig.bus.accepted().try_into().unwrap();
    assert_eq!(event.json(), json!({ "data": { "n": 0 }, "message_id": "7:3:-1:0" }));
    assert_mention(&rig.reasons().await, &["route-missing"]);
}

/// A run of stuck events makes the enrichment look down for a moment, and the events behind the run then wait untried.
#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn healthy_events_behind_a_run_of_stuck_ones_are_not_parked() {
    const COUNT: u64 = 8000;
    let is_stuck = |n: u64| n % 400 < 200;
    let mut rig = with_defaults(Rig::new("stuck-runs").await);
    let events = StuckEvents::start(&rig.bus, |_| false);
    let web = Web::start(move |request| match number_in(&request.body) {
        n if is_stuck(n) => (502, String::new()),
        n => (200, json!({ "n": n }).to_string()),
    })
    .await;
    web.keep_no_requests();
    rig.settings["routes"] = json!([{ "name": "crm", "enrich": { "url": web.url } }]);
    publish(rig.broker, rig.name, 0..COUNT, 10_000, 20).await;
    let sink = rig.start();
    rig.wait_for_backlog(0).await;
    events.wait_for((0..COUNT).filter(|&n| !is_stuck(n))).await;
    assert_eq!(sink.metric("parked_total").await, COUNT / 2);
}
