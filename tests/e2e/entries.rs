//! Producer batches, codecs, chunks, partitions and metadata.

use harness::{
    clients::{JAVA, PYTHON},
    eventually,
};
use serde_json::{Value, json};

use crate::{
    rig::{Rig, assert_mention, binary, number, payload},
    stuck::publish,
};

/// Pulsar's compression codecs, as the Java client names them.
const CODECS: [&str; 5] = ["NONE", "LZ4", "ZLIB", "ZSTD", "SNAPPY"];

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn every_codec_arrives_once_alone_in_batches_and_in_chunks() {
    let rig = Rig::new("codecs").await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut published = Vec::new();
    for compression in CODECS {
        for (mode, amount, size) in
            [("batch", 0, 300), ("batch", 1, 300), ("batch", 5, 300), ("chunkBytes", 9000, 90_000)]
        {
            let mut text = || (0..size).map(|_| random.char('a'..='p')).collect::<String>();
            let values: Vec<_> = (0..7).map(|_| json!({ "text": text() }).to_string()).collect();
            let messages: Value = values.iter().map(|value| json!({ "value": value })).collect();
            let ids = rig.publish(json!({ "compression": compression, mode: amount, "messages": messages })).await;
            published.extend(values.into_iter().zip(ids));
        }
    }

    let events = rig.drain().await;
    assert_eq!(events.len(), published.len());
    for (event, (value, id)) in events.iter().zip(&published) {
        assert_eq!((event.data(), &event.json()["message_id"]), (&**value, &json!(id)));
    }
    assert!(published.iter().any(|(_, id)| id.contains(';')), "some were chunked");
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn every_codec_of_the_python_client_arrives() {
    let rig = Rig::new("python-codecs").await;
    for compression in ["LZ4", "ZLib", "ZSTD", "SNAPPY"] {
        PYTHON.request(rig.broker, json!({ "topic": rig.name, "sample": "string", "compression": compression })).await;
    }
    assert_eq!(rig.drain_data().await, [r#""héllo""#, "[1, 2]"].repeat(4));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn an_event_carries_all_nine_metadata_fields_less_those_that_its_message_lacks() {
    let mut rig = Rig::new("metadata").await;
    rig.broker.create_partitioned(rig.name, 1).await;
    rig.settings["configs"]["metaDataField"] =
        "schema_version, partition, event_time, publish_time, message_id, sequence_id, producer_name, key, properties"
            .into();
    rig.settings["configs"]["eventBusResourceName"] = "arn:aws:events:us-east-1:123456789012:event-bus/orders".into();
    let full = json!({
        "value": "a", "key": "k\"1", "properties": { "p\n": "é" }, "eventTime": 1_700_000_000_123_u64,
        "sequenceId": 41,
    });
    let messages = [full, json!({ "value": "b", "sequenceId": 50 })];
    let request = json!({ "schema": { "type": "STRING" }, "producerName": "till", "batch": 2, "messages": messages });
    let ids = rig.publish(request).await;

    let [full, bare] = rig.drain().await.try_into().unwrap();
    let published = full.json()["publish_time"].as_u64().unwrap();
    let expected = json!({
        "data": "a", "schema_version": 0, "partition": 0, "event_time": 1_700_000_000_123_u64,
        "publish_time": published, "message_id": ids[0], "sequence_id": 41, "producer_name": "till",
        "key": "k\"1", "properties": { "p\n": "é" },
    });
    assert_eq!(full.detail, expected.to_string());
    assert_eq!((&*full.source, &*full.detail_type), ("metadata", "persistent://public/default/metadata"));
    assert_eq!(full.resources.unwrap(), ["arn:aws:events:us-east-1:123456789012:event-bus/orders"]);
    assert_eq!(full.time, Some(1_700_000_000.123));

    let expected = json!({
        "data": "b", "schema_version": 0, "partition": 0, "publish_time": published,
        "message_id": ids[1], "sequence_id": 50, "producer_name": "till",
    });
    assert_eq!(bare.json(), expected);
    assert_eq!((bare.time.unwrap() * 1000.0).round() as u64, published);
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn all_partitions_are_read_also_those_added_later() {
    let mut rig = Rig::new("partitions").await;
    rig.settings["sourceSubscriptionPosition"] = "Latest".into();
    rig.broker.create_partitioned(rig.name, 3).await;
    rig.publish_numbers(1000..1010, 0).await;
    let mut sink = rig.start();
    sink.ready().await;
    rig.publish_numbers(0..30, 0).await;

    rig.broker.on_topic("POST", "partitions/partitions", Some(5.into())).await.unwrap();
    rig.publish_numbers(30..80, 0).await;
    rig.bus.wait_for(80).await;
    rig.wait_for_backlog(0).await;
    sink.stop().await;
    assert_eq!(rig.numbers(), Vec::from_iter(0..80));
    assert!(rig.bus.accepted().iter().any(|event| event.json()["message_id"].as_str().unwrap().ends_with(":4")));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn the_backlog_of_many_partitions_waits_in_pulsar_while_the_bus_sets_the_pace() {
    let mut rig = Rig::new("read-ahead").await;
    rig.settings["configs"]["maxCallsPerSecond"] = 50.into();
    rig.bus.script().keep_at_most = Some(0);
    rig.broker.create_partitioned(rig.name, 50).await;
    // These 80 MB are more than the buffer holds.
    publish(rig.broker, rig.name, 0..20_000, 4000, 10).await;

    let sink = rig.start();
    eventually("the bus has a tenth of the backlog", async || {
        let buffered = sink.metric("buffered_bytes").await;
        assert!(buffered < sink.metric("buffer_limit_bytes").await / 2, "{buffered} bytes are buffered");
        rig.bus.script().accepted_count >= 2000
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn an_entry_past_a_limit_becomes_a_dead_letter_in_bounded_memory() {
    let rig = Rig::new("limits").await;
    let repeat = |text: &str, times: usize| json!([{ "value": { "repeat": text, "times": times } }]);
    rig.publish(json!({ "compression": "ZSTD", "messages": repeat("x", 200 << 20) })).await;
    rig.publish(json!({ "chunkBytes": 4_000_000, "messages": repeat("y", 35_000_000) })).await;
    rig.publish_numbers(0..1, 0).await;

    let mut sink = rig.start();
    rig.wait_for_backlog(0).await;
    let peak = sink.usage().peak_bytes;
    sink.stop().await;
    assert!(peak < 200 << 20, "the claim of 200 MiB was never allocated");
    assert_eq!(rig.numbers(), [0]);
    let mut expected = vec!["too-large: the decompressed entry is above the limit of 33554432 bytes"];
    expected.extend(["too-large: the chunked message is above the limit of 33554432 bytes"; 9]);
    assert_mention(&rig.reasons().await, &expected);
    let letters = rig.dead_letters().await;
    assert_eq!(letters[0]["properties"]["SINK_PACKING"], r#"{"compression":3,"uncompressed_size":209715200}"#);
    assert_eq!(letters[1..].iter().map(|letter| payload(letter).len()).sum::<usize>(), 35_000_000);
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn chunks_that_find_no_room_are_asked_for_again_and_never_dropped() {
    let mut rig = Rig::new("crowded-chunks").await;
    rig.settings["maxBufferedBytes"] = (1 << 20).into();
    // Each of these is cut in two, and all the first halves come before any second half.
    let text = |n| format!("{{\"n\":{n}}}{}", " ".repeat(3_900_000));
    rig.publish(json!({ "interleave": (0..20).map(text).collect::<Vec<_>>() })).await;
    let mut numbers: Vec<_> = rig.drain().await.iter().map(number).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..20));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn an_encrypted_message_stays_unacked_and_the_rest_flow() {
    let rig = Rig::new("encrypted").await;
    let key = harness::RsaKey::generate("unknown");
    rig.publish(json!({ "encrypt": { "key": key.public_file }, "messages": [{ "value": "secret" }] })).await;
    rig.publish_numbers(0..3, 0).await;
    let mut sink = rig.start();
    sink.unready("encrypted").await;
    eventually("the rest have arrived", async || rig.numbers() == [0, 1, 2]).await;
    sink.stop().await;
    rig.wait_for_backlog(1).await;
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn a_non_persistent_topic_is_read_only_at_most_once() {
    let mut rig = Rig::new("fleeting").await;
    let topic = "non-persistent://public/default/fleeting";
    rig.settings["inputs"] = topic.into();
    let (code, _, errors) = rig.command(&["check", "--offline"]).await;
    assert!(code == 2 && errors.contains("ATMOST_ONCE"), "{errors}");
    rig.settings["processingGuarantees"] = "ATMOST_ONCE".into();
    let mut sink = rig.start();
    // The broker drops what comes before the sink's first permits.
    eventually("a message gets through", async || {
        JAVA.request(rig.broker, json!({ "topic": topic, "messages": [{ "value": "hello" }] })).await;
        rig.bus.script().accepted_count > 0
    })
    .await;
    eventually("the broker has permits for a burst", async || {
        let stats = rig.broker.admin("GET", "non-persistent/public/default/fleeting/stats", None).await.unwrap();
        stats["subscriptions"][rig.name]["consumers"][0]["availablePermits"].as_u64() >= Some(500)
    })
    .await;
    sink.stop().await;
    let event = &rig.bus.accepted()[0];
    assert_eq!((&*event.detail_type, event.data()), (topic, r#""hello""#));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn an_entry_in_kafkas_format_is_a_dead_letter_with_all_its_bytes() {
    let rig = Rig::new("kafka-entry").await;
    let hex = "000000000000000000000040ffffffff024fb6f78c0000000000000000018bcfe568000000018bcfe56800ffffffffffffffffff\
        ffffffffff000000011c00000001107b226964223a377d00";
    let body: Vec<u8> = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    let message = json!({ "value": binary(&body), "claimsBatchOf": 1, "properties": { "entry.format": "kafka" } });
    rig.publish(json!({ "messages": [message] })).await;
    assert_eq!(rig.drain().await.len(), 0);
    assert_mention(
        &rig.reasons().await,
        &["72 bytes are left after the batch's last message. It is in Kafka's format"],
    );
    assert_eq!(payload(&rig.dead_letters().await[0]), body);
}
