//! The client for every HTTP service but AWS's.

use std::{path::Path, time::Duration};

use reqwest::{Client, Response, redirect::Policy};

use crate::{
    failure::causes,
    tls::{Tls, certificates},
};

/// It follows no redirect, which could carry a secret elsewhere. `also_trusted` adds to the system's trust store.
pub fn client(timeout: Duration, also_trusted: Option<&Path>) -> Result<Client, String> {
    let mut trusted = rustls_native_certs::load_native_certs().certs;
    trusted.extend(also_trusted.map(certificates).transpose()?.into_iter().flatten());
    let client = Client::builder().tls_backend_preconfigured(Tls::default().config_trusting(trusted)?);
    let client = client.user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));
    client.timeout(timeout).redirect(Policy::none()).build().map_err(explain)
}

/// For the daemon's own `admin.listen`.
pub fn local_client() -> Result<Client, String> {
    Client::builder().tls_certs_only([]).no_proxy().build().map_err(explain)
}

/// Without the URL, which may hold a secret.
pub fn explain(error: reqwest::Error) -> String {
    causes(&error.without_url()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// `None` as soon as it has more than `limit` bytes.
pub async fn body(mut answer: Response, limit: usize) -> Result<Option<Vec<u8>>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(explain)? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
