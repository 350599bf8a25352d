//! The wiring of each command.

mod preview;
mod run;

use std::{process::ExitCode, sync::Arc};

pub use self::{preview::preview, run::run};
use crate::{
    budget::Budgets,
    decode::Descriptors,
    observe::{Identity, Observer},
    pulsar::{Access, Client},
    settings::Settings,
    source::Context,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Environment(String),
}

impl Error {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Failed(_) => 1,
            Self::Usage(_) => 2,
            Self::Environment(_) => 3,
        })
    }
}

/// What the sources need. It opens no connection yet.
fn source_context(settings: &Settings, access: Access, descriptors: Descriptors) -> Context {
    let budgets = Budgets::new(settings.max_buffered_bytes);
    let Settings { tenant, namespace, name, .. } = settings;
    Context {
        client: Client::new(access, budgets.packed.clone()),
        budgets,
        descriptors,
        observer: Arc::new(Observer::new(&Identity { tenant, namespace, name })),
    }
}
