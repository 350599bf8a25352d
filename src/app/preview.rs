//! The command `preview`, which prints events instead of sending them. It prints one line for each leg, which is one
//! way of a message through a route to a target.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use super::{
    Error, Output,
    outcome::{Enrichments, outcomes_of},
    partitions_with_schemas, prepare,
};
use crate::{
    load::Loaded,
    model::{leg::Leg, message::MessageId},
    pipeline,
    route::{Outgoing, RouteOptions, Router},
    source::{Context, FileSource, LineFormat, ReaderSource, Received, Source},
};

/// The messages that `preview` reads.
pub enum PreviewInput {
    /// The lines of a file. `-` is standard input.
    File(PathBuf, LineFormat),
    /// The messages that Pulsar retains for the inputs, and whose publish time is in the range.
    Published(Range<u64>),
    /// The message with this id, in each input that has one.
    Id(MessageId),
}

/// Runs `preview`. With `explains`, each route that does not match gets a line too.
pub async fn preview(loaded: Loaded, input: PreviewInput, explains: bool) -> Result<(), Error> {
    let (context, router) = prepare(loaded);
    let mut printer = Printer::new(router, &context, explains).await?;
    match input {
        PreviewInput::File(path, format) => printer.print_all(open_file(&path, format, &context)?).await?,
        PreviewInput::Published(range) => {
            for (partition, schemas) in partitions_with_schemas(&context).await? {
                let source = ReaderSource::open_time_range(&context, partition, range.clone(), &schemas).await?;
                printer.print_all(source).await?;
            }
        }
        PreviewInput::Id(id) => printer.print_by_id(id).await?,
    }
    printer.output.finish()
}

fn open_file<'a>(path: &Path, format: LineFormat, context: &'a Context) -> Result<impl Source + 'a, Error> {
    if format == LineFormat::Payload && context.plan.topics.named.is_empty() {
        return Err(Error::Usage("--file needs a topic for its lines: name one with --inputs".into()));
    }
    let unreadable = |error| Error::Usage(format!("{} is {path:?}: it cannot be read: {error}", format.flag()));
    let lines: Box<dyn Read + Send> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(unreadable)?),
    };
    let Context { plan, budgets, schema_registry, .. } = context;
    Ok(FileSource::new(BufReader::new(lines), format, &plan.topics, schema_registry.as_deref(), budgets))
}

/// Routes each message, and prints one JSON line for each leg.
struct Printer<'a> {
    router: Router,
    context: &'a Context,
    explains: bool,
    enrichments: Enrichments,
    output: Output,
}

impl<'a> Printer<'a> {
    async fn new(router: Router, context: &'a Context, explains: bool) -> Result<Self, Error> {
        let enrichments = Enrichments::connect(&context.plan).await?;
        Ok(Self { router, context, explains, enrichments, output: Output::new() })
    }

    async fn print_all(&mut self, mut source: impl Source) -> Result<(), Error> {
        while let Some(received) = source.next().await? {
            self.print(received).await?;
        }
        Ok(())
    }

    /// Prints the message with an id, or each message of a producer batch if the id has no index. Fails if no input has
    /// such a message.
    async fn print_by_id(&mut self, id: MessageId) -> Result<(), Error> {
        let mut is_found = false;
        for (partition, schemas) in partitions_with_schemas(self.context).await? {
            if partition.index != id.partition_index {
                continue;
            }
            let first_entry = id.first_chunk.unwrap_or(id.position);
            let mut source = ReaderSource::open_at(self.context, partition, first_entry, &schemas).await?;
            while let Some(received) = source.next().await?
                && received.message.envelope.position <= id.position
            {
                let is_in_entry = received.message.envelope.position == id.position;
                if is_in_entry && (id.batch_index.is_none() || id.batch_index == received.message.batch_index) {
                    is_found = true;
                    self.print(received).await?;
                }
            }
        }
        if is_found {
            Ok(())
        } else {
            Err(Error::Failed("Pulsar retains no message with that id in the inputs".into()))
        }
    }

    /// Prints the lines of one message. An enrichment is called once, with no retry.
    async fn print(&mut self, received: Received) -> Result<(), Error> {
        let Received { message, decoder, only_leg, .. } = &received;
        let Context { plan, observer, .. } = self.context;
        let options = RouteOptions { only_leg, on_unmatched: plan.settings.on_unmatched, explains: self.explains };
        let routed = pipeline::decode_and_route(message, decoder, &self.router, options, observer);
        let enrich = async |_: &Leg, request: &Outgoing| self.enrichments.call(request).await;
        for (leg, outcome) in outcomes_of(message, routed, self.context, enrich).await {
            self.output.write(&outcome.to_json(message, &leg))?;
            self.output.write("\n")?;
        }
        Ok(())
    }
}
