//! Attaching to read a partition once through, and knowing where that ends.

use std::ops::Range;

use pulsar::proto::{command_subscribe::InitialPosition, *};
use tracing::warn;

use super::{
    Client, Error,
    entry::Entry,
    frame::command,
    subscription::{Attachment, Inbox},
};
use crate::{
    message::{Position, now},
    topic::Partition,
};

/// A reader whose last entry is one that the broker withholds, such as a transaction's marker, ends after this silence.
const IDLE_TICKS: u32 = 5;
/// Publish times come from the producers' clocks, so a time range is looked for this far beyond either end.
const CLOCK_SKEW_MS: u64 = 60_000;
pub const ALL_TIME: Range<u64> = 0..u64::MAX;

pub struct Extent {
    /// `None` once it has been read.
    last: Option<Position>,
    entries_left: u64,
    published: Range<u64>,
    pub idle_ticks: u32,
}

impl Extent {
    /// What the partition holds now of the messages published then, with no subscription that outlasts the attachment.
    pub async fn of_time(
        client: &Client,
        partition: &Partition,
        published: Range<u64>,
    ) -> Result<(Self, Attachment, Inbox), Error> {
        let ago = (now() + CLOCK_SKEW_MS).saturating_sub(published.start);
        let subscribe = CommandSubscribe {
            subscription: format!("{}-{:016x}", env!("CARGO_PKG_NAME"), fastrand::u64(..)),
            durable: Some(false),
            force_topic_creation: Some(false),
            start_message_id: Some(Position { ledger: u64::MAX, entry: u64::MAX }.into()),
            start_message_rollback_duration_sec: (published.start > 0).then_some(ago / 1000 + 1),
            ..Default::default()
        };
        let (attachment, inbox) = Attachment::new(client, partition, subscribe).await?;
        Ok((Self::up_to_now(&attachment, published).await?, attachment, inbox))
    }

    /// What is unacked now in a subscription, which no other consumer can join meanwhile.
    pub async fn of_backlog(
        client: &Client,
        partition: &Partition,
        subscription: &str,
    ) -> Result<(Self, CommandSubscribe, Attachment, Inbox), Error> {
        let subscribe = CommandSubscribe {
            subscription: subscription.into(),
            force_topic_creation: Some(false),
            initial_position: Some(InitialPosition::Earliest.into()),
            ..Default::default()
        };
        let (attachment, inbox) = Attachment::new(client, partition, subscribe.clone()).await?;
        let extent = Self::up_to_now(&attachment, ALL_TIME).await?;
        // The last entry never comes if it is acked.
        let consumer_id = attachment.consumer_id;
        let stats = attachment.connection.request(
            |request_id| command!(ConsumerStats, consumer_stats: CommandConsumerStats { consumer_id, request_id }),
        );
        let entries_left = stats.await?.consumer_stats_response.unwrap_or_default().msg_backlog.unwrap_or(u64::MAX);
        Ok((Self { entries_left, ..extent }, subscribe, attachment, inbox))
    }

    async fn up_to_now(attachment: &Attachment, published: Range<u64>) -> Result<Self, Error> {
        let consumer_id = attachment.consumer_id;
        let answer = attachment.connection.request(|request_id| {
            command!(GetLastMessageId, get_last_message_id: CommandGetLastMessageId { consumer_id, request_id })
        });
        let answer = answer.await?.get_last_message_id_response.unwrap_or_default();
        // Ids are signed at the broker, and an empty partition's last entry is -1.
        let signed = |id: &MessageIdData| (id.ledger_id as i64, id.entry_id as i64);
        let passed = answer.consumer_mark_delete_position.as_ref().map(signed);
        let last =
            Some(&answer.last_message_id).filter(|last| last.entry_id != u64::MAX && Some(signed(last)) > passed);
        Ok(Self { last: last.map(Position::from), entries_left: u64::MAX, published, idle_ticks: 0 })
    }

    /// Counts an entry, and tells whether it is one to read.
    pub fn admits(&mut self, entry: &Entry) -> bool {
        let time = entry.metadata.publish_time;
        let is_inside = self.last.is_some_and(|last| entry.position <= last) && self.published.contains(&time);
        let is_past = time.saturating_sub(CLOCK_SKEW_MS) > self.published.end;
        self.last = self.last.filter(|&last| entry.position < last && !is_past);
        (self.entries_left, self.idle_ticks) = (self.entries_left.saturating_sub(1), 0);
        is_inside
    }

    pub fn has_ended(&self, partition: &Partition) -> bool {
        let is_read = self.last.is_none() || self.entries_left == 0;
        if !is_read && self.idle_ticks >= IDLE_TICKS {
            warn!(topic = &**partition.name.name(), "the broker fell silent before the last entry");
        }
        is_read || self.idle_ticks >= IDLE_TICKS
    }
}
