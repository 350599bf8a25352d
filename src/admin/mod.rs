//! What `admin.listen` serves.

mod follow;

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{budget::Budgets, observe::Observer};

pub struct Admin {
    pub observer: Arc<Observer>,
    pub budgets: Budgets,
    pub draining: CancellationToken,
}

impl Admin {
    pub async fn serve(self, listener: TcpListener, until: CancellationToken) {
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .route("/events", get(follow::follow))
            .with_state(Arc::new(self))
            .into_make_service_with_connect_info::<SocketAddr>();
        axum::serve(listener, routes)
            .with_graceful_shutdown(until.cancelled_owned())
            .await
            .expect("axum handles its own errors");
    }

    fn obstacles(&self) -> Vec<String> {
        if self.draining.is_cancelled() { vec!["stopping".into()] } else { self.observer.obstacles() }
    }
}

async fn readiness(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let obstacles = admin.obstacles();
    if obstacles.is_empty() {
        (StatusCode::OK, "ready\n".into())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n")
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let page = admin.observer.render_metrics(admin.budgets.used(), admin.obstacles().is_empty());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page)
}
