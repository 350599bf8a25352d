//! One subscription's queue: which events enter it, as what, and what happens when it is full.

use std::sync::Arc;

use chrono::Utc;
use futures::{FutureExt, future::BoxFuture};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    budget::Budget,
    cloudevent::JSON,
    delivery::Job,
    event::Event,
    failure::{Code, Failure},
    json::Writer,
    observe::{
        Observer, Occurrence,
        own::{Listener, OwnEvent, Types},
    },
    settings::{Backpressure, EventsSettings, Format, Service, TargetSettings},
    target::Contract,
};

/// Room beyond a full queue for the events of what is already under way, when blocking or stopping.
const OVERFLOW: usize = 100_000;

pub struct Queue {
    pub name: String,
    pub types: Types,
    pub settings: EventsSettings,
    /// If they go to a bus.
    pub target: Option<TargetSettings>,
    pub jobs: mpsc::Sender<Job>,
    pub places: Arc<Budget>,
    pub aside: Arc<Observer>,
    pub stopping: CancellationToken,
    pub overflowed: CancellationToken,
}

impl Queue {
    /// The sink's and the services' events that have no route pass any filter.
    fn is_for(&self, event: &OwnEvent<'_>) -> bool {
        let EventsSettings { include, exclude, .. } = &self.settings;
        let lists = |list: &[String], route: &str| list.iter().any(|name| name == route);
        match event.all_routes() {
            [] => include.is_empty() || event.message_id.is_none(),
            routes => {
                routes.iter().any(|route| (include.is_empty() || lists(include, route)) && !lists(exclude, route))
            }
        }
    }

    fn job(&self, own: &OwnEvent<'_>, json: &str) -> Result<Job, Failure> {
        let policy = self.settings.backpressure_policy;
        let is_under_way = policy == Backpressure::Block || self.stopping.is_cancelled();
        let Some(place) = self.places.try_charge_past(1, if is_under_way { OVERFLOW } else { 0 }) else {
            if policy == Backpressure::Fail && !is_under_way {
                self.overflowed.cancel();
            }
            return Err(Code::QueueFull.because(format!("{} has no room", self.name)));
        };
        let (source, detail_type) = (own.sink.into(), <&str>::from(own.kind).into());
        let mut event =
            Event { source, detail_type, time: Utc::now(), detail: json.to_owned().into(), ..Event::default() };
        let Some(target) = &self.target else { return Ok(Job::of_own_event(event, json.len(), place)) };

        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string();
        if target.format() == Format::Cloudevents {
            event.detail = cloud_event(own, json, &id, target).into();
        }
        event.id = Some(id);
        let size = Contract::of(target).admit(&event)?;
        Ok(Job::of_own_event(event, size, place))
    }
}

fn cloud_event(own: &OwnEvent<'_>, data: &str, id: &str, target: &TargetSettings) -> String {
    let mut json = Writer::with_capacity(data.len() + 256);
    json.raw("{");
    let bus = (target.service() == Service::Alibaba).then_some(("aliyuneventbusname", &*target.event_bus_name));
    let names = [("specversion", "1.0"), ("id", id), ("source", own.sink), ("type", own.kind.into())];
    for (name, text) in names.into_iter().chain([("time", &*own.time), ("datacontenttype", JSON)]).chain(bus) {
        json.key(name);
        json.value(text);
    }
    json.key("data");
    json.raw(data);
    json.raw("}");
    json.finish()
}

impl Listener for Queue {
    fn types(&self) -> Types {
        self.types
    }

    fn hear(&self, event: &OwnEvent<'_>, json: &str) {
        match self.is_for(event).then(|| self.job(event, json)) {
            // The channel has no bound but `places`.
            Some(Ok(job)) => drop(self.jobs.try_send(job)),
            Some(Err(failure)) => self.aside.note(Occurrence::OwnEventLost(&failure)),
            None => {}
        }
    }

    fn room(&self) -> Option<BoxFuture<'static, ()>> {
        (self.settings.backpressure_policy == Backpressure::Block && self.places.free() == 0).then(|| {
            let (places, stopping) = (self.places.clone(), self.stopping.clone());
            async move { drop(stopping.run_until_cancelled(places.charge(0)).await) }.boxed()
        })
    }
}
