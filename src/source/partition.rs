//! One partition as a source: entries become messages when there is room for them and their schema is known.

use std::{iter, ops::Range, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::{
    Received, Source, SourceError,
    schemas::{Compiled, Schemas},
};
use crate::{
    budget::{Budget, Budgets},
    decode::{Decoder, Descriptors},
    event::Leg,
    failure::{Class, Code, Failure},
    message::Order,
    observe::{Dependency, Observer, Status},
    pulsar::{Client, Consumer, Fetched, Messages, Subscription, Unpacked},
    tasks::Tasks,
    topic::Partition,
};

/// What all partitions share.
pub struct Context {
    pub client: Arc<Client>,
    pub budgets: Budgets,
    pub descriptors: Descriptors,
    pub observer: Arc<Observer>,
}

pub struct PartitionSource {
    partition: Arc<Partition>,
    consumer: Consumer,
    schemas: Arc<Schemas>,
    budget: Arc<Budget>,
    stop: CancellationToken,
    /// Set when fetching more would ack what cannot be read, or overtake it.
    halted: bool,
    is_ordered: bool,
    /// With none, as in a preview, obstacles are reported instead of waited out.
    statuses: Option<Statuses>,
    /// The entry that is being handed out.
    started: (Messages, Compiled),
}

struct Statuses {
    schema: Status,
    /// Entries that are left unacked because no retry can help. It lasts until a restart.
    held: Status,
}

impl PartitionSource {
    pub fn subscribe(
        context: &Context,
        partition: Partition,
        subscription: Subscription,
        schemas: &Arc<Schemas>,
        stop: CancellationToken,
        tasks: &Tasks,
    ) -> Self {
        let Context { client, budgets, observer, .. } = context;
        let name = &partition.name;
        let attached = observer.starting(Dependency::Broker, format!("subscription on {name}"));
        let (schema, held) = (
            observer.status(Dependency::Broker, format!("schema of {name}")),
            observer.status(Dependency::Broker, format!("messages of {name}")),
        );
        let partition = Arc::new(partition);
        let (is_ordered, statuses) = (subscription.order != Order::Any, Some(Statuses { schema, held }));
        let consumer = Consumer::subscribe(client, &partition, subscription, &budgets.chunks, attached, tasks);
        Self { stop, is_ordered, statuses, ..Self::new(context, partition, consumer, schemas) }
    }

    /// Reads what the partition holds now of the messages published then, and acks nothing.
    pub async fn read(
        context: &Context,
        partition: Partition,
        published: Range<u64>,
        schemas: &Arc<Schemas>,
    ) -> Result<Self, Failure> {
        let partition = Arc::new(partition);
        let consumer = Consumer::read(&context.client, &partition, published, &context.budgets.chunks).await?;
        Ok(Self::new(context, partition, consumer, schemas))
    }

    /// Reads what is unacked in a subscription now.
    pub async fn read_backlog(
        context: &Context,
        partition: Partition,
        subscription: &str,
        tasks: &Tasks,
    ) -> Result<Self, Failure> {
        let Context { client, budgets, descriptors, observer } = context;
        let status = observer.status(Dependency::Broker, format!("subscription on {}", partition.name));
        let partition = Arc::new(partition);
        let consumer = Consumer::read_backlog(client, &partition, subscription, &budgets.chunks, status, tasks).await?;
        Ok(Self::new(context, partition, consumer, &Schemas::new(client, descriptors)))
    }

    fn new(context: &Context, partition: Arc<Partition>, consumer: Consumer, schemas: &Arc<Schemas>) -> Self {
        let (schemas, budget, stop) = (schemas.clone(), context.budgets.unpacked.clone(), CancellationToken::new());
        let started = (Box::new(iter::empty()) as Messages, Ok(Arc::new(Decoder::Json)));
        Self { partition, consumer, schemas, budget, stop, halted: false, is_ordered: false, statuses: None, started }
    }

    /// Tells whether there may be more.
    async fn start_entry(&mut self) -> Result<bool, Failure> {
        if self.halted && !self.consumer.has_entries() {
            self.stop.cancelled().await;
        }
        let entry = match self.consumer.next(&self.stop).await? {
            Some(Fetched::Entry(entry)) => *entry,
            Some(Fetched::Reattached) => {
                self.schemas.forget();
                return Ok(true);
            }
            None => return Ok(false),
        };

        let prepare = async {
            let fetch = || self.schemas.get(&self.partition.topic, entry.schema_version());
            let decoder = match (fetch().await, &mut self.statuses) {
                _ if entry.is_encrypted() => Err(Code::Encrypted.because("encrypted messages are left unacked")),
                (Err(_), Some(Statuses { schema, .. })) => {
                    let decoder = schema.persist(fetch).await;
                    schema.clear();
                    decoder
                }
                (fetched, _) => fetched?,
            };
            Ok::<_, Failure>((decoder, self.budget.charge(entry.unpacked_size()).await))
        };
        let (decoder, memory) = tokio::select! {
            biased;
            prepared = prepare => prepared?,
            () = self.stop.cancelled(), if !self.consumer.acks_first() => return Ok(false),
        };

        if let (Err(failure), Some(Statuses { held, .. })) = (&decoder, &mut self.statuses)
            && failure.code.class() == Class::Blocked
        {
            held.block(failure);
            // What is acked already cannot be held, so it is kept as dead letters.
            let is_acked = self.consumer.acks_first() && !entry.is_encrypted();
            self.halted |= is_acked || self.is_ordered;
            if !is_acked {
                return Ok(true);
            }
        }
        self.started = (self.consumer.unpack(entry, memory), decoder);
        Ok(true)
    }
}

impl Source for PartitionSource {
    async fn next(&mut self) -> Result<Option<Received>, SourceError> {
        loop {
            let (messages, decoder) = &mut self.started;
            if let Some(Unpacked { message, fault, handle }) = messages.next() {
                let decoder = fault.map_or_else(|| decoder.clone(), Err);
                return Ok(Some(Received { message, decoder, only: Leg::default(), handle }));
            }
            // The entry's ack waits for this to let go of it too.
            *messages = Box::new(iter::empty());
            if !self.start_entry().await? {
                return Ok(None);
            }
        }
    }
}
