//! Staying attached to one partition's subscription, and getting acks confirmed.

use std::{collections::VecDeque, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, stream::FuturesOrdered};
use pulsar::proto::{
    command_subscribe::{InitialPosition, SubType},
    *,
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{Client, Error, client::Traffic, connection::Connection, frame::command, switchboard::Incoming};
use crate::{failure::Failure, message::Order, observe::Status, topic::Partition};

/// How long an ack waits for others to share its command.
const ACK_LINGER: Duration = Duration::from_millis(10);
/// Keeps a command well within a frame.
const IDS_PER_ACK: usize = 10_000;
const BACKLOG_INTERVAL: Duration = Duration::from_secs(10);
/// Nothing depends on the answer: closing the socket does the same.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Subscription {
    pub name: String,
    /// Where to start if the subscription does not exist yet.
    pub from_earliest: bool,
    /// Whether a topic that does not exist is created, where the broker allows that.
    pub creates_topic: bool,
    /// At most once.
    pub acks_first: bool,
    pub order: Order,
}

impl From<Subscription> for CommandSubscribe {
    fn from(Subscription { name, from_earliest, creates_topic, order, .. }: Subscription) -> Self {
        let position = if from_earliest { InitialPosition::Earliest } else { InitialPosition::Latest };
        let kind = match order {
            Order::Any => SubType::Shared,
            Order::ByPartition => SubType::Failover,
            Order::ByKey => SubType::KeyShared,
        };
        Self {
            subscription: name,
            sub_type: kind.into(),
            consumer_name: Some(crate::replica()),
            initial_position: Some(position.into()),
            force_topic_creation: Some(creates_topic),
            ..Default::default()
        }
    }
}

/// One consumer at the broker. It ends with its connection, or when the topic moves.
#[derive(Clone)]
pub struct Attachment {
    pub connection: Arc<Connection>,
    pub consumer_id: u64,
    pub detached: CancellationToken,
}

pub type Inbox = mpsc::UnboundedReceiver<Incoming>;

impl Attachment {
    pub async fn new(
        client: &Client,
        partition: &Partition,
        subscribe: CommandSubscribe,
    ) -> Result<(Self, Inbox), Error> {
        let connection = client.owner(partition, Traffic::Data).await?;
        let (consumer_id, inbox, detached) = connection.listen();
        let attachment = Self { connection, consumer_id, detached };
        let topic = partition.name.to_string();
        let subscribed = attachment.connection.request(|request_id| {
            command!(Subscribe, subscribe: CommandSubscribe { topic, consumer_id, request_id, ..subscribe })
        });
        match subscribed.await {
            Ok(_) => Ok((attachment, inbox)),
            Err(error) => {
                // After a timeout, the consumer may yet come to exist.
                drop(attachment.close());
                Err(error)
            }
        }
    }

    pub fn ack(&self, ids: Vec<MessageIdData>) -> impl Future<Output = Result<Box<BaseCommand>, Error>> + use<> {
        let ack = CommandAck { consumer_id: self.consumer_id, message_id: ids, ..Default::default() };
        self.connection.request(move |id| command!(Ack, ack: CommandAck { request_id: Some(id), ..ack }))
    }

    /// The subscription's backlog in entries, now and then.
    fn backlogs(&self) -> impl Stream<Item = Option<u64>> {
        futures::stream::unfold(Duration::ZERO, async |wait| {
            sleep(wait).await;
            // The broker closes the socket if the consumer is gone, and the news of that may be among what is unread.
            if self.connection.paused().now_or_never().is_some() {
                return Some((None, BACKLOG_INTERVAL));
            }
            let consumer_id = self.consumer_id;
            let stats = self.connection.request(
                |request_id| command!(ConsumerStats, consumer_stats: CommandConsumerStats { consumer_id, request_id }),
            );
            Some((stats.await.ok().and_then(|answer| answer.consumer_stats_response?.msg_backlog), BACKLOG_INTERVAL))
        })
    }

    /// Whatever is unacked goes to the subscription's other consumers. This takes effect without being awaited.
    pub fn close(&self) -> impl Future<Output = Result<Box<BaseCommand>, Error>> + use<> {
        let consumer_id = self.consumer_id;
        self.connection.forget(consumer_id);
        self.connection.request(
            move |request_id| command!(CloseConsumer, close_consumer: CommandCloseConsumer { consumer_id, request_id }),
        )
    }
}

