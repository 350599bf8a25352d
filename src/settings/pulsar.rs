//! The `pulsar` section, whose keys are those of Pulsar's `client.conf`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Fault, target::Secret};
use crate::pulsar::{Access, Credentials, ServiceUrl};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PulsarSettings {
    pub service_url: String,
    pub listener_name: Option<String>,
    pub auth_plugin: Option<String>,
    pub auth_params: Option<Secret>,
    pub tls_trust_certs_file_path: Option<PathBuf>,
}

impl Default for PulsarSettings {
    fn default() -> Self {
        Self {
            service_url: "pulsar://localhost:6650".into(),
            listener_name: None,
            auth_plugin: None,
            auth_params: None,
            tls_trust_certs_file_path: None,
        }
    }
}

impl PulsarSettings {
    /// Also tries the files that it names.
    pub(super) fn access(&self) -> Result<Access, Fault> {
        let url = &self.service_url;
        if url.contains('@') {
            return Err(Fault::new("pulsar.serviceUrl", "holds a user or a password: put them in pulsar.authParams"));
        }
        let service = ServiceUrl::parse(url)
            .ok_or_else(|| Fault::of("pulsar.serviceUrl", url, "write pulsar://HOST:PORT or pulsar+ssl://HOST:PORT"))?;
        let (credentials, trust_store) = (self.credentials()?, self.tls_trust_certs_file_path.clone());
        if !service.tls && (trust_store.is_some() || matches!(credentials, Credentials::Certificate { .. })) {
            return Err(Fault::of("pulsar.serviceUrl", url, "certificates are set, so write pulsar+ssl://HOST:PORT"));
        }
        let access = Access { service, credentials, trust_store, listener_name: self.listener_name.clone() };
        let files = access.connector().and(access.credentials.present());
        files.map(|_| access).map_err(|why| Fault::new("pulsar", format_args!("names a file that will not do: {why}")))
    }

    fn credentials(&self) -> Result<Credentials, Fault> {
        let plugins = "choose from AuthenticationToken, AuthenticationTls, AuthenticationBasic";
        match (&self.auth_plugin, self.auth_params.as_ref().map(Secret::expose)) {
            (None, None) => Ok(Credentials::None),
            (None, Some(_)) => Err(Fault::new("pulsar.authPlugin", format_args!("is not set: {plugins}"))),
            (Some(plugin), params) => Credentials::parse(plugin, params.unwrap_or_default())
                .ok_or_else(|| Fault::of("pulsar.authPlugin", plugin, plugins))?
                .map_err(|form| Fault::new("pulsar.authParams", format_args!("has the wrong form: write {form}"))),
        }
    }
}
