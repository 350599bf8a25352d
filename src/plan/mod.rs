//! The plan: the settings with every name parsed and every reference resolved.
//!
//! Loading makes one plan. The router, the queues, the metrics and `check` all read it, so they cannot disagree about
//! which destination is which.

mod destination;
mod own_events;
mod service;
mod subscriptions;
mod topics;

use std::{collections::BTreeMap, mem, sync::Arc};

pub use self::{
    destination::{Bucket, Destination, DestinationId, Enrichment, Target, USUAL_CALLS_IN_FLIGHT},
    own_events::{OwnEventsSubscription, Recipient},
    service::{Api, AwsApi, BusAttribute, CallLimits, Identification, Service},
    subscriptions::{InputSubscriptions, SubscriptionSettings},
    topics::{Input, Topics},
};
use crate::{
    model::topic::{Partition, Topic},
    settings::{Fault, PARTITION_TOPIC_TEMPLATE, RouteSettings, Settings, TOPIC_TEMPLATE},
};

/// What the sink is to do: which topics it reads, and where each route leads.
pub struct Plan {
    /// The settings, for the values that need no resolving, such as timeouts and limits.
    pub settings: Settings,
    pub topics: Topics,
    pub subscriptions: InputSubscriptions,
    /// The routes, in the order of the settings. Settings with no route get one that sends everything to `default`.
    pub routes: Vec<Route>,
    /// The targets that a route sends to, their buckets, and the routes' enrichments.
    pub destinations: BTreeMap<DestinationId, Destination>,
    pub own_events: Vec<OwnEventsSubscription>,
}

/// One route, with the destinations that it calls.
pub struct Route {
    /// `None` for the route that the sink supplies where the settings have none.
    pub name: Option<Arc<str>>,
    pub targets: Vec<DestinationId>,
    pub enrichment: Option<DestinationId>,
    pub settings: RouteSettings,
}

impl Plan {
    /// Resolves the settings. Whatever cannot be resolved is left out of the plan, and adds a fault, which is an error
    /// message for the user.
    pub fn resolve(settings: Settings, faults: &mut Vec<Fault>) -> Self {
        let targets = Target::all_of(&settings);
        let mut own_events = Vec::new();
        for (index, subscription) in settings.events.iter().enumerate() {
            own_events.extend(OwnEventsSubscription::resolve(index, subscription, &targets, faults));
        }
        let own_event_topics = own_events.iter().filter_map(OwnEventsSubscription::topic).cloned().collect();
        let topics = Topics::resolve(&settings, own_event_topics, faults);
        let subscriptions = InputSubscriptions::resolve(&settings, &topics);

        let routes = Route::all_of(&settings);
        let mut plan = Self { settings, topics, subscriptions, routes, destinations: BTreeMap::new(), own_events };
        for target in targets {
            plan.add_target_if_routed(target);
        }
        plan.add_enrichments();
        plan
    }

    /// Makes a target a destination of each route that sends to it. A target that no route sends to is left out.
    fn add_target_if_routed(&mut self, target: Target) {
        let id = DestinationId(self.destinations.len());
        let mut is_routed = false;
        for route in &mut self.routes {
            if route.settings.sends_to(&target.name) {
                route.targets.push(id);
                is_routed = true;
            }
        }
        if !is_routed {
            return;
        }
        self.destinations.insert(id, Destination::Target(target.clone().into()));
        if let Some(settings) = target.settings.claim_check.clone() {
            let max_in_flight = target.settings.max_in_flight.unwrap_or(USUAL_CALLS_IN_FLIGHT);
            let bucket = Bucket { target_id: id, max_in_flight, target, settings };
            self.destinations.insert(DestinationId(self.destinations.len()), Destination::Bucket(bucket.into()));
        }
    }

    /// Makes each route's enrichment a destination.
    fn add_enrichments(&mut self) {
        for route in &mut self.routes {
            let Some(settings) = route.settings.enrich.clone() else { continue };
            let id = DestinationId(self.destinations.len());
            let enrichment = Enrichment { route: route.settings.name.as_str().into(), settings };
            self.destinations.insert(id, Destination::Enrichment(enrichment.into()));
            route.enrichment = Some(id);
        }
    }

