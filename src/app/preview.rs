//! `preview`: the production path, with standard output for a bus.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use chrono::SecondsFormat;
use serde_json::json;

use super::{Error, Output, existing_partitions, source_context};
use crate::{
    event::Event,
    failure::{Class, Failure},
    json::Writer,
    message::Message,
    pipeline::convert,
    pulsar::ALL_TIME,
    route::Router,
    settings::Loaded,
    source::{FileSource, PartitionSource, Source},
    target::aws::EventBridge,
    topic::Partition,
};

pub async fn preview(Loaded { settings, access, descriptors, .. }: Loaded, file: Option<&Path>) -> Result<(), Error> {
    let context = source_context(&settings, access, descriptors);
    let (router, mut output) = (Router::new(&settings), Output::new());
    if let Some(path) = file {
        let topic = settings.named_inputs().find_map(|input| input.parse().ok());
        let topic = topic.ok_or(Error::Usage("--file needs a topic for its lines: name one with --inputs".into()))?;
        let unreadable = |error| Error::Usage(format!("--file is {path:?}: it cannot be read: {error}"));
        let lines: Box<dyn Read + Send> = match path.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(path).map_err(unreadable)?),
        };
        let source = FileSource::new(BufReader::new(lines), Partition::named(topic), context.budgets.unpacked.clone());
        print(source, &router, &mut output).await?;
    } else {
        for (partition, schemas) in existing_partitions(&settings, &context).await? {
            print(PartitionSource::read(&context, partition, ALL_TIME, &schemas).await?, &router, &mut output).await?;
        }
    }
    output.finish()
}

async fn print(mut source: impl Source, router: &Router, output: &mut Output) -> Result<(), Error> {
    while let Some(received) = source.next().await? {
        output.write(&match convert::<EventBridge>(&received, router) {
            Ok(events) => events.iter().map(|(event, _)| event_line(event)).collect(),
            Err(failure) => rejection_line(&received.message, &failure),
        })?;
    }
    Ok(())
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
