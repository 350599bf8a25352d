//! Paths into an event, such as `$.detail.data.items[0]['unit price']`.

use crate::json::{Kind, Node};

#[derive(Clone, Debug)]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Member(String),
    Item(usize),
    Every,
}

impl Path {
    /// Takes `<$…>` off the start of `text`.
    pub fn take(text: &mut &str) -> Result<Self, String> {
        let shown: String = text.split_inclusive('>').next().unwrap_or_default().chars().take(80).collect();
        let malformed =
            || format!("{shown} is not a placeholder: write a path such as <$.detail.data.items[0]['a b']>");
        let (mut rest, mut steps) = (text.strip_prefix("<$").ok_or_else(malformed)?, Vec::new());
        while !rest.starts_with('>') {
            steps.push(Step::take(&mut rest).ok_or_else(malformed)?);
        }
        *text = &rest[1..];
        Ok(Self(steps))
    }

    /// Its first two names.
    pub fn root(&self) -> Vec<&str> {
        let names =
            self.0.iter().map_while(|step| if let Step::Member(name) = step { Some(name.as_str()) } else { None });
        names.take(2).collect()
    }

    /// With a `*` in it, an array of all that it finds.
    pub fn find<'a>(&self, event: &'a Node<'a>) -> Option<&'a Node<'a>> {
        if !self.0.contains(&Step::Every) {
            return self.0.iter().try_fold(event, |value, step| step.follow(value).next());
        }
        let follow = |values: Vec<_>, step: &Step| values.into_iter().flat_map(|value| step.follow(value)).collect();
        Some(Node::array(event.arena(), self.0.iter().fold(vec![event], follow)))
    }
}

impl Step {
    fn take(text: &mut &str) -> Option<Self> {
        let (step, rest) = if let Some(rest) = text.strip_prefix(".*").or(text.strip_prefix("[*]")) {
            (Self::Every, rest)
        } else if let Some(rest) = text.strip_prefix('.') {
            let end = rest.find(|c: char| c.is_whitespace() || ".[]<>\"*".contains(c)).filter(|&end| end > 0)?;
            (Self::Member(rest[..end].into()), &rest[end..])
        } else if let Some(rest) = text.strip_prefix("['") {
            rest.split_once("']").map(|(name, rest)| (Self::Member(name.into()), rest))?
        } else {
            let (index, rest) = text.strip_prefix('[')?.split_once(']')?;
            (Self::Item(index.parse().ok()?), rest)
        };
        *text = rest;
        Some(step)
    }

    fn follow<'a>(&self, value: &'a Node<'a>) -> impl Iterator<Item = &'a Node<'a>> + use<'a> {
        let (one, many) = match self {
            Self::Member(name) => (value.get(name), &[][..]),
            Self::Item(index) if value.kind() == Kind::Array => (value.parts().get(*index).map(|part| part.1), &[][..]),
            Self::Item(_) => (None, &[][..]),
            Self::Every => (None, value.parts()),
        };
        one.into_iter().chain(many.iter().map(|part| part.1))
    }
}
