//! Moves messages from Apache Pulsar to Amazon EventBridge. `docs/architecture.md` shows how the modules fit.

mod admin;
mod app;
mod backoff;
mod budget;
mod cached;
pub mod cli;
mod cloudevent;
mod dead_letter;
mod decode;
mod delivery;
mod event;
mod failure;
mod http;
mod json;
mod limits;
mod message;
mod notify;
mod observe;
mod panics;
mod pattern;
mod pipeline;
mod pulsar;
mod receipt;
mod route;
mod schema;
mod secret;
mod settings;
mod source;
mod target;
mod tasks;
mod template;
mod tls;
mod topic;
mod turn;
mod yaml;

/// What tells this replica from the others. In Kubernetes it is the pod's name.
fn replica() -> String {
    std::env::var_os("HOSTNAME").unwrap_or_else(gethostname::gethostname).to_string_lossy().into()
}

/// For each thread. Decoding recurses for each level of a payload, up to its limit.
pub const STACK_BYTES: usize = 16 << 20;
