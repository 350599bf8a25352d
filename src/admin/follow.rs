//! `/events`: the daemon's own events as JSON lines, for `events` on the same host.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use axum::{
    body::Body,
    extract::{ConnectInfo, RawQuery, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::sync::mpsc;

use super::Admin;
use crate::observe::{
    Observer,
    own::{Listener, OwnEvent, Types},
};

/// A reader that is further behind misses events, and is told how many.
const QUEUED_LINES: usize = 10_000;

struct Follower {
    types: Types,
    lines: mpsc::Sender<String>,
    missed: Arc<AtomicU64>,
}

impl Listener for Follower {
    fn types(&self) -> Types {
        self.types
    }

    fn hear(&self, _: &OwnEvent<'_>, json: &str) {
        match self.lines.try_reserve() {
            Ok(place) => place.send(format!("{json}\n")),
            Err(_) => drop(self.missed.fetch_add(1, Relaxed)),
        }
    }
}

/// The follower leaves the audience when its answer is dropped.
struct Reader {
    observer: Arc<Observer>,
    follower: Weak<Follower>,
    lines: mpsc::Receiver<String>,
    missed: Arc<AtomicU64>,
}

impl Reader {
    async fn next(mut self) -> Option<(Result<String, Infallible>, Self)> {
        let mut lines = Vec::new();
        self.lines.recv_many(&mut lines, QUEUED_LINES).await;
        lines.extend(
            Some(self.missed.swap(0, Relaxed))
                .filter(|&count| count > 0)
                .map(|count| format!("{{\"missed\":{count}}}\n")),
        );
        (!lines.is_empty()).then(|| (Ok(lines.concat()), self))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.observer.audience.remove(self.follower.as_ptr());
    }
}

pub async fn follow(
    State(admin): State<Arc<Admin>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    RawQuery(query): RawQuery,
) -> Response {
    if !peer.ip().to_canonical().is_loopback() {
        return (StatusCode::FORBIDDEN, "events are served to loopback only\n").into_response();
    }
    let query = query.unwrap_or_default();
    let types = url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "types");
    let types = match types.map_or("*".into(), |(_, types)| types).parse() {
        Ok(types) => types,
        Err(why) => return (StatusCode::BAD_REQUEST, why).into_response(),
    };
    let ((sender, lines), missed) = (mpsc::channel(QUEUED_LINES), Arc::<AtomicU64>::default());
    let follower = Arc::new(Follower { types, lines: sender, missed: missed.clone() });
    let reader = Reader { observer: admin.observer.clone(), follower: Arc::downgrade(&follower), lines, missed };
    admin.observer.audience.add(follower);
    let body = Body::from_stream(futures::stream::unfold(reader, Reader::next));
    ([(header::CONTENT_TYPE, "application/x-ndjson")], body).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{budget::Budgets, settings::Settings};

    #[tokio::test]
    async fn only_a_loopback_peer_is_served() {
        let observer = Arc::new(Observer::new(&Settings::default()));
        let admin = Arc::new(Admin { observer, budgets: Budgets::new(8, false), draining: Default::default() });
        for (peer, status) in [("127.0.0.1", 200), ("[::1]", 200), ("[::ffff:127.0.0.1]", 200), ("192.0.2.1", 403)] {
            let peer = ConnectInfo(format!("{peer}:1").parse().unwrap());
            assert_eq!(follow(State(admin.clone()), peer, RawQuery(None)).await.status(), status);
        }
        assert!(!admin.observer.audience.wants(&[crate::observe::own::Kind::MessageSent]));
    }
}
