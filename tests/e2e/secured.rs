//! TLS and authentication towards Pulsar.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use harness::{Broker, Sink, clients::JAVA, eventually, free_port, scratch, web::Web};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::{
    rig::{BINARY, Rig, number},
    stuck::{StuckEvents, publish},
};

const PASSWORD: &str = "basic-password";
const GRANT: &str = "grant_type=client_credentials&client_id=a+b&client_secret=basic-password&audience=urn%3Asn";
const HTPASSWD: &str = "by-password:$apr1$saltsalt$WunfpnxP7Q8Lyt43BBWHc/";

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn each_kind_of_credentials_works_over_tls_and_a_wrong_one_says_so() {
    let folder = scratch("secured-files");
    let write = |name: &str, text: &str| {
        fs::write(folder.join(name), text).unwrap();
        folder.join(name).display().to_string()
    };
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let issue = |name: &str| {
        let (mut about, key) = (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
        about.distinguished_name.push(DnType::CommonName, name);
        let certificate = about.signed_by(&key, &authority).unwrap();
        (write(&format!("{name}.pem"), &certificate.pem()), write(&format!("{name}.key"), &key.serialize_pem()))
    };
    let (trust, server, client) = (write("ca.pem", &authority.pem()), issue("broker"), issue("by-certificate"));

    let (port, token_key) = (free_port(), BASE64_STANDARD.encode([7; 32]));
    let providers = ["Token", "Tls", "Basic"]
        .map(|kind| format!("org.apache.pulsar.broker.authentication.AuthenticationProvider{kind}"));
    // The test's own clients are anonymous. Credentials that are given must be right.
    let settings = [
        format!("brokerServicePortTls={port}\ntlsCertificateFilePath={}\ntlsKeyFilePath={}", server.0, server.1),
        format!("tlsTrustCertsFilePath={trust}\nauthenticationEnabled=true\nanonymousUserRole=anonymous"),
        format!("authenticationProviders={}\nauthenticationRefreshCheckSeconds=1", providers.join(",")),
        format!("tokenSecretKey=data:;base64,{token_key}\nbasicAuthConf={}", write("htpasswd", HTPASSWD)),
    ];
    let broker = Broker::start("secured-broker", &settings.each_ref().map(String::as_str)).await;
    let token = async |seconds: u32| {
        let answer = JAVA.request(&broker, json!({ "token": "by-token", "key": token_key, "seconds": seconds })).await;
        answer["token"].as_str().unwrap().to_owned()
    };
    let mut rig = Rig::on(&broker, "secured").await;
    // The first host is down.
    let url = format!("pulsar+ssl://127.0.0.1:{},127.0.0.1:{port}", free_port());
    let access = |kind: &str, params: &str| {
        let plugin = format!("org.apache.pulsar.client.impl.auth.Authentication{kind}");
        json!({ "serviceUrl": url, "tlsTrustCertsFilePath": trust, "authPlugin": plugin, "authParams": params })
    };

    let lasting = token(3600).await;
    let granted = json!({ "access_token": lasting, "expires_in": 3600 }).to_string();
    let issuer = Web::start(move |request| match request.uri.path() {
        "/realm/.well-known/openid-configuration" => {
            let host = request.headers["host"].to_str().unwrap();
            (200, json!({ "token_endpoint": format!("http://{host}/token") }).to_string())
        }
        "/token" if request.body == GRANT => (200, granted.clone()),
        _ => (401, json!({ "error": "invalid_client", "error_description": request.body }).to_string()),
    })
    .await;
    let oauth2 = |key: String| {
        let params = json!({ "issuerUrl": format!("{}/realm/", issuer.url), "audience": "urn:sn", "privateKey": key });
        access("OAuth2", &params.to_string())
    };
    let key = |client: &str| json!({ "client_id": client, "client_secret": PASSWORD }).to_string();
    let right = [
        ("by-token", oauth2(format!("file://{}", write("key.json", &key("a b"))))),
        ("by-token", access("Token", &format!("token:{lasting}"))),
        ("by-password", access("Basic", &format!("by-password:{PASSWORD}"))),
        ("by-certificate", access("Tls", &format!("tlsCertFile:{},tlsKeyFile:{}", client.0, client.1))),
    ];
    for (n, (role, access)) in (0..).zip(right) {
        rig.settings["pulsar"] = access;
        rig.publish_numbers(n..n + 1, 0).await;
        let mut sink = rig.start();
        rig.wait_for_backlog(0).await;
        assert_eq!(broker.subscriptions(rig.name).await[rig.name]["consumers"][0]["appId"], role);
        sink.stop().await;
        let (code, report, log) = rig.command(&["check"]).await;
        assert_eq!(code, 0, "{report}");
        assert!([sink.log(), report, log].iter().all(|text| !text.contains(&lasting) && !text.contains(PASSWORD)));
    }
    assert_eq!(issuer.requests().len(), 4, "the sink and the check each fetch one token");

    let by_name = format!("pulsar+ssl://localhost:{port}");
    let trusting = [
        json!({ "serviceUrl": by_name, "tlsTrustCertsFilePath": trust, "tlsEnableHostnameVerification": false }),
        json!({ "serviceUrl": by_name, "tlsAllowInsecureConnection": true }),
    ];
    for access in trusting {
        rig.settings["pulsar"] = access;
        rig.start().ready().await;
    }
    rig.settings["pulsar"] = json!({ "serviceUrl": url });
    Sink::start_with(BINARY, &rig.settings, |run| run.env("SSL_CERT_FILE", &trust)).ready().await;

    let wrong = [
        (access("Token", "not.a.token"), "AuthenticationError"),
        (oauth2(format!("data:application/json;base64,{}", BASE64_STANDARD.encode(key("other")))), "invalid_client"),
        (json!({ "serviceUrl": url }), "invalid peer certificate"),
        (json!({ "serviceUrl": url, "tlsEnableHostnameVerification": false }), "invalid peer certificate"),
        (json!({ "serviceUrl": by_name, "tlsTrustCertsFilePath": trust }), "not valid for name"),
    ];
    for (access, reason) in wrong {
        rig.settings["pulsar"] = access;
        let sink = rig.start();
        sink.unready("broker-handshake").await;
        sink.unready(reason).await;
        assert!(!sink.log().contains(PASSWORD));
    }

    rig.settings["pulsar"] = access("Token", &format!("file://{}", write("token", &token(10).await)));
    let mut sink = rig.start();
    sink.ready().await;
    write("token", &format!("{lasting}\n"));
    eventually("both connections have renewed", async || sink.log().matches("renewing").count() >= 2).await;
    rig.publish_numbers(4..5, 0).await;
    rig.wait_for_backlog(0).await;
    sink.stop().await;
    assert!(!sink.log().contains("blocked"));
    assert_eq!(rig.numbers(), [0, 1, 2, 3, 4]);
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn a_role_that_is_granted_only_its_topics_can_run_every_command() {
    let key = BASE64_STANDARD.encode([7; 32]);
    let broker = authorizing_broker("authorizing-broker", &key).await;
    let mut rig = Rig::on(&broker, "granted").await;
    rig.settings["pulsar"] = access_as_sink(&broker, &key).await;
    broker.create_partitioned("granted", 2).await;
    broker.on_topic("PUT", "granted-DLQ", None).await.unwrap();
    rig.publish(json!({ "messages": [{ "value": "{" }] })).await;
    let (code, report, _) = rig.command(&["check"]).await;
    assert!(code == 3 && report.matches("FAIL").count() == 2 && report.contains("AuthorizationError"), "{report}");

    let mut sink = rig.start();
    for (topic, actions, obstacle) in [
        ("granted", json!(["consume"]), "broker-refused"),
        ("granted-DLQ", json!(["produce", "consume"]), "dead-letter-refused"),
    ] {
        sink.unready(obstacle).await;
        broker.on_topic("POST", &format!("{topic}/permissions/sink"), Some(actions)).await.unwrap();
    }
    eventually("it is a dead letter", async || sink.metric("dead_letters_total").await == 1).await;
    sink.stop().await;
    let (code, report, _) = rig.command(&["check"]).await;
    assert!(code == 0 && report.contains("in 2 partitions"), "{report}");
    assert!(rig.command(&["dead-letters", "list"]).await.1.contains("invalid-json"));
}

#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn where_subscriptions_must_start_with_the_role_every_command_works() {
    let key = BASE64_STANDARD.encode([7; 32]);
    let broker = authorizing_broker("prefix-broker", &key).await;
    let actions = json!(["produce", "consume"]);
    broker.admin("POST", "namespaces/public/default/permissions/sink", Some(actions)).await.unwrap();
    broker.admin("POST", "namespaces/public/default/subscriptionAuthMode", Some("Prefix".into())).await.unwrap();
    let mut rig = Rig::on(&broker, "sink-prefixed").await;
    rig.settings["pulsar"] = access_as_sink(&broker, &key).await;
    broker.on_topic("PUT", "sink-prefixed/subscription/retaining", None).await.unwrap();
    let faults = ["InternalFailure", "MalformedDetail"];
    rig.bus.script().event_fault = Some(Box::new(move |event| faults.get(number(event) as usize).copied()));
    rig.publish_numbers(0..10, 0).await;

    let mut sink = rig.start();
    rig.wait_for_backlog(0).await;
    assert_eq!((sink.metric("parked_total").await, sink.metric("dead_letters_total").await), (1, 1));
    rig.bus.script().event_fault = None;
    rig.bus.wait_for(9).await;
    sink.stop().await;
    rig.settings["pulsar"]["webServiceUrl"] = broker.web_url().into();
    rig.settings["admin"]["listen"] = sink.admin.clone().into();
    for (arguments, printed) in [
        (&["check"][..], "readable"),
        (&["status"], "Dead letters  1"),
        (&["dead-letters", "list"], "event-refused"),
        (&["dead-letters", "redrive"], "Sent and removed 1 dead letter"),
        (&["preview"], r#""n":9"#),
        (&["replay", "--from", "1h"], "sent 10 events"),
    ] {
        let (code, output, log) = rig.command(arguments).await;
        assert!(code == 0 && output.contains(printed), "{arguments:?}: {output}\n{log}");
    }
}

/// The sink gives many permits after many small messages, and the large ones that follow fill its memory.
#[tokio::test]
#[ignore = "needs a broker: scripts/test"]
async fn a_token_that_expires_while_memory_is_full_is_renewed_and_other_topics_flow() {
    let key = BASE64_STANDARD.encode([7; 32]);
    let settings = [
        "authenticationEnabled=true\nanonymousUserRole=anonymous\nauthenticationRefreshCheckSeconds=15",
        "authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken",
        &format!("tokenSecretKey=data:;base64,{key}"),
    ];
    let broker = Broker::start("expiring-broker", &settings).await;
    let token_file = scratch("expiring-token").join("token");
    let write_token = async |seconds: u32| {
        let answer = JAVA.request(&broker, json!({ "token": "sink", "key": key, "seconds": seconds })).await;
        fs::write(&token_file, answer["token"].as_str().unwrap()).unwrap();
    };
    let mut rig = Rig::on(&broker, "paused").await;
    rig.settings["inputs"] = json!(["paused", "beside-paused"]);
    rig.settings["retainOrdering"] = true.into();
    // On a slow machine the sink reads less far ahead, and its permits must still be enough to fill the buffer.
    rig.settings["maxBufferedBytes"] = (8 << 20).into();
    rig.settings["pulsar"]["authPlugin"] = "AuthenticationToken".into();
    rig.settings["pulsar"]["authParams"] = format!("file://{}", token_file.display()).into();
    let watch = StuckEvents::start(&rig.bus, |n| n < 200);
    publish(&broker, "paused", 1000..1900, 0, 1).await;
    publish(&broker, "paused", 0..200, 500_000, 1).await;
    write_token(12).await;
    let sink = rig.start();
    sink.ready().await;
    write_token(3600).await;

    sink.logged("given back").await;
    eventually("both connections have renewed", async || sink.log().matches("renewing").count() >= 2).await;
    publish(&broker, "beside-paused", 200..300, 0, 10).await;
    watch.wait_for(200..300).await;
    watch.mend();
    watch.wait_for(0..200).await;
    assert!(!sink.log().contains("broker-unreachable"));
}

/// The test's own clients are anonymous, and may do anything.
async fn authorizing_broker(name: &str, token_key: &str) -> Broker {
    let settings = [
        "authenticationEnabled=true\nauthorizationEnabled=true\nanonymousUserRole=admin\nsuperUserRoles=admin",
        "authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken",
        &format!("tokenSecretKey=data:;base64,{token_key}"),
    ];
    Broker::start(name, &settings).await
}

/// The `pulsar` settings of the role `sink`.
async fn access_as_sink(broker: &Broker, token_key: &str) -> Value {
    let token =
        JAVA.request(broker, json!({ "token": "sink", "key": token_key, "seconds": 3600 })).await["token"].take();
    json!({ "serviceUrl": broker.url, "authPlugin": "AuthenticationToken", "authParams": token })
}
