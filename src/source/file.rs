//! A file of JSON lines as a source, with one message on each line.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use tokio::time::Instant;

use super::{Received, SampleMessage, SampleOrigin, SchemaRegistry, Source, SourceError};
use crate::{
    decode::Decoder,
    flow::{
        budget::Budgets,
        receipt::{AckHandle, SourceEntry},
        share::{PartitionShare, StuckPolicy},
    },
    json::{self, BYTE_ORDER_MARK},
    model::{
        failure::Failure,
        limits::{self, check_size},
        message::{Content, Message},
    },
    plan::Topics,
    runtime::clock::now,
};

/// What each line of a file holds.
#[derive(Clone, Copy, PartialEq)]
pub enum LineFormat {
    /// The payload of a message with a JSON schema.
    Payload,
    /// A [`SampleMessage`], which can have a topic, a key and properties.
    Message,
}

impl LineFormat {
    /// Returns the flag of `preview` that names a file in this format.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Payload => "--file",
            Self::Message => "--messages",
        }
    }
}

/// A source that makes one message from each line of a file.
pub struct FileSource<'a, R> {
    lines: R,
    format: LineFormat,
    /// The number of the line that was read last, counted from 1. It serves as the entry number in a message's id.
    line_number: u64,
    /// The sink's topics, which the messages appear to come from.
    topics: &'a Topics,
    /// The registry for payloads in Confluent's framing.
    schema_registry: Option<&'a SchemaRegistry>,
    /// The account of the memory that the lines take while their messages are in the pipeline.
    share: Arc<PartitionShare>,
}

/// Stands in for the Pulsar entry of a line. No broker holds the line, so there is nothing to ack (`settle`) or to have
/// delivered again (`withdraw`).
struct NothingToAck;

impl SourceEntry for NothingToAck {
    fn settle(&self, _: usize) {}

    fn withdraw(&self, _: usize) {}
}

impl<'a, R: BufRead> FileSource<'a, R> {
    pub fn new(
        lines: R,
        format: LineFormat,
        topics: &'a Topics,
        schema_registry: Option<&'a SchemaRegistry>,
        budgets: &Budgets,
    ) -> Self {
        let share = PartitionShare::new(budgets, StuckPolicy::Wait);
        Self { lines, format, line_number: 0, topics, schema_registry, share }
    }

    /// Returns the message on the line that was read last, with its decoder. Fails if the line should be a
    /// [`SampleMessage`] and is not.
    fn message_of(&self, line: Vec<u8>) -> Result<(Message, Result<Decoder, Failure>), String> {
        let origin = SampleOrigin { topics: self.topics, number: self.line_number, publish_time: now() };
        let size_check = check_size("the line", line.len(), limits::ENTRY_BYTES);
        if self.format == LineFormat::Payload {
            // A line that is too long still becomes a message. It carries the failure in place of a decoder, so that
            // the line is reported and the rest of the file is read.
            let content = Content { payload: Some(line.into()), ..Content::default() };
            return Ok((origin.message(None, content)?, size_check.map(|()| Decoder::Json)));
        }
        size_check.map_err(|failure| failure.reason)?;
        let text = str::from_utf8(&line).map_err(|error| error.to_string())?.trim_start_matches(BYTE_ORDER_MARK);
        let sample: SampleMessage = serde_json::from_str(text).map_err(json::error_without_place)?;
        let (message, decoder) = sample.into_message(&origin)?;
        Ok((message, Ok(decoder)))
    }

    /// Returns the next line that is not blank, or `None` at the end of the file. A line that is too long is cut to one
    /// byte more than the limit, which bounds memory and still lets the caller see that the line is too long.
    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let mut line = Vec::new();
            self.line_number += 1;
            let size = self.lines.by_ref().take(limits::ENTRY_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
            if size == 0 {
                return Ok(None);
            }
            let is_cut = size > limits::ENTRY_BYTES && !line.ends_with(b"\n");
            if is_cut {
                self.lines.skip_until(b'\n')?;
            } else if line.trim_ascii().is_empty() {
                continue;
            }
            return Ok(Some(line));
        }
    }
}

impl<R: BufRead + Send> Source for FileSource<'_, R> {
    async fn next(&mut self) -> Result<Option<Received>, SourceError> {
        let flag = self.format.flag();
        let line = self.read_line().map_err(|error| SourceError::File(format!("{flag} cannot be read: {error}")))?;
        let Some(line) = line else { return Ok(None) };
        let memory = self.share.charge_entry(line.len(), Instant::now()).await.into();
        let (message, decoder) = self
            .message_of(line)
            .map_err(|why| SourceError::File(format!("{flag}, line {}: {why}", self.line_number)))?;
        let mut decoder = decoder.map(Arc::new);
        if let Some(registry) = self.schema_registry {
            registry.choose_decoder(&message.content, &mut decoder).await?;
        }
        let handle = AckHandle { entry: Arc::new(NothingToAck), slot: 0, memory };
        Ok(Some(Received::new(message, decoder, handle)))
    }
}
