//! The SDK's client, with its region and credentials.

use std::time::Duration;

use aws_config::{
    BehaviorVersion, Region, retry::RetryConfig, stalled_stream_protection::StalledStreamProtectionConfig,
    sts::AssumeRoleProvider, timeout::TimeoutConfig,
};
use aws_sdk_eventbridge::{
    Client,
    config::{Builder, Credentials},
};

use crate::settings::TargetSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
#[error("configs.region is not set, and the AWS default chain has none: set it to the bus's region, such as us-east-1")]
pub struct NoRegion;

pub async fn build(settings: &TargetSettings) -> Result<Client, NoRegion> {
    let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(CALL_TIMEOUT).build();
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts)
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    if let Some(region) = settings.region.as_deref().or(settings.bus_region()) {
        loader = loader.region(Region::new(region.to_owned()));
    }
    if let (Some(id), Some(secret)) = (&settings.access_key_id, &settings.secret_access_key) {
        loader = loader.credentials_provider(Credentials::new(id.expose(), secret.expose(), None, None, "settings"));
    }
    let shared = loader.load().await;
    shared.region().ok_or(NoRegion)?;

    // The SDK's retries would multiply with ours, and resend entries that were accepted.
    let mut config = Builder::from(&shared).retry_config(RetryConfig::disabled());
    if let Some(endpoint) = &settings.endpoint {
        config = config.endpoint_url(endpoint);
    }
    if let Some(role) = &settings.role {
        let mut sts = shared.to_builder();
        if let Some(endpoint) = &settings.sts_endpoint {
            sts = sts.endpoint_url(endpoint);
        }
        if let Some(region) = &settings.sts_region {
            sts = sts.region(Region::new(region.clone()));
        }
        let provider = AssumeRoleProvider::builder(role).session_name(&settings.role_session_name);
        config = config.credentials_provider(provider.configure(&sts.build()).build().await);
    }
    Ok(Client::from_conf(config.build()))
}
