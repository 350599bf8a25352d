//! Reading one partition's entries, within the permits given to the broker.

use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

use pulsar::proto::*;
use tokio::{
    sync::mpsc,
    time::{Interval, MissedTickBehavior, interval},
};
use tokio_util::sync::CancellationToken;

use super::{
    Client, Error, Messages, Subscription,
    ack::Acks,
    chunks::Chunks,
    entry::Entry,
    frame::command,
    reader::Extent,
    subscription::{Attachment, Inbox, Keeper},
    switchboard::Incoming,
};
use crate::{
    budget::{Budget, Charge},
    message::Position,
    observe::Status,
    tasks::Tasks,
    topic::Partition,
};

/// How many messages the broker may send ahead.
const PERMITS: usize = 1000;

pub struct Consumer {
    partition: Arc<Partition>,
    attachments: mpsc::UnboundedReceiver<(Attachment, Inbox)>,
    current: Option<Current>,
    attached_before: bool,
    chunk_budget: Arc<Budget>,
    acks: Acks,
    mode: Mode,
    ready: VecDeque<Entry>,
    ticks: Interval,
}

enum Mode {
    AtLeastOnce,
    AtMostOnce,
    Reader(Extent),
}

struct Current {
    attachment: Attachment,
    inbox: Inbox,
    chunks: Chunks,
    used_permits: usize,
}

pub enum Fetched {
    Entry(Box<Entry>),
    /// The broker sends everything unacked anew. The topic may have been deleted and made again meanwhile.
    Reattached,
}

impl Consumer {
    /// Joins the subscription, and keeps joining it again, until the consumer and all its messages are dropped.
    pub fn subscribe(
        client: &Arc<Client>,
        partition: &Arc<Partition>,
        subscription: Subscription,
        chunk_budget: &Arc<Budget>,
        status: Status,
        tasks: &Tasks,
    ) -> Self {
        let mode = if subscription.acks_first { Mode::AtMostOnce } else { Mode::AtLeastOnce };
        let (consumer, keeper) = Self::kept(client, partition, subscription.into(), chunk_budget, mode);
        tasks.spawn_to_the_end(keeper.run(status, None));
        consumer
    }

    /// Reads what is unacked in a subscription now. Its messages can be acked after the end.
    pub async fn read_backlog(
        client: &Arc<Client>,
        partition: &Arc<Partition>,
        subscription: &str,
        chunk_budget: &Arc<Budget>,
        status: Status,
        tasks: &Tasks,
    ) -> Result<Self, Error> {
        let (extent, subscribe, attachment, inbox) = Extent::of_backlog(client, partition, subscription).await?;
        let (consumer, keeper) = Self::kept(client, partition, subscribe, chunk_budget, Mode::Reader(extent));
        tasks.spawn_to_the_end(keeper.run(status, Some((attachment, inbox))));
        Ok(consumer)
    }

    /// Reads what the partition holds now of the messages published then, and acks nothing.
    pub async fn read(
        client: &Client,
        partition: &Arc<Partition>,
        published: Range<u64>,
        chunk_budget: &Arc<Budget>,
    ) -> Result<Self, Error> {
        let (extent, attachment, inbox) = Extent::of_time(client, partition, published).await?;
        let (attachments, attached) = mpsc::unbounded_channel();
        let _ = attachments.send((attachment, inbox));
        Ok(Self::new(partition, attached, chunk_budget, None, Mode::Reader(extent)))
    }

    fn kept(
        client: &Arc<Client>,
        partition: &Arc<Partition>,
        subscribe: CommandSubscribe,
        chunk_budget: &Arc<Budget>,
        mode: Mode,
    ) -> (Self, Keeper) {
        let (attachments, attached) = mpsc::unbounded_channel();
        let (sender, acks) = mpsc::unbounded_channel();
        let keeper = Keeper { client: client.clone(), partition: partition.clone(), subscribe, attachments, acks };
        (Self::new(partition, attached, chunk_budget, Some(sender), mode), keeper)
    }

    fn new(
        partition: &Arc<Partition>,
        attachments: mpsc::UnboundedReceiver<(Attachment, Inbox)>,
        chunk_budget: &Arc<Budget>,
        acks: Acks,
        mode: Mode,
    ) -> Self {
        let mut ticks = interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (partition, chunk_budget, ready) = (partition.clone(), chunk_budget.clone(), VecDeque::new());
        Self { partition, attachments, current: None, attached_before: false, chunk_budget, acks, mode, ready, ticks }
    }

    /// Whether an entry is gone from the broker once it is fetched, so that a drain must finish it.
    pub fn acks_first(&self) -> bool {
        matches!(self.mode, Mode::AtMostOnce)
    }

