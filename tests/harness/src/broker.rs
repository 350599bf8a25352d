//! A real Pulsar broker.

use std::path::PathBuf;

use reqwest::Method;
use serde_json::Value;

use crate::{
    eventually, free_port, http,
    process::{Service, asset, install, scratch},
};

pub struct Broker {
    pub url: String,
    admin_url: String,
    folder: PathBuf,
    arguments: Vec<String>,
    service: Option<Service>,
}

impl Broker {
    /// `settings` are the broker's, as `KEY=VALUE`.
    pub async fn start(name: &str, settings: &[&str]) -> Self {
        install("broker/java", &["-version"]);
        let (port, admin_port) = (free_port(), free_port());
        let ports =
            [free_port().to_string(), format!("brokerServicePort={port}"), format!("webServicePort={admin_port}")];
        let mut broker = Self {
            url: format!("pulsar://127.0.0.1:{port}"),
            admin_url: format!("http://127.0.0.1:{admin_port}/admin/v2"),
            folder: scratch(name),
            arguments: ports.into_iter().chain(settings.iter().map(|setting| setting.to_string())).collect(),
            service: None,
        };
        broker.restart().await;
        broker
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.service = None;
    }

    /// On the same ports, with the same data.
    pub async fn restart(&mut self) {
        self.kill();
        let mut service = Service::start(self.folder.join("broker.log"), |command| {
            command.arg(asset("broker/start")).arg(&self.folder).args(&self.arguments)
        });
        let has_namespace = async || match http().get(format!("{}/namespaces/public", self.admin_url)).send().await {
            Ok(answer) => answer.text().await.is_ok_and(|namespaces| namespaces.contains("public/default")),
            Err(_) => false,
        };
        service.wait_until("the broker is up", has_namespace).await;
        self.service = Some(service);
    }

    /// Calls the admin API. `None` if what `path` names does not exist.
    pub async fn admin(&self, method: &str, path: &str, body: Option<Value>) -> Option<Value> {
        let request = http().request(method.parse::<Method>().unwrap(), format!("{}/{path}", self.admin_url));
        let answer = body.iter().fold(request, |request, body| request.json(body)).send().await.unwrap();
        let (status, text) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success() || status == 404, "{method} {path}: {status} {text}");
        status.is_success().then(|| serde_json::from_str(&text).unwrap_or_default())
    }

    /// Calls the admin API for a topic in `public/default`.
    pub async fn on_topic(&self, method: &str, path: &str, body: Option<Value>) -> Option<Value> {
        self.admin(method, &format!("persistent/public/default/{path}"), body).await
    }

    pub async fn create_partitioned(&self, topic: &str, partitions: u32) {
        self.on_topic("PUT", &format!("{topic}/partitions"), Some(partitions.into())).await.unwrap();
    }

    /// Lets a topic take any mix of schemas.
    pub async fn allow_any_schema(&self) {
        let path = "namespaces/public/default/schemaCompatibilityStrategy";
        self.admin("PUT", path, Some("ALWAYS_COMPATIBLE".into())).await.unwrap();
    }

    /// The stats of each subscription, by name.
    pub async fn subscriptions(&self, topic: &str) -> Value {
        let partitioned = self.on_topic("GET", &format!("{topic}/partitions"), None).await;
        let kind =
            if partitioned.is_some_and(|about| about["partitions"] != 0) { "partitioned-stats" } else { "stats" };
        let stats = self.on_topic("GET", &format!("{topic}/{kind}?getPreciseBacklog=true"), None).await;
        stats.unwrap_or_default()["subscriptions"].take()
    }

    /// In entries. `None` if there is no such subscription.
    pub async fn backlog(&self, topic: &str, subscription: &str) -> Option<u64> {
        self.subscriptions(topic).await[subscription]["msgBacklog"].as_u64()
    }

    pub async fn wait_for_backlog(&self, topic: &str, subscription: &str, entries: u64) {
        let reached = async || self.backlog(topic, subscription).await == Some(entries);
        eventually(&format!("the backlog of {topic} is {entries}"), reached).await;
    }
}
