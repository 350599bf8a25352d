//! A target's event before any template: as text for the bus, and as a tree for patterns and templates.

use std::{cell::OnceCell, sync::Arc};

use bumpalo::Bump;
use chrono::SecondsFormat;

use super::metadata;
use crate::{
    decode::Data,
    event::Event,
    json::{self, Node, Writer},
    message::Message,
    settings::{MetadataField, TargetSettings},
};

pub struct Form {
    source: Arc<str>,
    region: Option<String>,
    resource: Option<Arc<str>>,
    /// Each with a comma and its key, as JSON.
    fields: Vec<(MetadataField, String)>,
    omits_nulls: bool,
}

/// A message's data. All targets share it, so it is parsed once.
pub struct Payload<'a> {
    data: &'a Data<'a>,
    arena: &'a Bump,
    without_nulls: OnceCell<&'a str>,
    /// With nulls, and without.
    trees: [OnceCell<&'a Node<'a>>; 2],
}

/// What an event's detail is made from.
#[derive(Clone, Copy)]
pub enum Body<'a> {
    Payload(&'a Payload<'a>),
    /// An enrichment's, which is a JSON object.
    Answer(&'a str),
}

pub struct Draft<'a> {
    pub message: &'a Message,
    form: &'a Form,
    body: Body<'a>,
    arena: &'a Bump,
    view: OnceCell<&'a Node<'a>>,
}

impl<'a> Payload<'a> {
    pub fn new(data: &'a Data<'a>, arena: &'a Bump) -> Self {
        Self { data, arena, without_nulls: OnceCell::new(), trees: Default::default() }
    }

    fn text(&self, whole: &'a str, omits_nulls: bool) -> &'a str {
        let prune = || &*self.arena.alloc_str(&json::without_null_members(whole));
        if omits_nulls { self.without_nulls.get_or_init(prune) } else { whole }
    }

    fn data(&self, omits_nulls: bool) -> Data<'a> {
        match self.data {
            Data::Json(whole) => Data::Json(self.text(whole, omits_nulls).into()),
            Data::Binary(bytes) => Data::Binary(bytes),
        }
    }

    fn member(&self, omits_nulls: bool) -> json::Part<'a> {
        let (tree, arena) = (&self.trees[usize::from(omits_nulls)], self.arena);
        match self.data {
            Data::Json(whole) => ("data", tree.get_or_init(|| Node::new(arena, self.text(whole, omits_nulls)))),
            Data::Binary(bytes) => ("data_base64", tree.get_or_init(|| Node::later(arena, |json| json.base64(bytes)))),
        }
    }
}

impl Form {
    pub fn new(source: &str, target: &TargetSettings) -> Self {
        let mut fields = Vec::new();
        for &field in &target.meta_data_field {
            if fields.iter().all(|(chosen, _)| *chosen != field) {
                fields.push((field, format!(",{}", json::label(field.name()))));
            }
        }
        Self {
            source: source.into(),
            region: target.region().map(String::from),
            resource: target.event_bus_resource_name.as_deref().map(Arc::from),
            fields,
            omits_nulls: target.omit_nulls,
        }
    }

    pub fn draft<'a>(&'a self, message: &'a Message, body: Body<'a>, arena: &'a Bump) -> Draft<'a> {
        Draft { message, form: self, body, arena, view: OnceCell::new() }
    }

    /// Fails, with the fix, if no event has a path that starts with these names.
    pub fn check_path(&self, path: &[&str], is_enriched: bool) -> Result<(), String> {
        let mut envelope = vec!["version", "source", "detail-type", "time", "resources", "detail", "pulsar"];
        envelope.extend(self.region.as_ref().map(|_| "region"));
        let (above, name, names) = match *path {
            ["detail", name, ..] if !is_enriched => {
                let fields = self.fields.iter().map(|(field, _)| field.name());
                ("detail.", name, ["data", "data_base64"].into_iter().chain(fields).collect())
            }
            ["pulsar", name, ..] => {
                let fields = MetadataField::all().map(MetadataField::name);
                ("pulsar.", name, ["topic", "partitionTopic"].into_iter().chain(fields).collect())
            }
            [name, ..] => ("", name, envelope),
            [] => return Ok(()),
        };
        if names.contains(&name) {
            return Ok(());
        }
        let names = names.join(", ");
        Err(format!("no event has {above}{name}: choose from {names}. A message's own fields are in detail.data"))
    }
}

impl<'a> Draft<'a> {
    /// With `detail` in place of its own, if there is one.
    pub fn event(&self, detail: Option<String>) -> Event {
        Event {
            source: self.form.source.clone(),
            detail_type: self.message.envelope.partition.topic.name().clone(),
            time: self.message.time(),
            resource: self.form.resource.clone(),
            detail: detail.unwrap_or_else(|| self.detail()),
        }
    }

    fn detail(&self) -> String {
        let data = match self.body {
            Body::Payload(payload) => payload.data(self.form.omits_nulls),
            Body::Answer(answer) => return answer.into(),
        };
        let mut detail = Writer::with_capacity(data.len() + 128);
        detail.raw("{");
        data.write_member("data", &mut detail);
        for (field, label) in &self.form.fields {
            metadata::write(*field, label, self.message, &mut detail);
        }
        detail.raw("}");
        detail.finish()
    }

    /// The event as a rule would see it, and `pulsar`.
    pub fn view(&self) -> &'a Node<'a> {
        self.view.get_or_init(|| {
            let Self { message, form, arena, .. } = *self;
            let text = |text: &'a str| Node::later(arena, move |json| json.value(text));
            let field = |field: MetadataField| {
                (field.name(), Node::later(arena, move |json| metadata::write(field, "", message, json)))
            };
            let detail = match self.body {
                Body::Payload(payload) => {
                    let fields = form.fields.iter().map(|(chosen, _)| field(*chosen));
                    Node::object(arena, [payload.member(form.omits_nulls)].into_iter().chain(fields))
                }
                Body::Answer(answer) => Node::new(arena, answer),
            };
            let partition = &message.envelope.partition;
            let topics = [("topic", text(partition.topic.name())), ("partitionTopic", text(partition.name.name()))];
            let time = move |json: &mut Writer| json.value(&message.time().to_rfc3339_opts(SecondsFormat::Secs, true));
            let members = [
                ("version", Node::new(arena, "\"0\"")),
                ("source", text(&form.source)),
                ("detail-type", topics[0].1),
                ("time", Node::later(arena, time)),
                ("region", form.region.as_deref().map_or_else(|| Node::new(arena, ""), text)),
                ("resources", Node::array(arena, form.resource.as_deref().map(text))),
                ("detail", detail),
                ("pulsar", Node::object(arena, topics.into_iter().chain(MetadataField::all().map(field)))),
            ];
            Node::object(arena, members)
        })
    }

    /// The event as a rule would see it.
    pub fn json(&self) -> &'a str {
        Node::object(self.arena, self.view().parts().iter().copied().filter(|(name, _)| *name != "pulsar")).json()
    }
}