/// Runs until every sender of acks is gone and the broker has confirmed all that they sent.
pub struct Keeper {
    pub client: Arc<Client>,
    pub partition: Arc<Partition>,
    pub subscribe: CommandSubscribe,
    pub attachments: mpsc::UnboundedSender<(Attachment, Inbox)>,
    pub acks: mpsc::UnboundedReceiver<Vec<MessageIdData>>,
}

impl Keeper {
    pub async fn run(mut self, mut status: Status, mut attached: Option<(Attachment, Inbox)>) {
        let mut unconfirmed = VecDeque::new();
        loop {
            let deleted = CancellationToken::new();
            if attached.is_none() {
                attached = self.attach(&mut status, &mut unconfirmed, &deleted).await;
            }
            let Some((attachment, inbox)) = attached.take() else {
                // A pattern's topic that is gone is no longer missed.
                if deleted.is_cancelled() && !self.subscribe.force_topic_creation() {
                    status.clear();
                }
                return;
            };
            status.clear();
            debug!(topic = &**self.partition.name.name(), "subscribed");
            // If the topic is deleted and made again, Latest would skip what is published before we are back.
            self.subscribe.initial_position = Some(InitialPosition::Earliest.into());
            match self.send_acks(&attachment, inbox, &mut unconfirmed, &mut status).await {
                Ok(()) => return drop(timeout(CLOSE_TIMEOUT, attachment.close()).await),
                Err(error) => {
                    let has_moved = attachment.detached.is_cancelled();
                    drop(attachment.close());
                    // Brokers move topics as a routine. That blocks nothing, unless attaching again fails.
                    if !(has_moved && attachment.connection.is_open()) {
                        status.block(&error.into());
                    }
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// `None` once there is no more reason to attach.
    async fn attach(
        &mut self,
        status: &mut Status,
        unconfirmed: &mut VecDeque<MessageIdData>,
        deleted: &CancellationToken,
    ) -> Option<(Attachment, Inbox)> {
        let mut attached = pin!(status.persist(|| async {
            let attached = Attachment::new(&self.client, &self.partition, self.subscribe.clone()).await;
            if let Err(Error::Refused { code: ServerError::TopicNotFound, .. }) = attached {
                deleted.cancel();
            }
            attached.map_err(Failure::from)
        }));
        loop {
            tokio::select! {
                attached = &mut attached => return Some(attached),
                ids = self.acks.recv() => match ids {
                    Some(ids) => unconfirmed.extend(ids),
                    None if unconfirmed.is_empty() => return None,
                    // A deleted topic needs no acks.
                    None => return deleted.run_until_cancelled(attached).await,
                },
            }
        }
    }

    async fn send_acks(
        &mut self,
        attachment: &Attachment,
        inbox: Inbox,
        unconfirmed: &mut VecDeque<MessageIdData>,
        status: &mut Status,
    ) -> Result<(), Error> {
        let (mut inbox, mut backlogs) = (Some(inbox), pin!(attachment.backlogs()));
        let mut receipts = FuturesOrdered::new();
        // How many of `unconfirmed`, from the front, await a receipt.
        let mut sent = 0;
        let (mut due, mut open) = (Instant::now(), true);
        loop {
            if inbox.is_some() || !open || Instant::now() >= due {
                for ids in unconfirmed.make_contiguous()[sent..].chunks(IDS_PER_ACK) {
                    let (receipt, count) = (attachment.ack(ids.into()), ids.len());
                    receipts.push_back(async move { receipt.await.map(|_| count) });
                }
                sent = unconfirmed.len();
            }
            // Only now may permits go out: the broker would otherwise redeliver what the acks above cover.
            inbox.take().map(|inbox| self.attachments.send((attachment.clone(), inbox)));
            if !open && unconfirmed.is_empty() {
                return Ok(());
            }

            let lingering = sent < unconfirmed.len();
            tokio::select! {
                biased;
                Some(confirmed) = receipts.next() => sent -= unconfirmed.drain(..confirmed?).len(),
                () = attachment.detached.cancelled() => return Err(attachment.connection.loss()),
                Some(backlog) = backlogs.next() => backlog.into_iter().for_each(|entries| status.report_backlog(entries)),
                () = sleep_until(due), if lingering => {
                    unconfirmed.extend(std::iter::from_fn(|| self.acks.try_recv().ok()).flatten());
                }
                ids = self.acks.recv(), if open && !lingering => {
                    (due, open) = (Instant::now() + ACK_LINGER, ids.is_some());
                    unconfirmed.extend(ids.unwrap_or_default());
                }
            }
        }
    }
}
