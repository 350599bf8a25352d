//! Keeping the calls in flight within the limit on open files. A call is one HTTP request, and needs a socket. A
//! process that has run out of sockets cannot even answer its health probes.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;

use crate::plan::{Destination, Plan, Recipient};

/// The open files that are set aside for everything but calls: the brokers, the admin server, name lookups and files.
const RESERVED_FILES: u64 = 128;
/// The sockets to allow for each call. A call that finds no idle connection starts to open one. If another connection
/// becomes free first, the call takes that connection, and the new one stays in the HTTP client's pool as a spare.
const SOCKETS_PER_CALL: u64 = 2;
/// The highest soft limit that the sink asks for. Some systems refuse a soft limit as high as their hard limit.
const HIGHEST_SOFT_LIMIT: u64 = 1 << 16;

/// Makes the calls in flight fit the limit on open files. Raises the soft limit, and if that is not enough, lowers
/// every `maxInFlight` in the same proportion, but not below 1. Call it before any client is built from `plan`.
pub fn fit_calls(plan: &mut Plan) {
    let Some(open_files) = raise_open_files_limit() else { return };
    let possible_calls = (open_files.saturating_sub(RESERVED_FILES) / SOCKETS_PER_CALL) as f64;
    let limits = in_flight_limits(plan);
    let wanted_calls: f64 = limits.iter().map(|limit| **limit as f64).sum();
    if wanted_calls <= possible_calls {
        return;
    }
    warn!(
        open_files,
        hint = "Raise the hard limit, as with `ulimit -n`.",
        "maxInFlight is lowered to fit the limit on open files"
    );
    for limit in limits {
        *limit = ((*limit as f64 * possible_calls / wanted_calls) as usize).max(1);
    }
}

/// Raises the soft limit on open files as far as it can, and returns the limit then in force. `None` means no limit.
fn raise_open_files_limit() -> Option<u64> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(HIGHEST_SOFT_LIMIT, |maximum| maximum.min(HIGHEST_SOFT_LIMIT));
    if current.is_some_and(|current| current < wanted) {
        // A refusal needs no handling, because the limit that is really in force is read below.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
    getrlimit(Resource::Nofile).current
}

/// Returns the `maxInFlight` of everything that the sink calls over HTTP.
fn in_flight_limits(plan: &mut Plan) -> Vec<&mut usize> {
    let mut limits = Vec::new();
    for destination in plan.destinations.values_mut() {
        limits.push(match destination {
            Destination::Target(target) => &mut target.max_in_flight,
            Destination::Bucket(bucket) => &mut bucket.max_in_flight,
            Destination::Enrichment(enrichment) => &mut enrichment.settings.webhook.max_in_flight,
        });
    }
    for subscription in &mut plan.own_events {
        match &mut subscription.recipient {
            Recipient::Target(target) => limits.push(&mut target.max_in_flight),
            Recipient::Webhook { settings, .. } => limits.push(&mut settings.max_in_flight),
            // Events for a topic go over a connection to a broker, which `RESERVED_FILES` covers.
            Recipient::Topic(_) => {}
        }
    }
    limits
}
