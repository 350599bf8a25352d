//! How to reach a cluster and prove who we are. Files are read at each use, so that they can rotate.

use std::{
    error::Error,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use url::Url;

#[derive(Default)]
pub struct Access {
    pub service: ServiceUrl,
    pub credentials: Credentials,
    /// With none, the system's.
    pub trust_store: Option<PathBuf>,
    pub listener_name: Option<String>,
}

#[derive(Default)]
pub struct ServiceUrl {
    /// Each is `host:port`.
    pub sockets: Vec<String>,
    pub tls: bool,
}

impl ServiceUrl {
    pub fn parse(url: &str) -> Option<Self> {
        let (tls, port, hosts) = match url.split_once("://")? {
            ("pulsar", hosts) => (false, 6650, hosts),
            ("pulsar+ssl", hosts) => (true, 6651, hosts),
            _ => return None,
        };
        let socket = |host: &str| {
            let url = Url::parse(&format!("pulsar://{}", host.trim())).ok()?;
            Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(port)))
        };
        Some(Self { sockets: hosts.split([',', ';']).map(socket).collect::<Option<_>>()?, tls })
    }
}

#[derive(Default)]
pub enum Credentials {
    #[default]
    None,
    Token(String),
    TokenFile(PathBuf),
    /// `user:password`.
    Basic(String),
    Certificate {
        chain: PathBuf,
        key: PathBuf,
    },
}

/// `file:/a`, `file:///a` and `/a` are the same.
fn path(text: &str) -> PathBuf {
    text.strip_prefix("file://").or(text.strip_prefix("file:")).unwrap_or(text).into()
}

impl Credentials {
    /// From `authPlugin` and `authParams`. `None` for an unknown plugin, and the parameters' form if they lack it.
    pub fn parse(plugin: &str, params: &str) -> Option<Result<Self, &'static str>> {
        let json = serde_json::from_str::<Map<String, Value>>(params).ok();
        let field = |name: &str| match &json {
            Some(fields) => fields.get(name)?.as_str(),
            None => params.split(',').find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix(':')),
        };
        let plain = Some(params).filter(|params| !params.is_empty() && !params.starts_with('{'));
        Some(match plugin.trim_start_matches("org.apache.pulsar.client.impl.auth.") {
            "AuthenticationToken" => match field("token").or(plain) {
                Some(file) if file.starts_with("file:") => Ok(Self::TokenFile(path(file))),
                token => token.map(|token| Self::Token(token.trim().into())).ok_or("token:JWT or file:///PATH"),
            },
            "AuthenticationBasic" => {
                let from_json = json.as_ref().and(field("userId").zip(field("password")));
                let pair = from_json.or(plain.and_then(|plain| plain.split_once(':')));
                pair.map(|(user, password)| Self::Basic(format!("{user}:{password}"))).ok_or("USER:PASSWORD")
            }
            "AuthenticationTls" => (field("tlsCertFile").zip(field("tlsKeyFile")))
                .map(|(chain, key)| Self::Certificate { chain: path(chain), key: path(key) })
                .ok_or("tlsCertFile:PATH,tlsKeyFile:PATH"),
            _ => return None,
        })
    }

    /// The method's name and its data.
    pub fn present(&self) -> Result<Option<(&'static str, Vec<u8>)>, String> {
        Ok(match self {
            Self::None => None,
            Self::Token(token) => Some(("token", token.clone().into())),
            Self::TokenFile(file) => Some(("token", from_file(file, |file| fs::read(file))?.trim_ascii().into())),
            Self::Basic(pair) => Some(("basic", pair.clone().into())),
            Self::Certificate { .. } => Some(("tls", Vec::new())),
        })
    }
}

fn from_file<T, E: Error>(file: &Path, read: impl FnOnce(&Path) -> Result<T, E>) -> Result<T, String> {
    read(file).map_err(|error| format!("{file:?} cannot be read: {error}"))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Vec<_> = from_file(file, |file| CertificateDer::pem_file_iter(file)?.collect())?;
    if found.is_empty() { Err(format!("{file:?} holds no PEM certificate")) } else { Ok(found) }
}

impl Access {
    /// `None` without TLS. Host names are always verified.
    pub fn connector(&self) -> Result<Option<TlsConnector>, String> {
        if !self.service.tls {
            return Ok(None);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.trust_store {
            Some(file) => certificates(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().expect("the default provider has them");
        let config = config.with_root_certificates(roots);
        let config = match &self.credentials {
            Credentials::Certificate { chain, key } => {
                // The parser's own error can quote the file.
                let private = PrivateKeyDer::from_pem_slice(&from_file(key, |key| fs::read(key))?);
                let private = private.map_err(|_| format!("{key:?} holds no unencrypted PEM key"))?;
                let config = config.with_client_auth_cert(certificates(chain)?, private);
                config.map_err(|error| format!("{key:?} does not go with {chain:?}: {error}"))?
            }
            _ => config.with_no_client_auth(),
        };
        Ok(Some(Arc::new(config).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_read_in_each_of_pulsars_spellings() {
        let data = |plugin, params| Credentials::parse(plugin, params).unwrap().ok()?.present().unwrap();
        for params in ["token:a.b", "a.b", r#"{"token": "a.b"}"#] {
            assert_eq!(data("AuthenticationToken", params), Some(("token", b"a.b".into())));
        }
        for params in ["me:p,w:d", r#"{"userId": "me", "password": "p,w:d"}"#] {
            assert_eq!(data("AuthenticationBasic", params), Some(("basic", b"me:p,w:d".into())));
        }
        assert_eq!(data("AuthenticationToken", r#"{"tokn": "a.b"}"#), None);
    }

    #[test]
    fn a_url_may_list_several_hosts() {
        assert_eq!(ServiceUrl::parse("pulsar+ssl://a,[::1]:7/").unwrap().sockets, ["a:6651", "[::1]:7"]);
        assert!(ServiceUrl::parse("pulsar://a,").is_none());
    }
}