    /// Whether `next` has an entry without asking the broker.
    pub fn has_entries(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn unpack(&self, entry: Entry, memory: Charge) -> Messages {
        entry.unpack(&self.partition, if self.acks_first() { &None } else { &self.acks }, memory)
    }

    /// `None` after `stop`, or at a reader's end. Only a reader fails: a subscription reattaches.
    pub async fn next(&mut self, stop: &CancellationToken) -> Result<Option<Fetched>, Error> {
        loop {
            let stopped = stop.is_cancelled();
            if (self.acks_first() || !stopped)
                && let Some(entry) = self.ready.pop_front()
            {
                return Ok(Some(Fetched::Entry(entry.into())));
            }
            if stopped {
                return Ok(None);
            }
            if self.current.is_some() {
                if matches!(&self.mode, Mode::Reader(extent) if extent.has_ended(&self.partition)) {
                    return Ok(None);
                }
                self.receive(stop).await?;
            } else if let Some((attachment, inbox)) = stop.run_until_cancelled(self.attachments.recv()).await.flatten()
            {
                let chunks = Chunks::new(self.chunk_budget.clone(), self.acks.clone());
                self.current.insert(Current { attachment, inbox, chunks, used_permits: PERMITS }).renew_permits();
                if std::mem::replace(&mut self.attached_before, true) {
                    return Ok(Some(Fetched::Reattached));
                }
            }
        }
    }

    /// Waits for something to happen to the current attachment. It may add to `ready`.
    async fn receive(&mut self, stop: &CancellationToken) -> Result<(), Error> {
        let Some(current) = &mut self.current else { return Ok(()) };
        let is_reader = matches!(self.mode, Mode::Reader(_));
        // Entries that are acked first share the wait for the receipt. Others stay in the inbox until their turn.
        let most = if matches!(self.mode, Mode::AtMostOnce) { PERMITS } else { 1 };
        let mut arrived = Vec::new();
        tokio::select! {
            biased;
            _ = self.ticks.tick(), if is_reader || !current.chunks.is_empty() => match &mut self.mode {
                // A reader that asked for chunks again would get the whole partition again.
                Mode::Reader(extent) => extent.idle_ticks += 1,
                _ => {
                    let again = current.chunks.tick(current.inbox.is_empty(), &mut self.ready);
                    current.ask_again(again);
                }
            },
            _ = current.inbox.recv_many(&mut arrived, most) => {}
            () = stop.cancelled() => {}
        }
        if current.inbox.is_closed() {
            let loss = current.attachment.connection.loss();
            self.ready.clear();
            self.current = None;
            return if is_reader { Err(loss) } else { Ok(()) };
        }

        for incoming in arrived {
            let Incoming::Entry { command, payload, memory, tenure } = incoming else { continue };
            let mut entry = Entry::parse(&command, payload, memory);
            current.used_permits += entry.permits;
            let is_wanted = match &mut self.mode {
                Mode::Reader(extent) => extent.admits(&entry),
                _ => tenure.strong_count() > 0,
            };
            if is_wanted {
                entry.tenure = Some(tenure);
                current.chunks.push(entry, &mut self.ready);
            }
        }
        current.renew_permits();
        if matches!(self.mode, Mode::AtMostOnce) && !current.ack_first(&self.ready).await {
            // They may be redelivered, to any replica.
            self.ready.clear();
        }
        Ok(())
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // Where there are acks, their keeper closes it.
        if let (None, Some(current)) = (&self.acks, &self.current) {
            drop(current.attachment.close());
        }
    }
}

impl Current {
    fn renew_permits(&mut self) {
        if self.used_permits >= PERMITS / 2 {
            let message_permits = std::mem::take(&mut self.used_permits).min(i32::MAX as usize) as u32;
            let flow = CommandFlow { consumer_id: self.attachment.consumer_id, message_permits };
            self.attachment.connection.send(command!(Flow, flow: flow), None);
        }
    }

    fn ask_again(&self, positions: Vec<Position>) {
        // Without ids, the command would ask for everything.
        if !positions.is_empty() {
            let redeliver = CommandRedeliverUnacknowledgedMessages {
                consumer_id: self.attachment.consumer_id,
                message_ids: positions.into_iter().map(Into::into).collect(),
                consumer_epoch: None,
            };
            let command = command!(RedeliverUnacknowledgedMessages, redeliver_unacknowledged_messages: redeliver);
            self.attachment.connection.send(command, None);
        }
    }

    /// Tells whether the entries may be delivered.
    async fn ack_first(&self, entries: &VecDeque<Entry>) -> bool {
        let readable = entries.iter().filter(|entry| !entry.is_encrypted());
        let ids: Vec<_> = readable.flat_map(Entry::positions).map(Into::into).collect();
        ids.is_empty()
            || tokio::select! {
                biased;
                receipt = self.attachment.ack(ids) => receipt.is_ok(),
                // The receipt lies behind entries for which only these can make room.
                () = self.attachment.connection.paused() => true,
            }
    }
}
