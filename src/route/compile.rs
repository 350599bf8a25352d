//! From the settings to a router.

use std::sync::Arc;

use super::{Branch, Enrichment, Outlet, Route, Router, form::Form, shape::Compiler};
use crate::{
    pattern::{Pattern, PatternSet},
    settings::{Fault, Settings, target_key},
    target::Contract,
    template::Template,
};

impl Router {
    /// It is of no use if there are faults.
    pub fn new(settings: &Settings, faults: &mut Vec<Fault>) -> Self {
        let mut destinations = settings.routed_targets().count()..;
        let (mut routes, mut patterns) = (Vec::new(), Vec::new());
        for (index, route) in settings.routes().iter().enumerate() {
            let fault = |why| Fault::new(&format!("routes[{index}].pattern"), format_args!("is invalid: {why}"));
            let pattern = route.pattern.as_deref().map(str::parse::<Pattern>);
            patterns.push(pattern.and_then(|pattern| pattern.map_err(|why| faults.push(fault(why))).ok()));
            let destination = route.enrich.as_ref().and_then(|_| destinations.next());
            routes.push(Route {
                name: Some(Arc::from(&*route.name)).filter(|_| !settings.routes.is_empty()),
                enrichment: destination.map(|destination| Enrichment { destination, request: None }),
            });
        }

        let mut outlets = Vec::new();
        for (name, target) in settings.routed_targets() {
            let (form, contract) = (Form::new(&settings.name, target), Contract::of(target));
            let (mut branches, mut own_patterns) = (Vec::new(), Vec::new());
            for (index, route) in settings.routes().iter().enumerate().filter(|(_, route)| route.sends_to(name)) {
                let key = format!("routes[{index}]");
                // It would filter out every message, and those are acked.
                if let Some(Err(why)) =
                    patterns[index].as_ref().map(|one| one.can_match(|path| form.check_path(path, false)))
                {
                    faults.push(Fault::new(&format!("{key}.pattern"), format_args!("can never match: {why}")));
                }
                own_patterns.push(patterns[index].clone());

                let mut compiler = Compiler { form: &form, is_enriched: false, faults };
                if let (Some(enrichment), Some(settings)) = (&mut routes[index].enrichment, &route.enrich) {
                    let found =
                        settings.input_template.as_deref().map(|text| (format!("{key}.enrich.inputTemplate"), text));
                    enrichment.request = found.and_then(|found| compiler.template(found, Template::json, |_| Ok(())));
                    compiler.is_enriched = true;
                }
                let shape =
                    compiler.shape([(&key, &route.templates), (&target_key(name), &target.templates)], contract);
                branches.push(Branch { route: index, shape });
            }
            let patterns = own_patterns.iter().any(Option::is_some).then(|| PatternSet::new(own_patterns));
            outlets.push(Outlet { name: name.into(), form, contract, branches, patterns });
        }
        Self { routes, outlets }
    }
}
