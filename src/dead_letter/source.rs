//! Dead letters as a source of the messages that they were made from. Settling one acks its letter.

use std::{collections::HashMap, sync::Arc};

use super::format::restore;
use crate::{
    source::{Context, PartitionSource, Received, Schemas, Source, SourceError},
    topic::Topic,
};

pub struct Restored<'a> {
    letters: PartitionSource,
    subscription: &'a str,
    context: &'a Context,
    schemas: HashMap<Topic, Arc<Schemas>>,
}

impl<'a> Restored<'a> {
    /// The letters of other subscriptions than `subscription` are rejected.
    pub fn new(letters: PartitionSource, subscription: &'a str, context: &'a Context) -> Self {
        Self { letters, subscription, context, schemas: HashMap::new() }
    }
}

impl Source for Restored<'_> {
    async fn next(&mut self) -> Result<Option<Received>, SourceError> {
        let Some(letter) = self.letters.next().await? else { return Ok(None) };
        let (message, only) =
            match letter.decoder.clone().and_then(|_| restore(&letter.message.content, self.subscription)) {
                Ok(restored) => restored,
                Err(failure) => return Ok(Some(Received { decoder: Err(failure), ..letter })),
            };
        let (topic, version) = (&message.envelope.partition.topic, message.envelope.schema_version);
        let new_schemas = || Schemas::new(&self.context.client, &self.context.descriptors);
        let decoder = self.schemas.entry(topic.clone()).or_insert_with(new_schemas).get(topic, version).await?;
        Ok(Some(Received { message, decoder, only, handle: letter.handle }))
    }
}
