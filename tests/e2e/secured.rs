//! TLS and authentication towards Pulsar.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use harness::{Broker, clients::JAVA, eventually, free_port, scratch};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::rig::Rig;

const PASSWORD: &str = "basic-password";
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
        let answer = JAVA.ask(&broker, json!({ "token": "by-token", "key": token_key, "seconds": seconds })).await;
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
    let right = [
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
        assert!(!sink.log().contains(&lasting) && !sink.log().contains(PASSWORD));
    }

    let wrong = [
        (access("Token", "not.a.token"), "AuthenticationError"),
        (json!({ "serviceUrl": url }), "invalid peer certificate"),
        (
            json!({ "serviceUrl": format!("pulsar+ssl://localhost:{port}"), "tlsTrustCertsFilePath": trust }),
            "not valid for name",
        ),
    ];
    for (access, reason) in wrong {
        rig.settings["pulsar"] = access;
        let sink = rig.start();
        sink.unready("broker-handshake").await;
        sink.unready(reason).await;
    }

    rig.settings["pulsar"] = access("Token", &format!("file://{}", write("token", &token(10).await)));
    let mut sink = rig.start();
    sink.ready().await;
    write("token", &format!("{lasting}\n"));
    eventually("both connections have renewed", async || sink.log().matches("renewing").count() >= 2).await;
    rig.publish_numbers(3..4, 0).await;
    rig.wait_for_backlog(0).await;
    sink.stop().await;
    assert!(!sink.log().contains("blocked"));
    assert_eq!(rig.numbers(), [0, 1, 2, 3]);
}
