//! From a message to its events: which routes match, and what each makes of it. It does no I/O.

mod compile;
mod form;
mod metadata;
mod shape;

use std::sync::Arc;

use bumpalo::Bump;

use self::{
    form::{Body, Draft, Form, Payload},
    shape::Shape,
};
use crate::{
    decode::Decoder,
    event::{Event, Leg},
    failure::{Code, Failure},
    limits::{self, check_size},
    message::Message,
    pattern::PatternSet,
    target::Contract,
    template::Template,
};

pub struct Router {
    routes: Vec<Route>,
    /// The first of the settings' destinations.
    outlets: Vec<Outlet>,
}

struct Route {
    /// `None` for the one that stands in where none is set.
    name: Option<Arc<str>>,
    enrichment: Option<Enrichment>,
}

struct Enrichment {
    destination: usize,
    request: Option<Template>,
}

/// A target, with the routes that lead to it.
struct Outlet {
    name: Arc<str>,
    form: Form,
    contract: &'static Contract,
    branches: Vec<Branch>,
    /// Those of the branches. `None` if none has a pattern.
    patterns: Option<PatternSet>,
}

struct Branch {
    route: usize,
    shape: Shape,
}

/// What becomes of a message on one leg.
pub type Routed = (Leg, Result<Outgoing, Failure>);

pub struct Outgoing {
    pub destination: usize,
    /// For an enrichment, its detail is the request's body.
    pub event: Event,
    pub size: usize,
    /// Empty unless it goes to an enrichment.
    pub onward: Onward,
}

/// The outlets and branches that wait for an enrichment's answer.
#[derive(Default)]
pub struct Onward(Vec<(usize, usize)>);

impl Onward {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Router {
    /// The legs within `only`. There are none if the message is filtered out.
    pub fn route(&self, message: &Message, decoder: &Decoder, only: &Leg) -> Result<Vec<Routed>, Failure> {
        self.check_known(only)?;
        let (data, arena) = (decoder.decode(&message.content)?, Bump::new());
        let payload = Payload::new(&data, &arena);
        let (mut all, mut bytes) = (Vec::<Routed>::new(), 0);
        for (destination, outlet) in self.outlets.iter().enumerate() {
            let draft = outlet.form.draft(message, Body::Payload(&payload), &arena);
            let matching = outlet.patterns.as_ref().map(|patterns| patterns.matching(draft.view()));
            let unconditional = if matching.is_none() { 0..outlet.branches.len() } else { 0..0 };
            for branch in matching.into_iter().flatten().chain(unconditional) {
                let (leg, route) = (self.leg(destination, branch), &self.routes[outlet.branches[branch].route]);
                if !only.covers(&leg) {
                    continue;
                }
                let Some(enrichment) = &route.enrichment else {
                    let outgoing = outlet.send(destination, branch, &draft);
                    bytes += outgoing.as_ref().map_or(0, |outgoing| outgoing.size);
                    check_size("the sum of the message's events", bytes, limits::FAN_OUT_BYTES)?;
                    all.push((leg, outgoing));
                    continue;
                };
                // A route's targets share one call.
                let leg = Leg { target: None, ..leg };
                let (_, request) = match all.iter().position(|(other, _)| *other == leg) {
                    Some(earlier) => &mut all[earlier],
                    None => all.push_mut((leg, enrichment.request(&draft))),
                };
                if let Ok(request) = request {
                    bytes += request.size;
                    check_size("the sum of the message's events", bytes, limits::FAN_OUT_BYTES)?;
                    request.onward.0.push((destination, branch));
                }
            }
        }
        Ok(all)
    }

    /// The legs that follow an enrichment. There are none if its answer is empty.
    pub fn resume(&self, message: &Message, onward: &Onward, answer: &str) -> Vec<Routed> {
        let arena = Bump::new();
        let send = |&(destination, branch): &(usize, usize)| {
            let outlet = &self.outlets[destination];
            let draft = outlet.form.draft(message, Body::Answer(answer), &arena);
            (self.leg(destination, branch), outlet.send(destination, branch, &draft))
        };
        onward.0.iter().filter(|_| !answer.is_empty()).map(send).collect()
    }

    fn leg(&self, outlet: usize, branch: usize) -> Leg {
        let outlet = &self.outlets[outlet];
        let route = self.routes[outlet.branches[branch].route].name.clone();
        Leg { target: route.as_ref().map(|_| outlet.name.clone()), route }
    }

    /// A dead letter whose leg is gone would otherwise count as filtered out.
    fn check_known(&self, only: &Leg) -> Result<(), Failure> {
        let mut outlets = self.outlets.iter().enumerate();
        let has_it =
            |(index, outlet): (_, &Outlet)| (0..outlet.branches.len()).any(|at| only.covers(&self.leg(index, at)));
        if only.route.is_none() || outlets.any(has_it) {
            return Ok(());
        }
        Err(Code::RouteMissing.because(format!("the settings have no {only}")))
    }
}

impl Outlet {
    fn send(&self, destination: usize, branch: usize, draft: &Draft<'_>) -> Result<Outgoing, Failure> {
        let event = self.branches[branch].shape.apply(draft)?;
        Ok(Outgoing { destination, size: self.contract.admit(&event)?, event, onward: Onward::default() })
    }
}

impl Enrichment {
    fn request(&self, draft: &Draft<'_>) -> Result<Outgoing, Failure> {
        let body =
            self.request.as_ref().map_or_else(|| Ok(draft.json().into()), |template| template.fill(draft.view()))?;
        let (destination, size) = (self.destination, body.len());
        Ok(Outgoing { destination, size, event: draft.event(Some(body)), onward: Onward::default() })
    }
}
