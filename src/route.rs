//! From a message to its events.

use std::sync::Arc;

use chrono::{DateTime, Datelike};

use crate::{
    decode::{Data, Decoder},
    event::Event,
    failure::Failure,
    json::{self, Writer},
    message::Message,
    settings::{MetadataField, Settings},
};

pub struct Router {
    source: Arc<str>,
    resource: Option<Arc<str>>,
    /// Each with its key, as JSON.
    fields: Vec<(MetadataField, String)>,
    omit_nulls: bool,
}

impl Router {
    pub fn new(settings: &Settings) -> Self {
        let mut fields = Vec::new();
        for &field in &settings.configs.meta_data_field {
            if fields.iter().all(|(chosen, _)| *chosen != field) {
                fields.push((field, format!(",{}:", serde_json::json!(field))));
            }
        }
        Self {
            source: settings.name.as_str().into(),
            resource: settings.configs.event_bus_resource_name.as_deref().map(Arc::from),
            fields,
            omit_nulls: settings.configs.omit_nulls,
        }
    }

    pub fn route(&self, message: &Message, decoder: &Decoder) -> Result<Vec<Event>, Failure> {
        let mut data = decoder.decode(&message.content)?;
        if self.omit_nulls
            && let Data::Json(text) = &data
        {
            data = Data::Json(json::without_null_members(text).into());
        }
        let mut detail = Writer::with_capacity(data.len() + 128);
        detail.raw("{");
        data.write_member("data", &mut detail);
        for (field, key) in &self.fields {
            write_metadata(*field, key, message, &mut detail);
        }
        detail.raw("}");

        // A producer that counts its event time in microseconds should not have the event refused for that.
        let times = message.content.event_time.into_iter().chain([message.envelope.publish_time]);
        let mut times = times.filter_map(|time| DateTime::from_timestamp_millis(time.try_into().ok()?));
        Ok(vec![Event {
            source: self.source.clone(),
            detail_type: message.envelope.partition.topic.name().clone(),
            time: times.find(|time| time.year() <= 9999).unwrap_or_default(),
            resource: self.resource.clone(),
            detail: detail.finish(),
        }])
    }
}

/// Writes nothing for a field that the message lacks.
fn write_metadata(field: MetadataField, key: &str, message: &Message, detail: &mut Writer) {
    fn member(key: &str, value: Option<impl serde::Serialize>, detail: &mut Writer) {
        if let Some(value) = value {
            detail.raw(key);
            detail.value(&value);
        }
    }
    let Message { envelope, content, .. } = message;
    match field {
        MetadataField::SchemaVersion => member(key, envelope.schema_version, detail),
        MetadataField::Partition => member(key, envelope.partition.index, detail),
        MetadataField::EventTime => member(key, content.event_time, detail),
        MetadataField::PublishTime => member(key, Some(envelope.publish_time), detail),
        MetadataField::MessageId => member(key, Some(format_args!("{}", message.id())), detail),
        MetadataField::SequenceId => member(key, content.sequence_id, detail),
        MetadataField::ProducerName => member(key, envelope.producer_name.as_ref(), detail),
        MetadataField::Key => member(key, content.key.as_ref(), detail),
        MetadataField::Properties => {
            // Of a property that was set twice, the last value counts, as in Pulsar's clients.
            let properties = content.properties.iter().map(|(name, value)| (name, value));
            let properties: std::collections::BTreeMap<_, _> = properties.collect();
            member(key, Some(properties).filter(|properties| !properties.is_empty()), detail);
        }
    }
}
