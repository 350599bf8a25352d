//! Finding the partitions to read, and following them as they come and go.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
    time::Duration,
};

use super::{Context, PartitionSource, Schemas};
use crate::{
    failure::{Code, Failure},
    observe::Status,
    pulsar::{Client, Subscription},
    settings::{Guarantee, Settings, SubscriptionPosition},
    tasks::Tasks,
    topic::{Partition, Pattern, Topic},
};

const POLL_INTERVAL: Duration = Duration::from_secs(20);

pub enum Input {
    Named(Topic),
    Matching(Pattern),
}

impl Input {
    pub fn all_of(settings: &Settings) -> impl Iterator<Item = Self> + use<> {
        settings.topics().into_iter().map(Self::Named).chain(settings.patterns().into_iter().map(Self::Matching))
    }

    /// The partitions that have been used. This creates nothing.
    pub async fn existing(&self, client: &Client, settings: &Settings) -> Result<BTreeSet<Partition>, Failure> {
        let mut partitions;
        match self {
            Self::Named(topic) => partitions = client.used_partitions(topic).await?,
            Self::Matching(pattern) => {
                let (named, mut earlier) = (settings.topics(), settings.patterns());
                earlier.retain(|other| other.name < pattern.name);
                partitions = client.partitions_in(&pattern.name.namespace()).await?;
                // Our own dead letters and events are passed over, and so is what another input covers already.
                partitions.retain(|partition| {
                    pattern.matches(&partition.topic)
                        && !settings.writes_to(&partition.topic, &partition.topic)
                        && !named.iter().any(|input| partition.belongs_to(input))
                        && !earlier.iter().any(|other| other.matches(&partition.topic))
                });
            }
        }
        Ok(partitions.into_iter().collect())
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(topic) => write!(formatter, "topic {topic}"),
            Self::Matching(pattern) => write!(formatter, "topics {}", pattern.name),
        }
    }
}

#[derive(Clone)]
pub struct Inputs {
    pub context: Arc<Context>,
    pub settings: Arc<Settings>,
    pub tasks: Tasks,
}

impl Inputs {
    /// Passes each partition of `input` to `found`, until the drain begins.
    pub async fn follow(self, input: Input, status: Status, found: impl Fn(PartitionSource)) {
        self.tasks.draining.run_until_cancelled(self.poll(&input, status, found)).await;
    }

    async fn poll(&self, input: &Input, mut status: Status, found: impl Fn(PartitionSource)) {
        let Self { context, settings, tasks } = self;
        let is_named = matches!(input, Input::Named(_));
        let position = settings.source_subscription_position;
        let mut subscription = Subscription {
            name: settings.subscription_name(),
            from_earliest: position.map_or(!is_named, |position| position == SubscriptionPosition::Earliest),
            creates_topic: is_named,
            acks_first: settings.processing_guarantees == Guarantee::AtmostOnce,
            order: settings.order(),
        };
        let (mut running, mut schemas) = (HashMap::new(), HashMap::new());
        loop {
            let mut partitions = status.persist(|| self.partitions(input)).await;
            // The bus would refuse every event of such a topic. A named one is caught with the settings.
            let overlong = |partition: &Partition| settings.is_overlong(&partition.topic);
            let unread = partitions.extract_if(.., overlong).last();

            running.retain(|partition, _| partitions.contains(partition));
            for partition in partitions {
                running.entry(partition.clone()).or_insert_with(|| {
                    let new_schemas = || Schemas::new(&context.client, &context.descriptors);
                    let schemas = schemas.entry(partition.topic.clone()).or_insert_with(new_schemas);
                    let (stop, subscription) = (tasks.draining.child_token(), subscription.clone());
                    found(PartitionSource::subscribe(context, partition, subscription, schemas, stop.clone(), tasks));
                    stop.drop_guard()
                });
            }
            // Those of a topic that is gone, once its partitions have ended.
            schemas.retain(|_, schemas| Arc::strong_count(schemas) > 1);

            match unread {
                Some(Partition { topic, .. }) => {
                    status.block(&Code::NameTooLong.because(format!("{topic} is not read")))
                }
                None => status.clear(),
            }
            // Latest would skip what a new partition receives before it is found.
            subscription.from_earliest = true;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn partitions(&self, input: &Input) -> Result<BTreeSet<Partition>, Failure> {
        match input {
            Input::Named(topic) => Ok(self.context.client.partitions(topic).await?.into_iter().collect()),
            Input::Matching(_) => input.existing(&self.context.client, &self.settings).await,
        }
    }
}
