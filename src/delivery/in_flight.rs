//! Deciding how many calls a delivery may have in flight.
//!
//! The number starts low, and grows with each answer up to a *ceiling*. A distant bus needs more calls in flight than a
//! near one to reach the same rate. But each call needs a connection, and a sink that is short of CPU time would open
//! every connection that it may, for no gain. So unless `maxInFlight` is set, the ceiling follows the round trip.

use std::time::Duration;

use crate::plan::USUAL_CALLS_IN_FLIGHT;

/// How many calls may be in flight at the start. It is low so that replicas that start together do not swamp a quota.
const FIRST_LIMIT: usize = 16;
/// The rate that a ceiling which follows the round trip allows. It is a fifth above the largest default quota of
/// PutEvents, because most calls take longer than the shortest round trip.
const CALLS_PER_SECOND: f64 = 12_000.0;

/// How a destination's ceiling is chosen.
#[derive(Clone, Copy)]
pub enum Ceiling {
    Fixed(usize),
    /// The ceiling follows the round trip, between `USUAL_CALLS_IN_FLIGHT` and `most`.
    ByRoundTrip {
        most: usize,
    },
}

/// The limit on one destination's calls in flight.
pub struct InFlightLimit {
    ceiling: Ceiling,
    /// How many answers have shown the destination to be up.
    answers: usize,
    /// The shortest time that such an answer has taken. Unlike the average, this time does not grow with the load.
    shortest_round_trip: Option<Duration>,
}

impl InFlightLimit {
    pub fn new(ceiling: Ceiling) -> Self {
        Self { ceiling, answers: 0, shortest_round_trip: None }
    }

    /// Records an answer that shows the destination to be up, which allows one more call in flight.
    pub fn note_answer(&mut self, round_trip: Duration) {
        self.answers += 1;
        if self.shortest_round_trip.is_none_or(|shortest| round_trip < shortest) {
            self.shortest_round_trip = Some(round_trip);
        }
    }

    /// Returns how many calls may be in flight now.
    pub fn current(&self) -> usize {
        (FIRST_LIMIT + self.answers).min(self.ceiling())
    }

    /// Returns the number up to which the limit grows.
    pub fn ceiling(&self) -> usize {
        match self.ceiling {
            Ceiling::Fixed(calls) => calls,
            Ceiling::ByRoundTrip { most } => {
                let round_trip = self.shortest_round_trip.unwrap_or_default();
                let needed = (round_trip.as_secs_f64() * CALLS_PER_SECOND) as usize;
                // A low limit on open files can put `most` below the usual number.
                needed.max(USUAL_CALLS_IN_FLIGHT).min(most)
            }
        }
    }
}
