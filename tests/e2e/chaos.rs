//! Kills of the sink and of the broker, mixed with every class of bus fault. `SEED` tries another mix.

use std::{collections::BTreeMap, time::Duration};

use harness::{Broker, Sink, bus::Entry, clients::JAVA};
use serde_json::json;

use crate::rig::{BINARY, Rig, number, payload};

const STEPS: usize = 14;
const MESSAGES_PER_STEP: u64 = 1500;

fn is_refused(number: u64) -> bool {
    number % 211 == 3
}

/// With its number, white space and digits that a parser would not keep. Some are cut short.
fn text(number: u64, random: &mut fastrand::Rng) -> String {
    let padding = "é".repeat(if random.u8(..200) == 0 { 30_000 } else { random.usize(..200) });
    let end = if number % 307 == 5 { "" } else { "}" };
    format!(r#"{{"n": {number}, "total": {}.10, "note": "{padding}"{end}"#, random.u128(..))
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn every_message_ends_as_an_event_or_a_dead_letter_unchanged() {
    let mut random = fastrand::Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let mut broker = Broker::start("chaos-broker", &[]).await;
    broker.create_partitioned("chaos", 3).await;
    let Rig { bus, name, mut settings, .. } = Rig::on(&broker, "chaos").await;
    settings["maxBufferedBytes"] = (2 << 20).into();
    settings["shutdownTimeoutMs"] = 1000.into();
    settings["configs"]["maxInFlight"] = 4.into();
    let mut chance = random.fork();
    bus.script().delay = Duration::from_millis(20);
    bus.script().entry_fault = Some(Box::new(move |event| match chance.u8(..40) {
        _ if is_refused(number(event)) => Some("MalformedDetail"),
        fault => ["InternalFailure", "ThrottlingException"].get(fault as usize).copied(),
    }));

    let mut replicas = [(); 2].map(|()| Sink::start(BINARY, &settings));
    let mut ledger = BTreeMap::new();
    let mut steps: Vec<_> = (0..STEPS).map(|step| step % 7).collect();
    random.shuffle(&mut steps);
    for step in steps {
        let numbers = ledger.len() as u64..ledger.len() as u64 + MESSAGES_PER_STEP;
        ledger.extend(numbers.clone().map(|number| (number, text(number, &mut random))));
        let messages: Vec<_> = numbers.map(|number| json!({ "value": ledger[&number] })).collect();
        let compression = random.choice(["NONE", "LZ4", "ZSTD", "ZLIB"]);
        let mut request = json!({ "topic": name, "compression": compression, "messages": messages });
        if random.bool() {
            request["batch"] = random.u8(2..100).into()
        } else {
            request["chunkBytes"] = 20_000.into()
        }
        let calls = bus.script().calls.len();
        JAVA.ask(&broker, request).await;
        harness::eventually("calls are made", async || bus.script().calls.len() > calls).await;

        let replica = &mut replicas[random.usize(..2)];
        match step {
            0 | 1 => *replica = Sink::start(BINARY, &settings),
            2 => {
                replica.terminate();
                replica.exit_code().await;
                *replica = Sink::start(BINARY, &settings);
            }
            3 => broker.restart().await,
            fault => {
                let refusal =
                    [(503, "ServiceUnavailable"), (400, "AccessDeniedException"), (400, "ExpiredTokenException")];
                let mut left = random.u8(3..10);
                bus.script().call_fault = Some(Box::new(move |_| {
                    left = left.checked_sub(1)?;
                    Some(refusal[fault - 4])
                }));
            }
        }
    }
    let rig = Rig { broker: &broker, bus, name, settings };
    rig.wait_for_backlog(0).await;
    drop(replicas);

    let letters = rig.dead_letters().await.into_iter().map(|letter| String::from_utf8(payload(&letter)).unwrap());
    let sorted = |texts: &mut dyn Iterator<Item = String>| texts.collect::<std::collections::BTreeSet<_>>();
    let (bad, good): (BTreeMap<_, _>, BTreeMap<_, _>) =
        ledger.into_iter().partition(|(number, text)| is_refused(*number) || !text.ends_with('}'));
    assert!(
        sorted(&mut rig.bus.accepted().iter().map(Entry::data).map(String::from)) == sorted(&mut good.into_values())
    );
    assert!(sorted(&mut letters.into_iter()) == sorted(&mut bad.into_values()));
}
