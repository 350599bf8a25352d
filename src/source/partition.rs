//! One partition as a source: entries become messages when there is room for them and their schema is known.

use std::{iter, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::{
    Received, Source, SourceError,
    schemas::{Compiled, Schemas},
};
use crate::{
    budget::Budget,
    decode::Descriptors,
    failure::{Class, Code, Failure},
    observe::{Observer, Status},
    pulsar::{Client, Consumer, Fetched, Messages, Subscription, Unpacked},
    tasks::Tasks,
    topic::Partition,
};

/// What all partitions share.
pub struct Context {
    pub client: Arc<Client>,
    /// For unpacked entries and their events.
    pub budget: Arc<Budget>,
    pub chunk_budget: Arc<Budget>,
    pub descriptors: Descriptors,
    pub observer: Arc<Observer>,
}

pub struct PartitionSource {
    partition: Arc<Partition>,
    consumer: Consumer,
    schemas: Arc<Schemas>,
    budget: Arc<Budget>,
    stop: CancellationToken,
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
        let Context { client, chunk_budget, observer, .. } = context;
        let name = &partition.name;
        let attached = observer.starting(format!("subscription on {name}"));
        let (schema, held) =
            (observer.status(format!("schema of {name}")), observer.status(format!("messages of {name}")));
        let partition = Arc::new(partition);
        let consumer = Consumer::subscribe(client, &partition, subscription, chunk_budget, attached, tasks);
        Self { stop, statuses: Some(Statuses { schema, held }), ..Self::new(context, partition, consumer, schemas) }
    }

    /// Reads what the partition holds now, and acks nothing.
    pub async fn read(context: &Context, partition: Partition, schemas: &Arc<Schemas>) -> Result<Self, Failure> {
        let partition = Arc::new(partition);
        let consumer = Consumer::read(&context.client, &partition, &context.chunk_budget).await?;
        Ok(Self::new(context, partition, consumer, schemas))
    }

    fn new(context: &Context, partition: Arc<Partition>, consumer: Consumer, schemas: &Arc<Schemas>) -> Self {
        let (schemas, budget, stop) = (schemas.clone(), context.budget.clone(), CancellationToken::new());
        let started = (Box::new(iter::empty()) as Messages, Ok(Arc::new(crate::decode::Decoder::Json)));
        Self { partition, consumer, schemas, budget, stop, statuses: None, started }
    }

    /// Tells whether there may be more.
    async fn start_entry(&mut self) -> Result<bool, Failure> {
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
            Ok::<_, Failure>((decoder, self.budget.charge(entry.unpacked_size(), 0).await))
        };
        let (decoder, memory) = tokio::select! {
            biased;
            prepared = prepare => prepared?,
            () = self.stop.cancelled(), if !self.consumer.acks_first() => return Ok(false),
        };

        match (&decoder, &mut self.statuses) {
            (Err(failure), Some(Statuses { held, .. })) if failure.code.class() == Class::Blocked => {
                held.block(failure)
            }
            _ => self.started = (self.consumer.unpack(entry, memory), decoder),
        }
        Ok(true)
    }
}

impl Source for PartitionSource {
    async fn next(&mut self) -> Result<Option<Received>, SourceError> {
        loop {
            let (messages, decoder) = &mut self.started;
            if let Some(Unpacked { message, fault, handle }) = messages.next() {
                return Ok(Some(Received { message, decoder: fault.map_or_else(|| decoder.clone(), Err), handle }));
            }
            // The entry's ack waits for this to let go of it too.
            *messages = Box::new(iter::empty());
            if !self.start_entry().await? {
                return Ok(None);
            }
        }
    }
}
