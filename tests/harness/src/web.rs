//! A web server that answers as a test tells it to.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
    serve::ListenerExt,
};
use tokio::{net::TcpListener, task::JoinHandle};

#[derive(Clone, Debug)]
pub struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Web {
    pub url: String,
    requests: Arc<Mutex<Option<Vec<Request>>>>,
    server: JoinHandle<()>,
}

impl Web {
    /// `answer` gives the status and the body. The status 0 never answers.
    pub async fn start(answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, answer) = (Arc::new(Mutex::new(Some(Vec::new()))), Arc::new(Mutex::new(answer)));
        let seen = requests.clone();
        let routes = Router::new().fallback(async move |uri, headers, body| {
            let request = Request { uri, headers, body };
            let (status, body) = answer.lock().unwrap()(&request);
            if let Some(seen) = &mut *seen.lock().unwrap() {
                seen.push(request);
            }
            if status == 0 {
                tokio::time::sleep(Duration::MAX).await;
            }
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")], body)
        });
        let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
        Self { url, requests, server: tokio::spawn(async { axum::serve(listener, routes).await.unwrap() }) }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone().unwrap()
    }

    pub fn keep_no_requests(&self) {
        self.requests.lock().unwrap().take();
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.server.abort();
    }
}
