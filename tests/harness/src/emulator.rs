//! Two AWS emulators: moto, which checks policies, and ministack, which knows all of the pattern language.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    bus, free_port, http,
    process::{Service, asset, install, scratch},
};

const ACCOUNT: &str = "123456789012";

pub struct Emulator {
    pub url: String,
    _service: Service,
}

impl Emulator {
    async fn launch(name: &str, requirements: &str, configure: impl FnOnce(&mut Command, &str)) -> Self {
        install(Command::new(asset("python/run")).args([requirements, "--version"]));
        let port = free_port().to_string();
        let mut service = Service::start(scratch(name).join("emulator.log"), |command| {
            configure(command.arg(asset("python/run")).arg(requirements), &port);
            command.env("AWS_EC2_METADATA_DISABLED", "true")
        });
        let url = format!("http://127.0.0.1:{port}");
        service.wait_until("the emulator is up", async || http().get(&url).send().await.is_ok()).await;
        Self { url, _service: service }
    }

    /// It is empty.
    pub async fn start_ministack(name: &str) -> Self {
        let configure = |command: &mut Command, port: &str| {
            command.args(["-m", "ministack"]).envs([("BIND_HOST", "127.0.0.1"), ("GATEWAY_PORT", port)]);
            // It would remove containers if it found Docker.
            command.envs([("SFTP_ENABLED", "0"), ("IOT_MTLS_ENABLED", "0"), ("DOCKER_HOST", "tcp://127.0.0.1:9")]);
        };
        Self::launch(name, "ministack", configure).await
    }

    /// moto, with a bus whose rule feeds an SQS queue.
    pub async fn start(name: &str) -> Self {
        let configure = |command: &mut Command, port: &str| {
            command.args(["-m", "moto.server", "-H", "127.0.0.1", "-p", port]);
        };
        let emulator = Self::launch(name, "emulator", configure).await;
        let (name, queue) = (bus::NAME, format!("arn:aws:sqs:us-east-1:{ACCOUNT}:{}", bus::NAME));
        let pattern = json!({ "source": [{ "exists": true }] }).to_string();
        emulator.call("AmazonSQS.CreateQueue", json!({ "QueueName": name })).await;
        emulator.call("AWSEvents.CreateEventBus", json!({ "Name": name })).await;
        emulator
            .call("AWSEvents.PutRule", json!({ "Name": "all", "EventBusName": name, "EventPattern": pattern }))
            .await;
        let targets = json!({ "Rule": "all", "EventBusName": name, "Targets": [{ "Id": "queue", "Arn": queue }] });
        emulator.call("AWSEvents.PutTargets", targets).await;
        emulator
    }

    /// moto finds the service in the header. It checks no signature until `check_signatures`.
    fn request(&self, service: &str) -> reqwest::RequestBuilder {
        let scope = format!("dummy/20200101/us-east-1/{service}/aws4_request");
        let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        http().post(&self.url).header("authorization", signature)
    }

    async fn call(&self, target: &str, body: Value) -> Value {
        let (service, version) = if target.starts_with("AmazonSQS") { ("sqs", "1.0") } else { ("events", "1.1") };
        let request = self.request(service).header("content-type", format!("application/x-amz-json-{version}"));
        let answer = request.header("x-amz-target", target).body(body.to_string()).send().await.unwrap();
        answer.error_for_status().unwrap().json().await.unwrap_or_default()
    }

    pub async fn matches(&self, pattern: &Value, detail: Value) -> bool {
        let event = json!({
            "id": "1", "account": ACCOUNT, "region": "us-east-1", "time": "2020-01-01T00:00:00Z",
            "source": "s", "detail-type": "t", "resources": [], "detail": detail,
        });
        let request = json!({ "EventPattern": pattern.to_string(), "Event": event.to_string() });
        self.call("AWSEvents.TestEventPattern", request).await["Result"].as_bool().unwrap()
    }

    /// Some of the events in the queue that have not been taken yet.
    pub async fn take_events(&self) -> Vec<Value> {
        let queue = format!("{}/{ACCOUNT}/{}", self.url, bus::NAME);
        let request = json!({ "QueueUrl": queue, "MaxNumberOfMessages": 10, "VisibilityTimeout": 3600 });
        let answer = self.call("AmazonSQS.ReceiveMessage", request).await;
        let messages = answer["Messages"].as_array().into_iter().flatten();
        messages.map(|message| serde_json::from_str(message["Body"].as_str().unwrap()).unwrap()).collect()
    }

    /// Calls IAM, and returns the text of the elements `wanted`.
    pub async fn iam<const N: usize>(&self, action: &str, fields: &[(&str, &str)], wanted: [&str; N]) -> [String; N] {
        let form = [&[("Action", action), ("Version", "2010-05-08")], fields].concat();
        let answer = self.request("iam").form(&form).send().await.unwrap().error_for_status().unwrap();
        let xml = answer.text().await.unwrap();
        wanted.map(|name| xml.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap().to_owned())
    }

    /// Turns the checking of signatures and of IAM policies on or off.
    pub async fn check_signatures(&self, on: bool) {
        let request = http().post(format!("{}/moto-api/reset-auth", self.url)).header("content-type", "text/plain");
        request.body(if on { "0" } else { "inf" }).send().await.unwrap().error_for_status().unwrap();
    }
}
