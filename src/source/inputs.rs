//! Following an input's partitions as they are added.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{Context, PartitionSource, Schemas};
use crate::{observe::Status, pulsar::Subscription, tasks::Tasks, topic::Topic};

const POLL_INTERVAL: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Inputs {
    pub context: Arc<Context>,
    pub subscription: Subscription,
    pub tasks: Tasks,
}

impl Inputs {
    /// Passes each partition of `topic` to `found`, until the drain begins.
    pub async fn follow(mut self, topic: Topic, mut status: Status, found: impl Fn(PartitionSource)) {
        let Self { context, subscription, tasks } = &mut self;
        let schemas = Schemas::new(&context.client, &context.descriptors);
        let mut running = HashMap::new();
        let follow = async {
            loop {
                let partitions = status.persist(|| async { Ok(context.client.partitions(&topic).await?) }).await;
                // A topic may be deleted and made again with other partitions.
                running.retain(|partition, _| partitions.contains(partition));
                for partition in partitions {
                    running.entry(partition.clone()).or_insert_with(|| {
                        let (stop, subscription) = (tasks.draining.child_token(), subscription.clone());
                        found(PartitionSource::subscribe(
                            context,
                            partition,
                            subscription,
                            &schemas,
                            stop.clone(),
                            tasks,
                        ));
                        stop.drop_guard()
                    });
                }
                status.clear();
                // Latest would skip what a new partition receives before it is found.
                subscription.from_earliest = true;
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        tasks.draining.run_until_cancelled(follow).await;
    }
}
