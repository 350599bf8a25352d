//! Reading the entries of one partition's subscription, for as long as the sink runs.
//!
//! An *attachment* is one consumer at the broker, from its Subscribe command until it is closed. A `Consumer` gets a
//! new attachment whenever the previous one ends. A *permit* allows the broker to send one more message. A message
//! *settles* when its work is done for good, so that it may be acked.

use std::{
    collections::VecDeque,
    iter,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Interval, MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use super::{
    Client, ConsumerControl, DecryptionKeys, Messages, Subscription,
    attachment::Attachment,
    connection::Incoming,
    entry::{AckSender, ChunkJoiner, ChunkSupply, Entry},
    read_ahead::ReadAhead,
    receiver::{DispatchUnit, EntryReceiver, MOST_PERMITS, SizeEstimate},
    subscription::{Attachments, SubscriptionTask, TaskChannels},
};
use crate::{
    flow::{
        budget::Budget,
        share::{EntryMemory, PartitionShare},
    },
    model::{failure::Failure, topic::Partition},
    observe::PartStatus,
    runtime::tasks::Tasks,
    settings::SubscriptionType,
};

/// The time between checks for unfinished chunked messages, and for a Failover notice that is overdue. `ChunkJoiner`
/// counts its time limit in these ticks.
const TICK_INTERVAL: Duration = Duration::from_secs(1);

/// The source of one partition's entries, across any number of attachments.
pub struct Consumer {
    partition: Arc<Partition>,
    /// What the broker sends for this consumer's permits.
    dispatch: DispatchUnit,
    /// The channel on which the subscription's task hands over each new attachment.
    attachments: Attachments,
    /// The attachment that is being read, unless the consumer waits for one.
    current: Option<CurrentAttachment>,
    /// The estimate of entry sizes with which the previous attachment ended, and with which the next attachment starts.
    /// `None` means that no attachment has ended yet.
    previous_estimate: Option<SizeEstimate>,
    read_ahead: ReadAhead,
    /// The bound on the bytes of chunks that wait to be joined.
    chunk_budget: Arc<Budget>,
    acks: AckSender,
    /// Whether each entry is acked before its messages are handed out, for delivery at most once.
    acks_first: bool,
    keys: Arc<DecryptionKeys>,
    /// Whether `next` has returned `Fetched::KeyMissing`, and not yet `Fetched::KeyFound`.
    has_reported_missing_key: bool,
    /// The entries that `next` can return at once.
    ready: VecDeque<Entry>,
    /// The timer for checking whether an unfinished chunked message must be asked for again.
    ticks: Interval,
    /// Where the consumer notes each entry's publish time, from which the backlog's age is estimated.
    latest_publish_time: Arc<AtomicU64>,
}

/// The attachment that a consumer reads, and the chunks that have come through it.
struct CurrentAttachment {
    receiver: EntryReceiver,
    /// The entries that have arrived and are not yet decrypted. They stay here only while no key fits the first of
    /// them.
    arrived: VecDeque<Entry>,
    /// Why the first of `arrived` cannot be decrypted, until `Consumer::next` has reported that.
    key_failure: Option<Failure>,
    chunks: ChunkJoiner,
}

/// What `Consumer::next` returns.
pub enum Fetched {
    Entry(Box<Entry>),
    /// No key fits the next entry, and the later entries wait behind that one. The next call tries the keys again.
    KeyMissing(Failure),
    /// The entry for which a key was missing has been decrypted, or the broker has taken it back.
    KeyFound,
    /// The consumer has attached again, and the broker sends everything unacked anew. The topic may have been deleted
    /// and made again meanwhile.
    Reattached,
}

impl Consumer {
    /// Starts the task that joins the subscription, and returns its consumer. The task keeps joining again until the
    /// consumer and all its messages are dropped.
    ///
    /// `status` feeds `/readyz`, and is blocked while the task cannot attach. `chunk_budget` bounds the bytes of chunks
    /// that wait to be joined. Through `control`, the partition's supervisor gets the broker's stats and tells the task
    /// to stay detached.
    pub fn subscribe(
        client: &Arc<Client>,
        partition: &Arc<Partition>,
        subscription: Subscription,
        chunk_budget: &Arc<Budget>,
        status: PartStatus,
        control: ConsumerControl,
        tasks: &Tasks,
    ) -> Self {
        let acks_first = subscription.acks_first;
        let latest_publish_time = control.latest_publish_time.clone();
        let dispatch = match subscription.settings.kind {
            SubscriptionType::Shared | SubscriptionType::KeyShared => DispatchUnit::Messages,
            // Only on a persistent topic does a Failover consumer wait to be told that it is active.
            SubscriptionType::Failover if partition.name.is_persistent() => DispatchUnit::EntriesOnceActive,
            SubscriptionType::Failover | SubscriptionType::Exclusive => DispatchUnit::Entries,
        };
        let (task, TaskChannels { attachments, acks }) =
            SubscriptionTask::new(client, partition, subscription.into(), control);
        tasks.spawn_unabandoned(task.run(status, None));
        let mut ticks = interval(TICK_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            partition: partition.clone(),
            dispatch,
            attachments,
            current: None,
            previous_estimate: None,
            read_ahead: ReadAhead::default(),
            chunk_budget: chunk_budget.clone(),
            acks,
            acks_first,
            keys: client.decryption_keys(),
            has_reported_missing_key: false,
            ready: VecDeque::new(),
            ticks,
            latest_publish_time,
        }
    }

    /// Whether an entry is gone from the broker once it is fetched, so that a drain must finish it.
    pub fn acks_first(&self) -> bool {
        self.acks_first
    }

    /// Whether `next` has an entry without asking the broker.
    pub fn has_entries(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Returns a token that is cancelled when the attachment that brought the latest entry ends. The broker then takes
    /// that entry back, to deliver it again. An entry that was acked first is never taken back.
    pub fn taken_back(&self) -> CancellationToken {
        match &self.current {
            Some(current) if !self.acks_first => current.receiver.attachment.inbox.closed.clone(),
            _ => CancellationToken::new(),
        }
    }

    /// Returns an entry's messages. Settling them acks the entry, unless the entry was acked first.
    pub fn unpack(&self, entry: Entry, memory: EntryMemory) -> Messages {
        let acks = if self.acks_first { &AckSender::Disabled } else { &self.acks };
        entry.unpack(&self.partition, acks, memory)
    }

    /// Returns the next entry, and reads from the broker only while `share`, the partition's part of the memory, has
    /// room. Returns `None` once `stop` is cancelled and no entry that was acked first is left.
    pub async fn next(&mut self, share: &PartitionShare, stop: &CancellationToken) -> Option<Fetched> {
        loop {
            let is_stopped = stop.is_cancelled();
            if (self.acks_first || !is_stopped)
                && let Some(entry) = self.ready.pop_front()
            {
                self.latest_publish_time.store(entry.metadata.publish_time, Relaxed);
                return Some(Fetched::Entry(entry.into()));
            }
            if is_stopped {
                return None;
            }
            if let Some(news) = self.take_key_status_change() {
                return Some(news);
            }
            if self.current.is_some() {
                let room = stop.run_until_cancelled(share.wait_for_room()).await?;
                let wanted_bytes = self.read_ahead.begin_wait();
                // The broker drops each message of a non-persistent topic for which it has no permit.
                let bytes = if self.partition.name.is_persistent() { room.min(wanted_bytes) } else { room };
                self.receive(bytes, stop).await;
                self.read_ahead.end_wait(self.ready.iter().map(Entry::unpacked_size).sum());
            } else if let Some(attachment) = stop.run_until_cancelled(self.attachments.recv()).await.flatten() {
                self.start_reading(attachment);
                if self.previous_estimate.is_some() {
                    return Some(Fetched::Reattached);
                }
            }
        }
    }

    /// Returns what the caller of `next` has yet to learn about a missing key, if anything.
    fn take_key_status_change(&mut self) -> Option<Fetched> {
        if let Some(failure) = self.current.as_mut().and_then(|current| current.key_failure.take()) {
            self.has_reported_missing_key = true;
            return Some(Fetched::KeyMissing(failure));
        }
        if self.has_reported_missing_key && self.current.as_ref().is_none_or(|current| current.arrived.is_empty()) {
            self.has_reported_missing_key = false;
            return Some(Fetched::KeyFound);
        }
        None
    }

    /// Makes a new attachment the current one.
    fn start_reading(&mut self, attachment: Attachment) {
        let receiver = EntryReceiver::new(attachment, self.dispatch, self.previous_estimate.unwrap_or_default());
        let chunks = ChunkJoiner::new(self.chunk_budget.clone(), self.acks.clone());
        self.current = Some(CurrentAttachment { receiver, arrived: VecDeque::new(), key_failure: None, chunks });
    }

    /// Gives permits for `room` bytes, and waits for a tick, for something from the broker, or for `stop`. Entries that
    /// can be unpacked are added to `ready`.
    async fn receive(&mut self, room: usize, stop: &CancellationToken) {
        let Some(current) = &mut self.current else { return };
        let mut incoming = Vec::new();
        // While entries wait for a key, no further entry is asked for.
        let is_reading = current.arrived.is_empty();
        if is_reading {
            current.receiver.renew_permits(room);
            let inbox = &current.receiver.attachment.inbox;
            tokio::select! {
                // A tick comes first, so that a steady flow of entries cannot starve it.
                biased;
                _ = self.ticks.tick(), if current.needs_ticks() => current.check_chunks(self.dispatch, &mut self.ready),
                first = inbox.recv() => incoming.extend(first),
                () = stop.cancelled() => {}
            }
        }

        let inbox = &current.receiver.attachment.inbox;
        if inbox.close_reason().is_some() {
            // The attachment has ended, and the broker delivers its unacked entries again.
            self.ready.clear();
            self.previous_estimate = Some(current.receiver.size_estimate);
            self.current = None;
            return;
        }
        // Acking first costs a round trip to the broker, so all queued entries are taken and acked in one command.
        // Otherwise, entries stay in the inbox until their turn.
        if self.acks_first && is_reading {
            incoming.extend(iter::from_fn(|| inbox.try_recv()).take(MOST_PERMITS));
        }
        current.accept_all(incoming, &self.keys, &mut self.ready);
        if self.acks_first && !current.ack_before_delivery(&self.ready).await {
            // The ack was not confirmed, so the broker may deliver the entries again, to any replica. Handing them out
            // here too could send them twice.
            self.ready.clear();
        }
    }
}

impl CurrentAttachment {
    /// Whether there is a wait that can time out: for chunks, or for the notice of who is the active consumer.
    fn needs_ticks(&self) -> bool {
        !self.chunks.is_empty() || self.receiver.awaits_activity_notice()
    }

    /// Lets one tick pass for the unfinished chunked messages, and asks the broker again for the chunks of each message
    /// that is due for another try.
    fn check_chunks(&mut self, dispatch: DispatchUnit, ready: &mut VecDeque<Entry>) {
        let attachment = &self.receiver.attachment;
        let is_sole_consumer = dispatch != DispatchUnit::Messages;
        let supply = ChunkSupply { is_caught_up: attachment.inbox.is_empty(), is_sole_consumer };
        let to_redeliver = self.chunks.tick(supply, ready);
        if !is_sole_consumer {
            attachment.redeliver(&to_redeliver);
        } else if !to_redeliver.is_empty() {
            // For a sole consumer, the broker ignores the ids in a request to redeliver, and rewinds the whole
            // partition. Entries that are already on their way would mix with the rewound entries. So the consumer is
            // closed instead, and its next attachment gets everything unacked in order.
            attachment.close_without_waiting();
        }
    }

    /// Parses what came from the inbox, decrypts it, joins chunks, and adds to `ready` the entries that can be
    /// unpacked.
    fn accept_all(&mut self, incoming: Vec<Incoming>, keys: &DecryptionKeys, ready: &mut VecDeque<Entry>) {
        self.arrived.extend(incoming.into_iter().filter_map(|incoming| self.receiver.accept(incoming)));
        while let Some(mut entry) = self.arrived.pop_front() {
            // With no keys in the settings, there is no key file to wait for. An encrypted entry then goes on as it is.
            if !keys.is_empty()
                && let Err(failure) = entry.decrypt(keys)
            {
                self.arrived.push_front(entry);
                self.key_failure = Some(failure);
                return;
            }
            self.chunks.push(entry, ready);
        }
    }

    /// Acks entries for delivery at most once, and tells whether they may be delivered. Encrypted entries stay unacked.
    async fn ack_before_delivery(&self, entries: &VecDeque<Entry>) -> bool {
        let attachment = &self.receiver.attachment;
        let readable = entries.iter().filter(|entry| !entry.is_encrypted());
        let ids: Vec<_> = readable.flat_map(Entry::positions).map(Into::into).collect();
        if ids.is_empty() {
            return true;
        }
        tokio::select! {
            biased;
            receipt = attachment.ack(ids) => receipt.is_ok(),
            // Memory is full, so the socket is not being read, and the broker's confirmation cannot arrive. Only
            // delivering these entries frees memory, so they go on without the confirmation.
            () = attachment.connection.paused() => true,
        }
    }
}
