//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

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
    pub async fn serve(self, listener: TcpListener) {
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(self));
        axum::serve(listener, routes).await.expect("axum handles its own errors");
    }
}

async fn readiness(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let obstacles = if admin.draining.is_cancelled() { vec!["stopping".into()] } else { admin.observer.obstacles() };
    if obstacles.is_empty() {
        (StatusCode::OK, "ready\n".into())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, obstacles.join("\n") + "\n")
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let page = admin.observer.metrics.render(admin.budgets.used());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page)
}
