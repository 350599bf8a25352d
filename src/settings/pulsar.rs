//! The `pulsar` section, whose keys are those of Pulsar's `client.conf`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Fault;
use crate::{
    pulsar::{Access, Credentials, ServiceUrl},
    secret::Secret,
    tls::{Checks, Tls},
};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PulsarSettings {
    /// `pulsar+ssl://` for TLS. Of several hosts, with commas between them, the first that answers is used.
    pub service_url: String,
    /// Which of the brokers' advertised listeners to use.
    pub listener_name: Option<String>,
    /// `AuthenticationToken`, `AuthenticationOAuth2`, `AuthenticationTls` or `AuthenticationBasic`.
    pub auth_plugin: Option<String>,
    /// The plugin's parameters, such as `file:///run/secrets/token`.
    pub auth_params: Option<Secret>,
    /// PEM certificates to trust. If unset, the system's.
    pub tls_trust_certs_file_path: Option<PathBuf>,
    /// A client certificate in PEM, for a cluster that asks for one beside a token.
    pub tls_certificate_file_path: Option<PathBuf>,
    /// Its key.
    pub tls_key_file_path: Option<PathBuf>,
    /// `false` accepts a trusted certificate of any name.
    pub tls_enable_hostname_verification: bool,
    /// `true` accepts any certificate.
    pub tls_allow_insecure_connection: bool,
}

impl Default for PulsarSettings {
    fn default() -> Self {
        Self {
            service_url: "pulsar://localhost:6650".into(),
            listener_name: None,
            auth_plugin: None,
            auth_params: None,
            tls_trust_certs_file_path: None,
            tls_certificate_file_path: None,
            tls_key_file_path: None,
            tls_enable_hostname_verification: true,
            tls_allow_insecure_connection: false,
        }
    }
}

impl PulsarSettings {
    /// Also tries the files that it names. It is of no use if there are faults.
    pub(super) fn access(&self, faults: &mut Vec<Fault>) -> Access {
        let credentials = self.credentials().map_err(|fault| faults.push(fault)).unwrap_or_default();
        let tls = self.tls(&credentials, faults);
        let has_certificates = tls.trust_store.is_some() || tls.identity.is_some();
        let service = self.service(has_certificates).map_err(|fault| faults.push(fault)).unwrap_or_default();

        let files =
            [credentials.read_files().err(), (service.tls && has_certificates).then(|| tls.config().err()).flatten()];
        let fault = |why| Fault::new("pulsar", format_args!("names a file that will not do: {why}"));
        faults.extend(files.into_iter().flatten().map(fault));
        Access { service, credentials, tls, listener_name: self.listener_name.clone() }
    }

    fn service(&self, has_certificates: bool) -> Result<ServiceUrl, Fault> {
        let (key, url) = ("pulsar.serviceUrl", &self.service_url);
        match ServiceUrl::parse(url) {
            _ if url.contains('@') => Err(Fault::new(key, "holds a user or a password: put them in pulsar.authParams")),
            None => Err(Fault::of(key, url, "write pulsar://HOST:PORT or pulsar+ssl://HOST:PORT")),
            Some(service) if has_certificates && !service.tls => {
                Err(Fault::of(key, url, "certificates are set, so write pulsar+ssl://HOST:PORT"))
            }
            Some(service) => Ok(service),
        }
    }

    fn credentials(&self) -> Result<Credentials, Fault> {
        let plugins = format!("choose from {}", Credentials::PLUGINS);
        match (&self.auth_plugin, self.auth_params.as_ref().map(Secret::as_typed)) {
            (None, None) => Ok(Credentials::None),
            (None, Some(_)) => Err(Fault::new("pulsar.authPlugin", format_args!("is not set: {plugins}"))),
            (Some(plugin), params) => Credentials::parse(plugin, params.unwrap_or_default())
                .ok_or_else(|| Fault::of("pulsar.authPlugin", plugin, plugins))?
                .map_err(|form| Fault::new("pulsar.authParams", format_args!("has the wrong form: write {form}"))),
        }
    }

    fn tls(&self, credentials: &Credentials, faults: &mut Vec<Fault>) -> Tls {
        if self.tls_certificate_file_path.is_some() != self.tls_key_file_path.is_some() {
            faults.push(Fault::new("pulsar.tlsCertificateFilePath", "and tlsKeyFilePath go together: set both"));
        }
        let identity = match credentials {
            Credentials::Certificate { chain, key } => Some((chain.clone(), key.clone())),
            _ => self.tls_certificate_file_path.clone().zip(self.tls_key_file_path.clone()),
        };
        let checks = match (self.tls_allow_insecure_connection, self.tls_enable_hostname_verification) {
            (true, _) => Checks::None,
            (false, false) => Checks::Issuer,
            (false, true) => Checks::IssuerAndName,
        };
        Tls { trust_store: self.tls_trust_certs_file_path.clone(), identity, checks }
    }
}
