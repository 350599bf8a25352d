//! `replay`: send a time range again from what Pulsar retains, without touching the subscription.

use std::{ops::Range, sync::Arc};

use tracing::warn;

use super::{Error, errand, existing_partitions, say, source_context};
use crate::{
    message::rfc3339,
    pipeline::Pipeline,
    pulsar::ALL_TIME,
    route::Router,
    setup::Loaded,
    source::{PartitionSource, Source, SourceError},
    tasks::Tasks,
};

/// `published` is in milliseconds.
pub async fn replay(loaded: Loaded, published: Range<u64>, route: Option<&str>) -> Result<(), Error> {
    let Loaded { mut settings, mut router, access, descriptors, .. } = loaded;
    if let Some(name) = route {
        let names: Vec<_> = settings.routes.iter().map(|route| route.name.clone()).collect();
        settings.routes.retain(|route| route.name == name);
        if settings.routes.is_empty() {
            return Err(Error::Usage(format!("--route is {name:?}, and the settings' routes are {names:?}")));
        }
        router = Router::new(&settings, &mut Vec::new());
    }
    let context = source_context(&settings, access, descriptors);
    let partitions = existing_partitions(&settings, &context).await?;
    let feed = async |pipeline: Arc<Pipeline>, _: &Tasks| -> Result<(), SourceError> {
        for (partition, schemas) in partitions {
            let read = |published| PartitionSource::read(&context, partition.clone(), published, &schemas);
            let oldest = read(ALL_TIME).await?.next().await?.map(|oldest| oldest.message.envelope.publish_time);
            if oldest.is_none_or(|oldest| oldest > published.start) {
                let (topic, oldest) = (&**partition.name.name(), oldest.map_or("none".into(), rfc3339));
                warn!(topic, oldest, "the range starts before the oldest message that Pulsar retains");
            }
            pipeline.run(read(published.clone()).await?).await?;
        }
        Ok(())
    };
    let tally = errand::send(&settings, router.for_replay(), &context, feed).await?;
    let errand::Tally { messages, events, failed, .. } = tally;
    say(format_args!("Read {messages} messages and sent {events} events. {failed} messages failed."))?;
    tally.verdict()
}