    /// Gives each destination the id that the same destination has in `other`. The error is the name of a destination
    /// that `other` lacks.
    pub fn with_destination_ids_of(mut self, other: &Self) -> Result<Self, String> {
        let mut new_ids = BTreeMap::new();
        for (&id, destination) in &self.destinations {
            let name = destination.to_string();
            let same = other.destinations.iter().find(|(_, candidate)| candidate.to_string() == name);
            new_ids.insert(id, *same.ok_or(name)?.0);
        }
        for route in &mut self.routes {
            for id in route.targets.iter_mut().chain(&mut route.enrichment) {
                *id = new_ids[id];
            }
        }
        for (id, mut destination) in mem::take(&mut self.destinations) {
            if let Destination::Bucket(bucket) = &mut destination {
                bucket.target_id = new_ids[&bucket.target_id];
            }
            self.destinations.insert(new_ids[&id], destination);
        }
        Ok(self)
    }

    /// Returns the targets that a route sends to.
    pub fn routed_targets(&self) -> impl Iterator<Item = (DestinationId, &Target)> {
        self.destinations.iter().filter_map(|(&id, destination)| match destination {
            Destination::Target(target) => Some((id, &**target)),
            Destination::Bucket(_) | Destination::Enrichment(_) => None,
        })
    }

    /// Returns the destination that is a target's bucket, if the target has a claim check.
    pub fn bucket_of(&self, target: DestinationId) -> Option<DestinationId> {
        self.destinations.iter().find_map(|(&id, destination)| match destination {
            Destination::Bucket(bucket) if bucket.target_id == target => Some(id),
            _ => None,
        })
    }

    /// Tells whether a route sends to the target of this name.
    pub fn is_routed(&self, target_name: &str) -> bool {
        self.routed_targets().any(|(_, target)| &*target.name == target_name)
    }

    /// Returns the least `batchPendingQueueSize` of the routed targets. It serves as the length of the queues that have
    /// no setting of their own, such as an enrichment's.
    pub fn shortest_queue(&self) -> usize {
        self.routed_targets().map(|(_, target)| target.settings.batch_pending_queue_size).min().unwrap_or(1)
    }

    /// Tells whether a bus would refuse every event of a partition, because the topic's name is too long for a detail
    /// type.
    pub fn is_name_too_long(&self, partition: &Partition) -> bool {
        self.routed_targets().any(|(id, target)| {
            let routes = self.routes.iter().filter(|route| route.targets.contains(&id));
            let mut names = routes.filter_map(|route| route.topic_name_as_detail_type(target, partition));
            !target.service.shortens_topic_names
                && names.any(|topic| topic.name().chars().count() > target.service.longest_type)
        })
    }
}

impl Route {
    /// Returns the routes of the settings, with no destinations yet.
    fn all_of(settings: &Settings) -> Vec<Self> {
        let new = |name, settings| Self { name, targets: Vec::new(), enrichment: None, settings };
        if settings.routes.is_empty() {
            return vec![new(None, RouteSettings::default())];
        }
        settings.routes.iter().map(|route| new(Some(route.name.as_str().into()), route.clone())).collect()
    }

    /// Returns the name of the topic, or of the partition, if this route sends that name to `target` as the detail
    /// type. Returns `None` if a template makes the detail type from anything else.
    fn topic_name_as_detail_type<'a>(&self, target: &Target, partition: &'a Partition) -> Option<&'a Topic> {
        let of_target = target.settings.templates.detail_type.as_deref();
        match self.settings.templates.detail_type.as_deref().or(of_target) {
            None | Some(TOPIC_TEMPLATE) => Some(&partition.topic),
            Some(PARTITION_TOPIC_TEMPLATE) => Some(&partition.name),
            Some(_) => None,
        }
    }
}

#[cfg(any(test, feature = "fuzzing"))]
impl Plan {
    /// Returns the plan for settings in JSON, which may lack what a test has no use for.
    pub fn for_test(settings: serde_json::Value) -> Self {
        Self::resolve(serde_json::from_value(settings).unwrap(), &mut Vec::new())
    }
}
