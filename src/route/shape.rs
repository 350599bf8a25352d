//! The templates of a route on one of its targets.

use super::form::{Draft, Form};
use crate::{
    event::Event,
    failure::{Code, Failure},
    settings::{Fault, TemplateSettings},
    target::Contract,
    template::Template,
};

pub struct Shape {
    source: Option<Template>,
    detail_type: Option<Template>,
    detail: Option<Template>,
}

/// Reads templates for the events of one target.
pub struct Compiler<'a> {
    pub form: &'a Form,
    pub is_enriched: bool,
    pub faults: &'a mut Vec<Fault>,
}

impl Compiler<'_> {
    /// `check` judges what it makes of the shortest values.
    pub fn template(
        &mut self,
        (key, text): (String, &str),
        parse: fn(&str) -> Result<Template, String>,
        check: impl Fn(&str) -> Result<(), String>,
    ) -> Option<Template> {
        let compile = || {
            let template = parse(text)?;
            template.roots().try_for_each(|root| self.form.check_path(&root, self.is_enriched))?;
            check(&template.sample()).map(|()| template)
        };
        compile().map_err(|why| self.faults.push(Fault::new(&key, format_args!("cannot work: {why}")))).ok()
    }

    /// Each template is taken from the first of `sections` that has it.
    pub fn shape(&mut self, sections: [(&str, &TemplateSettings); 2], contract: &Contract) -> Shape {
        let find = |name: &str, of: fn(&TemplateSettings) -> &Option<String>| {
            sections.iter().find_map(|(key, section)| Some((format!("{key}.{name}"), of(section).as_deref()?)))
        };
        if let Some((key, _)) = find("subject", |section| &section.subject) {
            self.faults.push(Fault::new(&key, "cannot work: only a CloudEvent has a subject"));
        }
        let mut text = |found, check: &dyn Fn(&str) -> _| self.template(found?, Template::text, check);
        let source = text(find("source", |section| &section.source), &|source| contract.check_source(source));
        let detail_type = text(find("detailType", |section| &section.detail_type), &|name| contract.check_type(name));
        let detail = find("inputTemplate", |section| &section.input_template);
        Shape { source, detail_type, detail: detail.and_then(|found| self.template(found, Template::json, is_object)) }
    }
}

fn is_object(json: &str) -> Result<(), String> {
    if json.trim_ascii_start().starts_with('{') { Ok(()) } else { Err("a detail must be a JSON object".into()) }
}

impl Shape {
    pub fn apply(&self, draft: &Draft<'_>) -> Result<Event, Failure> {
        let fill = |template: &Option<Template>| template.as_ref().map(|one| one.fill(draft.view())).transpose();
        let mut event = draft.event(fill(&self.detail)?);
        is_object(&event.detail).map_err(|why| Code::InvalidEvent.because(why))?;
        event.source = fill(&self.source)?.map_or(event.source, Into::into);
        event.detail_type = fill(&self.detail_type)?.map_or(event.detail_type, Into::into);
        Ok(event)
    }
}
