//! What the operator sees: logs, metrics, readiness and the daemon's own events.

mod health;
mod limiter;
mod log;
mod metrics;
mod occurrence;
pub mod own;

use std::time::Instant;

use self::{
    health::Health,
    limiter::Limiter,
    own::{Audience, Kind},
};
pub use self::{
    health::Status,
    log::{LogFormat, start_logging},
    metrics::Metrics,
    occurrence::{Attempt, Dependency, Occurrence, Step},
};
use crate::{failure::Failure, settings::Settings};

pub struct Observer {
    pub metrics: Metrics,
    pub audience: Audience,
    health: Health,
    limiter: Limiter,
}

impl Observer {
    pub fn new(settings: &Settings) -> Self {
        let (metrics, audience) = (Metrics::new(settings), Audience::new(&settings.name));
        Self { metrics, audience, health: Health::default(), limiter: Limiter::default() }
    }

    /// For delivering the daemon's own events. It logs, and counts those that are lost. It raises nothing, and has no
    /// say in readiness.
    pub fn aside(&self) -> Self {
        let (metrics, audience) = (self.metrics.aside(), Audience::new(""));
        Self { metrics, audience, health: Health::past_its_start(), limiter: Limiter::default() }
    }

    pub fn note(&self, occurrence: Occurrence<'_>) {
        self.metrics.count(occurrence);
        log::write(occurrence, &self.limiter);
        self.audience.tell(occurrence);
    }

    #[inline]
    pub fn step<T>(&self, step: Step<'_>, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        if !self.audience.wants(&[Kind::StepStarted, Kind::StepCompleted, Kind::StepFailed]) {
            return work();
        }
        self.note(Occurrence::StepStarted(step));
        let (start, outcome) = (Instant::now(), work());
        self.note(Occurrence::StepEnded(step, start.elapsed(), outcome.as_ref().err()));
        outcome
    }

    pub fn render_metrics(&self, buffered_bytes: usize, is_ready: bool) -> String {
        self.metrics.render(buffered_bytes, is_ready, self.health.blocks())
    }
}
