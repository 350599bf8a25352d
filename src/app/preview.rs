//! `preview`: the production path, with standard output for a bus.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::Path,
};

use chrono::SecondsFormat;
use serde_json::json;

use super::{Error, source_context};
use crate::{
    event::Event,
    failure::{Class, Failure},
    json::Writer,
    message::Message,
    pipeline::convert,
    route::Router,
    settings::{Loaded, Settings},
    source::{Context, FileSource, Input, PartitionSource, Schemas, Source, SourceError},
    target::aws::EventBridge,
    topic::{Partition, Topic},
};

enum Stop {
    Source(SourceError),
    NothingFound(Input),
    Output(io::Error),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Source(failure.into())
    }
}

pub async fn preview(Loaded { settings, access, descriptors, .. }: Loaded, file: Option<&Path>) -> Result<(), Error> {
    let context = source_context(&settings, access, descriptors);
    let mut printer =
        Printer { router: Router::new(&settings), output: BufWriter::with_capacity(64 << 10, io::stdout()) };
    let printed = match file {
        Some(path) => {
            let topic = settings.inputs.first().and_then(|input| input.parse().ok());
            let topic =
                topic.ok_or(Error::Usage("--file needs a topic for its lines: name one with --inputs".into()))?;
            printer.print_file(path, topic, &context).await
        }
        None => printer.print_inputs(&settings, &context).await,
    };
    match printed.and_then(|()| printer.output.flush().map_err(Stop::Output)) {
        Ok(()) => Ok(()),
        // As after `| head`.
        Err(Stop::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(Stop::Output(error)) => Err(Error::Failed(format!("cannot print: {error}"))),
        Err(Stop::Source(SourceError::File(error))) => {
            Err(Error::Usage(format!("--file is {:?}: it cannot be read: {error}", file.unwrap_or(Path::new("")))))
        }
        Err(Stop::Source(error)) => Err(Error::Environment(error.to_string())),
        Err(Stop::NothingFound(Input::Named(topic))) => {
            Err(Error::Environment(format!("{topic} does not exist, or holds nothing to read: check inputs")))
        }
        Err(Stop::NothingFound(input)) => Err(Error::Environment(format!("none of the {input} matches topicsPattern"))),
    }
}

struct Printer {
    router: Router,
    output: BufWriter<io::Stdout>,
}

impl Printer {
    async fn print_file(&mut self, path: &Path, topic: Topic, context: &Context) -> Result<(), Stop> {
        let lines: Box<dyn Read + Send> = match path.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(path).map_err(|error| Stop::Source(error.into()))?),
        };
        self.print(FileSource::new(BufReader::new(lines), Partition::named(topic), context.budgets.unpacked.clone()))
            .await
    }

    async fn print_inputs(&mut self, settings: &Settings, context: &Context) -> Result<(), Stop> {
        let mut schemas = HashMap::new();
        for input in Input::all_of(settings) {
            let partitions = input.existing(&context.client, settings).await?;
            if partitions.is_empty() {
                return Err(Stop::NothingFound(input));
            }
            for partition in partitions {
                let new_schemas = || Schemas::new(&context.client, &context.descriptors);
                let schemas = schemas.entry(partition.topic.clone()).or_insert_with(new_schemas);
                self.print(PartitionSource::read(context, partition, schemas).await?).await?;
            }
        }
        Ok(())
    }

    async fn print(&mut self, mut source: impl Source) -> Result<(), Stop> {
        while let Some(received) = source.next().await.map_err(Stop::Source)? {
            let lines = match convert::<EventBridge>(&received, &self.router) {
                Ok(events) => events.iter().map(|(event, _)| event_line(event)).collect(),
                Err(failure) => rejection_line(&received.message, &failure),
            };
            self.output.write_all(lines.as_bytes()).map_err(Stop::Output)?;
        }
        Ok(())
    }
}

/// The event as a rule would see it, less what EventBridge adds.
fn event_line(event: &Event) -> String {
    let mut line = Writer::with_capacity(event.detail.len() + 256);
    line.raw("{");
    line.key("source");
    line.value(&*event.source);
    line.key("detail-type");
    line.value(&*event.detail_type);
    line.key("time");
    line.value(&event.time.to_rfc3339_opts(SecondsFormat::Secs, true));
    line.key("resources");
    line.value(event.resource.as_deref().as_slice());
    line.key("detail");
    // In valid JSON a line break can only be white space.
    event.detail.split('\n').flat_map(|part| part.split('\r')).for_each(|part| line.raw(part));
    line.raw("}\n");
    line.finish()
}

fn rejection_line(message: &Message, Failure { code, reason }: &Failure) -> String {
    let verdict = if code.class() == Class::Blocked { "held" } else { "rejected" };
    let line = json!({
        verdict: { "code": code.name(), "reason": reason, "hint": code.hint() },
        "topic": message.envelope.partition.name.to_string(),
        "message_id": message.id().to_string(),
    });
    format!("{line}\n")
}
