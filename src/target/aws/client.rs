//! The SDK's client, with its region and credentials.

use std::time::Duration;

use aws_config::{
    BehaviorVersion, ConfigLoader, Region, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig, sts::AssumeRoleProvider, timeout::TimeoutConfig,
};
use aws_credential_types::{credential_fn::provide_credentials_fn, provider::error::CredentialsError};
use aws_sdk_eventbridge::{
    Client,
    config::{Builder, Credentials, SharedCredentialsProvider},
};

use crate::settings::TargetSettings;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
#[error("configs.region is not set, and the AWS default chain has none: set it to the bus's region, such as us-east-1")]
pub struct NoRegion;

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    pub credentials: SharedCredentialsProvider,
}

/// The sink's own identity, in `region`.
fn loader(settings: &TargetSettings, region: Option<Region>) -> ConfigLoader {
    let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(CALL_TIMEOUT).build();
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts)
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    if let Some(region) = region {
        loader = loader.region(region);
    }
    if let Some((id, secret)) = settings.access_key_id.clone().zip(settings.secret_access_key.clone()) {
        let read = move || Ok(Credentials::new(id.read()?, secret.read()?, None, None, "settings"));
        let provide = move || std::future::ready(read().map_err(|why: String| CredentialsError::provider_error(why)));
        loader = loader.credentials_provider(provide_credentials_fn(provide));
    }
    loader
}

pub async fn build(settings: &TargetSettings) -> Result<Session, NoRegion> {
    let region = settings.region.clone().or(settings.bus_region().map(String::from));
    let shared = loader(settings, region.map(Region::new)).load().await;
    let region = shared.region().ok_or(NoRegion)?;

    // The SDK's retries would multiply with ours, and resend entries that were accepted.
    let mut config = Builder::from(&shared).retry_config(RetryConfig::disabled());
    if let Some(endpoint) = &settings.endpoint {
        config = config.endpoint_url(endpoint);
    }
    let mut credentials = shared.credentials_provider().expect("there is a default chain");
    if let Some(role) = &settings.role {
        // Loaded anew: on a copy of `shared`, AWS_ENDPOINT_URL would beat this endpoint.
        let mut sts = loader(settings, Some(settings.sts_region.clone().map_or(region.clone(), Region::new)));
        if let Some(endpoint) = &settings.sts_endpoint {
            sts = sts.endpoint_url(endpoint);
        }
        let provider = AssumeRoleProvider::builder(role).session_name(&settings.role_session_name);
        credentials = SharedCredentialsProvider::new(provider.configure(&sts.load().await).build().await);
    }
    Ok(Session { client: Client::from_conf(config.credentials_provider(credentials.clone()).build()), credentials })
}
