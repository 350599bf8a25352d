//! How many bytes a consumer asks the broker for before it needs them.
//!
//! Every partition of a backlog has messages to send, but all partitions together go only as fast as the destination.
//! If each asked for all that it has room for, hundreds of partitions would fill the memory for no gain in speed. So a
//! consumer asks for about as much as it has got through lately. The sum over all partitions then follows the sink's
//! rate, whatever their number.

use std::time::Duration;

use tokio::time::Instant;

/// A consumer reads ahead for about this much work.
const HORIZON: Duration = Duration::from_millis(200);

/// The bytes that one consumer has taken lately, which is what it may read ahead.
///
/// Bytes fade from the count only while the consumer's caller is busy, and not while the consumer waits for the broker.
/// Behind a slow or distant broker the count therefore doubles with each round trip, until the waiting ends.
#[derive(Default)]
pub struct ReadAhead {
    recent_bytes: f64,
    /// When the caller went to work on the entries. It is `None` while the consumer waits for the broker.
    busy_since: Option<Instant>,
}

impl ReadAhead {
    /// Records that the caller has come for more entries, and returns how many bytes to ask for ahead.
    pub fn begin_wait(&mut self) -> usize {
        if let Some(busy_since) = self.busy_since.take() {
            let horizons = busy_since.elapsed().div_duration_f64(HORIZON);
            self.recent_bytes *= (-horizons).exp();
        }
        self.recent_bytes as usize
    }

    /// Records that the wait has brought entries of `bytes` bytes, on which the caller now goes to work.
    pub fn end_wait(&mut self, bytes: usize) {
        self.recent_bytes += bytes as f64;
        self.busy_since = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const ENTRY_BYTES: usize = 1000;

    /// Returns the bytes to read ahead after 1,000 entries, each of which took these times.
    async fn read_ahead_after(waiting: Duration, working: Duration) -> usize {
        let mut read_ahead = ReadAhead::default();
        for _ in 0..1000 {
            read_ahead.begin_wait();
            advance(waiting).await;
            read_ahead.end_wait(ENTRY_BYTES);
            advance(working).await;
        }
        read_ahead.begin_wait()
    }

    #[tokio::test(start_paused = true)]
    async fn a_consumer_reads_ahead_what_it_gets_through_in_the_horizon_however_slow_the_broker_is() {
        for waiting in [Duration::ZERO, HORIZON * 10] {
            for entries_per_horizon in [1, 10, 100] {
                let entries = read_ahead_after(waiting, HORIZON / entries_per_horizon).await.div_ceil(ENTRY_BYTES);
                assert_eq!(entries, entries_per_horizon as usize, "waiting {waiting:?}");
            }
        }
    }
}
